package controller

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

// outbox is the queue to one life of one broker. It notes what the broker lacks,
// and a parcel takes the state of the moment, so the queue is bounded by the size
// of the cluster. One parcel is on its way at a time.
type outbox struct {
	broker  metadata.Broker
	parcels chan *parcel
	cancel  context.CancelFunc
	closed  bool

	lacks map[string]*lack
	// order names the topics in lacks, oldest first, and urgent those that a caller
	// waits for. Both may also name topics that were sent since.
	order, urgent []string
	// brokers, shared and level are what was last sent.
	brokers []metadata.Broker
	shared  *metadata.Shared
	level   metadata.Level

	// These count parcels. Callers wait for the one numbered awaited.
	packed, delivered, awaited int64
	// passedOver says that the last parcel took only what was urgent.
	passedOver bool
}

// lack is what a broker has not been sent of one topic.
type lack struct {
	whole, urgent bool
	// partitions holds those that have changed, and for each whether to survey it.
	partitions map[int32]bool
}

func (r *reign) openOutboxes() {
	for _, b := range r.cluster.members {
		if !r.onRoster(b.ID) || r.outboxes[b.ID] != nil {
			continue
		}
		r.host.Logger.Info("broker joined", "broker", b.ID, "epoch", b.Epoch)
		ctx, cancel := context.WithCancel(r.ctx)
		o := &outbox{broker: b, parcels: make(chan *parcel, 1), cancel: cancel, lacks: make(map[string]*lack, len(r.cluster.topics)), awaited: 1}
		for name := range r.cluster.topics {
			o.lackOf(name).whole = true
		}
		r.outboxes[b.ID] = o
		r.running.Go(func() { r.carry(ctx, o) })
	}
}

func (o *outbox) close() {
	o.closed = true
	o.cancel()
}

func (o *outbox) idle() bool { return len(o.lacks) == 0 && o.delivered >= max(o.packed, o.awaited) }

func (o *outbox) lackOf(topic string) *lack {
	l := o.lacks[topic]
	if l == nil {
		l = new(lack)
		o.lacks[topic], o.order = l, append(o.order, topic)
	}
	return l
}

func (o *outbox) post(p *partitionInfo, survey bool) {
	l := o.lackOf(p.topic.name)
	if l.partitions == nil {
		l.partitions = map[int32]bool{}
	}
	l.partitions[p.index] = survey || l.partitions[p.index]
}

func (o *outbox) postPartition(p *partitionInfo) { o.post(p, false) }
func (o *outbox) postSurvey(p *partitionInfo)    { o.post(p, true) }

// announce has every broker told of a partition's committed state.
func (r *reign) announce(p *partitionInfo) {
	for _, o := range r.outboxes {
		o.postPartition(p)
	}
}

// announceTopic has every broker told of a topic's settings and partitions, or that it is gone.
func (r *reign) announceTopic(t *topic) {
	for _, o := range r.outboxes {
		o.lackOf(t.name).whole = true
	}
}

// hasten puts these topics and the shared keys in each broker's next parcel.
func (r *reign) hasten(topics ...*topic) {
	for _, o := range r.outboxes {
		o.awaited = max(o.awaited, o.packed)
		if o.shared != r.cluster.shared() {
			o.awaited = o.packed + 1
		}
		for _, t := range topics {
			if l := o.lacks[t.name]; l != nil && !l.urgent {
				l.urgent, o.urgent, o.awaited = true, append(o.urgent, t.name), o.packed+1
			}
		}
	}
}

// told hastens the topics, and holds once this broker has carried them out. A
// reply waits for no other broker, so that a slow one delays nobody.
func (r *reign) told(topics ...*topic) condition {
	r.hasten(topics...)
	o := r.outboxes[r.host.Self.ID]
	if o == nil {
		return func() (bool, error) { return true, nil }
	}
	awaited := o.awaited
	return func() (bool, error) { return o.delivered >= awaited || o.closed, nil }
}

type awaitTold struct{ broker int32 }

func (e awaitTold) run(r *reign) (none, condition, error) {
	absent := fmt.Errorf("%w: broker %d is not in the cluster", rillog.ErrBrokerNotAvailable, e.broker)
	o := r.outboxes[e.broker]
	if o == nil {
		return none{}, nil, absent
	}
	awaited := o.awaited
	return none{}, func() (bool, error) {
		if o.delivered < awaited && o.closed {
			return false, absent
		}
		return o.delivered >= awaited, nil
	}, nil
}

// dispatch gives a parcel to each courier that has none, if its broker lacks anything.
func (r *reign) dispatch() {
	for _, o := range r.outboxes {
		// A broker may have come back in an older release, which must get no order.
		if o.delivered < o.packed || !r.supportsLevel(o.broker) {
			continue
		}
		if p := r.pack(o); p != nil {
			o.packed++
			o.parcels <- p
		}
	}
}
