// Package meter counts what a broker does, from outside: it wraps the request
// handler. Counting uses atomics only, and allocates nothing once
// a topic has been seen.
package meter

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

// Meter is safe for concurrent use.
type Meter struct {
	// Total is the traffic of all topics, also of those since deleted.
	Total Counters
	// RefusedBatches counts the produced batches that were answered with an error.
	RefusedBatches atomic.Int64
	// Syncs times those of the store.
	Syncs Histogram

	view    *metadata.View
	started time.Time
	kinds   [wire.KindCount]kind
	calls   sync.Pool // of *call
	topics  sync.Map  // name to *Counters
	// added counts the entries made in topics since it was last swept.
	added atomic.Int64
}

// New starts the clock.
func New(view *metadata.View) *Meter { return &Meter{view: view, started: time.Now()} }

// Uptime is the time since New.
func (m *Meter) Uptime() time.Duration { return time.Since(m.started) }

// Traffic is a reading of Counters.
type Traffic struct{ RecordsIn, BytesIn, RecordsOut, BytesOut int64 }

// Counters counts what clients wrote and read.
type Counters struct{ in, out flow }

type flow struct{ records, bytes atomic.Int64 }

func (f *flow) add(a amount) {
	f.records.Add(a.records)
	f.bytes.Add(a.bytes)
}

// Read takes the counts one after another.
func (c *Counters) Read() Traffic {
	return Traffic{c.in.records.Load(), c.in.bytes.Load(), c.out.records.Load(), c.out.bytes.Load()}
}

// Traffic is zero for a topic that nobody has used.
func (m *Meter) Traffic(topic string) Traffic {
	if c := m.known(topic); c != nil {
		return c.Read()
	}
	return Traffic{}
}

func (m *Meter) known(topic string) *Counters {
	found, _ := m.topics.Load(topic)
	c, _ := found.(*Counters)
	return c
}

// sweepEvery bounds the entries of deleted topics.
const sweepEvery = 1024

// counters is nil for a nil topic, so that made-up names take no room.
func (m *Meter) counters(topic *metadata.Topic) *Counters {
	if topic == nil {
		return nil
	}
	if c := m.known(topic.Name); c != nil {
		return c
	}
	if m.added.Add(1)%sweepEvery == 0 {
		image := m.view.Image()
		for key := range m.topics.Range {
			if name, _ := key.(string); image.Topic(name) == nil {
				m.topics.Delete(key)
			}
		}
	}
	m.topics.LoadOrStore(topic.Name, new(Counters))
	return m.known(topic.Name)
}
