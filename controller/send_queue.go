package controller

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

// sendQueue is the queue to one session of one broker. It notes what the broker lacks,
// and an update takes the state of the moment, so the queue is bounded by the size
// of the cluster. One update is on its way at a time.
type sendQueue struct {
	broker  metadata.Broker
	updates chan *brokerUpdate
	cancel  context.CancelFunc
	closed  bool

	pending map[string]*pendingTopic
	// order names the topics in pending, oldest first, and urgent those that a caller
	// waits for. Both may also name topics that were sent since.
	order, urgent []string
	// brokers, shared and level are what was last sent.
	brokers []metadata.Broker
	shared  *metadata.Shared
	level   metadata.Level

	// These count updates. Callers wait for the one numbered awaited.
	built, delivered, awaited int64
	// urgentOnly says that the last update took only what was urgent.
	urgentOnly bool
}

// pendingTopic is what a broker has not been sent of one topic.
type pendingTopic struct {
	whole, urgent bool
	// partitions holds those that have changed, and for each whether to ask where its log ends.
	partitions map[int32]bool
}

func (ac *activeController) openSendQueues() {
	for _, b := range ac.cluster.members {
		if !ac.isLive(b.ID) || ac.sendQueues[b.ID] != nil {
			continue
		}
		ac.cfg.Logger.Info("broker joined", "broker", b.ID, "epoch", b.Epoch)
		ctx, cancel := context.WithCancel(ac.ctx)
		q := &sendQueue{broker: b, updates: make(chan *brokerUpdate, 1), cancel: cancel, pending: make(map[string]*pendingTopic, len(ac.cluster.topics)), awaited: 1}
		for name := range ac.cluster.topics {
			q.pendingOf(name).whole = true
		}
		ac.sendQueues[b.ID] = q
		ac.running.Go(func() { ac.sendUpdates(ctx, q) })
	}
}

func (q *sendQueue) close() {
	q.closed = true
	q.cancel()
}

func (q *sendQueue) idle() bool { return len(q.pending) == 0 && q.delivered >= max(q.built, q.awaited) }

func (q *sendQueue) pendingOf(topic string) *pendingTopic {
	pending := q.pending[topic]
	if pending == nil {
		pending = new(pendingTopic)
		q.pending[topic], q.order = pending, append(q.order, topic)
	}
	return pending
}

func (q *sendQueue) post(p *partitionInfo, queryEnd bool) {
	pending := q.pendingOf(p.topic.name)
	if pending.partitions == nil {
		pending.partitions = map[int32]bool{}
	}
	pending.partitions[p.index] = queryEnd || pending.partitions[p.index]
}

func (q *sendQueue) postPartition(p *partitionInfo)   { q.post(p, false) }
func (q *sendQueue) postLogEndQuery(p *partitionInfo) { q.post(p, true) }

// announce queues a partition's committed state for every broker.
func (ac *activeController) announce(p *partitionInfo) {
	for _, q := range ac.sendQueues {
		q.postPartition(p)
	}
}

// announceTopic queues for every broker a topic's settings and partitions, or that it is gone.
func (ac *activeController) announceTopic(t *topic) {
	for _, q := range ac.sendQueues {
		q.pendingOf(t.name).whole = true
	}
}

// prioritize puts these topics and the shared keys in each broker's next update.
func (ac *activeController) prioritize(topics ...*topic) {
	for _, q := range ac.sendQueues {
		q.awaited = max(q.awaited, q.built)
		if q.shared != ac.cluster.shared() {
			q.awaited = q.built + 1
		}
		for _, t := range topics {
			if pending := q.pending[t.name]; pending != nil && !pending.urgent {
				pending.urgent, q.urgent, q.awaited = true, append(q.urgent, t.name), q.built+1
			}
		}
	}
}

// appliedLocally moves the topics to the front of every send queue. Its condition
// holds once the controller's own broker has applied them. A reply waits for no
// other broker, so that a slow one delays nobody.
func (ac *activeController) appliedLocally(topics ...*topic) condition {
	ac.prioritize(topics...)
	q := ac.sendQueues[ac.host.Self.ID]
	if q == nil {
		return func() (bool, error) { return true, nil }
	}
	awaited := q.awaited
	return func() (bool, error) { return q.delivered >= awaited || q.closed, nil }
}

// OpAwaitApplied waits until a broker has applied all that earlier calls decided.
// The controller answers ErrBrokerNotAvailable if that broker is not alive.
var OpAwaitApplied = declare("Told", Traits{Idempotent: true, Harmless: true, AwaitsJoin: true}, (*activeController).awaitApplied).timedAs("awaitTold")

func (ac *activeController) awaitApplied(broker int32) (none, condition, error) {
	absent := fmt.Errorf("%w: broker %d is not in the cluster", rillog.ErrBrokerNotAvailable, broker)
	q := ac.sendQueues[broker]
	if q == nil {
		return none{}, nil, absent
	}
	awaited := q.awaited
	return none{}, func() (bool, error) {
		if q.delivered < awaited && q.closed {
			return false, absent
		}
		return q.delivered >= awaited, nil
	}, nil
}

// BrokerAndTopic is the argument of OpAwaitTopic.
type BrokerAndTopic struct {
	Broker int32  `json:"broker"`
	Topic  string `json:"topic"`
}

// OpAwaitTopic is OpConfirm and OpAwaitApplied, and also waits until the broker has a topic's latest
// leaders, which no call decided. It needs feature level 2.
var OpAwaitTopic = declare("AwaitTopic", Traits{Idempotent: true, Harmless: true, AwaitsJoin: true}, (*activeController).awaitTopic)

func (ac *activeController) awaitTopic(of BrokerAndTopic) (none, condition, error) {
	if err := ac.confirm(); err != nil {
		return none{}, nil, err
	}
	if t := ac.cluster.topics[of.Topic]; t != nil {
		ac.prioritize(t)
	}
	return ac.awaitApplied(of.Broker)
}

// dispatchUpdates gives an update to each sender that has none, if its broker lacks anything.
func (ac *activeController) dispatchUpdates() {
	for _, q := range ac.sendQueues {
		// A broker may have come back in an older release, which must get no command.
		if q.delivered < q.built || !ac.supportsLevel(q.broker) {
			continue
		}
		if u := ac.buildUpdate(q); u != nil {
			q.built++
			q.updates <- u
		}
	}
}
