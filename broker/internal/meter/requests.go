package meter

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

type kind struct {
	latency Histogram
	failed  atomic.Int64
}

// Requests is what is known of one kind of request.
type Requests struct {
	Name    string
	Failed  int64
	Latency *Histogram
}

// Requests yields the kinds that have been handled.
func (m *Meter) Requests() iter.Seq[Requests] {
	return func(yield func(Requests) bool) {
		for kind := range wire.Kinds() {
			k := &m.kinds[kind.Index()]
			if count, _ := k.latency.Sum(); count > 0 && !yield(Requests{kind.Name(), k.failed.Load(), &k.latency}) {
				return
			}
		}
	}
}

// kind is nil for a key that no broker serves.
func (m *Meter) kind(key int16) *kind {
	if k := wire.KindOf(key); k.Known() {
		return &m.kinds[k.Index()]
	}
	return nil
}

// Handler times each request from Handle to the end of its Reply, and counts the records that pass.
func (m *Meter) Handler(inner wire.Handler) wire.Handler { return handler{inner, m} }

type handler struct {
	wire.Handler
	m *Meter
}

// call is one request in flight. Calls are reused, so that a request costs no
// closure; that is sound because a Reply is called only once.
type call struct {
	m     *Meter
	reply rillog.Reply // finish, bound once
	inner rillog.Reply
	kind  *kind
	began time.Duration
	// monitoring says that what is fetched goes to an operator, not to a consumer.
	monitoring bool
	// produced is measured in Handle, after which the batches are the caller's again.
	produced []producedBatches
}

type amount struct{ records, bytes int64 }

type partitionKey struct {
	topic     *Counters
	partition int32
}

type producedBatches struct {
	partitionKey
	amount
}

func (h handler) Handle(ctx context.Context, from wire.Caller, req kmsg.Request) rillog.Reply {
	k := h.m.kind(req.Key())
	if k == nil {
		return h.Handler.Handle(ctx, from, req)
	}
	c, ok := h.m.calls.Get().(*call)
	if !ok {
		c = &call{m: h.m}
		c.reply = c.finish
	}
	c.kind, c.began = k, h.m.Uptime()
	// Where callers prove who they are, only a broker's reads can go uncounted.
	c.monitoring = from.ClientID == kafka.MonitorClientID && (from.Principal == "" || from.Peer)
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		c.measureProduce(produce)
	}
	c.inner = h.Handler.Handle(ctx, from, req)
	return c.reply
}

func (c *call) measureProduce(req *kmsg.ProduceRequest) {
	image := c.m.view.Image()
	for i := range req.Topics {
		t := &req.Topics[i]
		counters := c.m.counters(namedTopic(image, t.Topic, t.TopicID))
		for j := range t.Partitions {
			c.produced = append(c.produced, producedBatches{partitionKey{counters, t.Partitions[j].Partition}, measure(t.Partitions[j].Records)})
		}
	}
}

func (c *call) finish(ctx context.Context) (kmsg.Response, error) {
	resp, err := c.inner(ctx)
	c.kind.latency.Observe(c.m.Uptime() - c.began)
	if fetched, ok := resp.(*kmsg.FetchResponse); err != nil {
		c.kind.failed.Add(1)
	} else if ok && !c.monitoring {
		c.m.countFetched(fetched)
	} else if len(c.produced) > 0 {
		response, _ := resp.(*kmsg.ProduceResponse) // none with acks=0
		c.countProduced(response)
	}
	c.inner, c.produced = nil, c.produced[:0]
	c.m.calls.Put(c)
	return resp, err
}

func (c *call) countProduced(resp *kmsg.ProduceResponse) {
	var refused map[partitionKey]bool
	for i := 0; resp != nil && i < len(resp.Topics); i++ {
		t := &resp.Topics[i]
		for j := range t.Partitions {
			if p := &t.Partitions[j]; p.ErrorCode != 0 {
				if refused == nil {
					refused = map[partitionKey]bool{}
				}
				refused[partitionKey{c.m.known(t.Topic), p.Partition}] = true
				c.m.RefusedBatches.Add(1)
			}
		}
	}
	for _, o := range c.produced {
		if o.topic != nil && !refused[o.partitionKey] {
			o.topic.in.add(o.amount)
			c.m.Total.in.add(o.amount)
		}
	}
}

func (m *Meter) countFetched(resp *kmsg.FetchResponse) {
	for i := range resp.Topics {
		t := &resp.Topics[i]
		var sum amount
		for j := range t.Partitions {
			a := measure(t.Partitions[j].RecordBatches)
			sum = amount{sum.records + a.records, sum.bytes + a.bytes}
		}
		if sum.bytes == 0 {
			continue
		}
		m.Total.out.add(sum)
		if counters := m.counters(namedTopic(m.view.Image(), t.Topic, t.TopicID)); counters != nil {
			counters.out.add(sum)
		}
	}
}

// namedTopic finds a topic that a message names either way.
func namedTopic(image *metadata.Image, name string, id rillog.TopicID) *metadata.Topic {
	if topic := image.Topic(name); topic != nil {
		return topic
	}
	return image.TopicByID(id)
}

// measure reads only headers, and trusts nothing: a produce is measured before it is checked.
func measure(batches []byte) amount {
	a := amount{bytes: int64(len(batches))}
	for len(batches) > 0 {
		b, rest, err := batch.Next(batches)
		if err != nil {
			break
		}
		if batches = rest; !b.Control() {
			a.records += int64(max(b.Count(), 0))
		}
	}
	return a
}
