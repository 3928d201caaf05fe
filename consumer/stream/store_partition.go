package stream

import (
	"context"
	"fmt"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/producer"
)

// entryOverhead is about what a key costs beside its bytes: its entry and its place in the map.
const entryOverhead = 100

// unloaded is the end of a storePartition that does not hold its changelog.
const unloaded = -1

// memory counts the bytes of all an instance's stores.
type memory struct{ used, limit int64 }

func (m *memory) check() error {
	if m.used <= m.limit {
		return nil
	}
	return fmt.Errorf("%w: this instance needs more than %d bytes; raise MaxStateBytes, or run more instances", ErrStateTooLarge, m.limit)
}

// storePartition is one store's values for one input partition.
type storePartition struct {
	store     string
	changelog rillog.TopicPartition
	memory    *memory
	bytes     int64 // its share of memory.used

	entries map[string]*entry
	// undo has what each entry held before the open transaction changed it.
	undo []undoEntry
	// end is where the changelog ends if nothing was written after what entries held at the last commit.
	end int64
	// lastWritten is the outcome of a transaction's last record. The producer's
	// callback sets it, and it is read only after a call that has waited for that.
	lastWritten *outcome
}

type outcome struct {
	offset int64
	err    error
}

// entry stays in the map after a deletion, until the transaction ends.
type entry struct {
	key, data string
	present   bool
	changed   bool // it is in undo
}

type undoEntry struct {
	*entry
	oldData    string
	wasPresent bool
}

func (p *storePartition) grow(bytes int) {
	p.bytes += int64(bytes)
	p.memory.used += int64(bytes)
}

func (p *storePartition) add(key string) *entry {
	e := &entry{key: key}
	p.entries[key] = e
	p.grow(entryOverhead + len(key))
	return e
}

func (p *storePartition) set(e *entry, data string, present bool) {
	p.grow(len(data) - len(e.data))
	e.data, e.present = data, present
}

// settle forgets an entry's change, and the entry itself if it has no value.
func (p *storePartition) settle(e *entry) {
	if e.changed = false; !e.present {
		delete(p.entries, e.key)
		p.grow(-entryOverhead - len(e.key))
	}
}

// change sets a value within the open transaction. Nil data deletes it.
func (p *storePartition) change(key string, data []byte) error {
	e := p.entries[key]
	switch {
	case e == nil && data == nil:
		return nil
	case e == nil:
		e = p.add(strings.Clone(key)) // it may be a small part of a large string
	}
	if !e.changed {
		e.changed, p.undo = true, append(p.undo, undoEntry{e, e.data, e.present})
	}
	p.set(e, string(data), data != nil)
	return p.memory.check()
}

// load applies a committed record of the changelog.
func (p *storePartition) load(key, data []byte) error {
	e := p.entries[string(key)]
	if e == nil {
		e = p.add(string(key))
	}
	p.set(e, string(data), data != nil)
	p.settle(e)
	return p.memory.check()
}

// write adds the last value of each changed key to the open transaction.
func (p *storePartition) write(ctx context.Context, to *producer.Producer) error {
	buf := make([]byte, 0, 256) // never nil, so an empty key or value stays empty
	for i, u := range p.undo {
		buf = append(append(buf[:0], u.key...), u.data...)
		rec := p.record(buf[:len(u.key)])
		if u.present {
			rec.Value = buf[len(u.key):]
		}
		var done func(rillog.Position, error)
		if i == len(p.undo)-1 {
			done = p.noteLastWritten()
		}
		if err := to.SendAsync(ctx, rec, done); err != nil {
			return keyError(p.store, u.key, err)
		}
	}
	return nil
}

func (p *storePartition) record(key []byte) rillog.Record {
	return rillog.Record{Topic: p.changelog.Topic, Route: rillog.ToPartition(p.changelog.Partition), Key: key}
}

// noteLastWritten gives each callback a variable of its own, as that of a failed transaction may run late.
func (p *storePartition) noteLastWritten() func(rillog.Position, error) {
	last := new(outcome)
	p.lastWritten = last
	return func(at rillog.Position, err error) { *last = outcome{at.Offset, err} }
}

// endAfterTransaction counts the marker that follows the last record.
func (p *storePartition) endAfterTransaction() int64 { return p.lastWritten.offset + 2 }

func (p *storePartition) commit() {
	if len(p.undo) > 0 {
		p.end = p.endAfterTransaction()
	}
	p.settleAll()
}

func (p *storePartition) rollBack() {
	for _, u := range p.undo {
		p.set(u.entry, u.oldData, u.wasPresent)
	}
	p.settleAll()
}

func (p *storePartition) settleAll() {
	for _, u := range p.undo {
		p.settle(u.entry)
	}
	clear(p.undo)
	p.undo = p.undo[:0]
}

func (p *storePartition) unload() {
	p.memory.used -= p.bytes
	p.bytes, p.entries, p.undo, p.end = 0, map[string]*entry{}, nil, unloaded
}
