package main

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func (b *bench) replicated(ctx context.Context) (rows []row, err error) {
	for _, partitions := range b.partitionsOr(1, 16) {
		goal := atLeast(6, 6)
		if partitions == 1 {
			goal = atLeast(8, 8)
		}
		peer := competitor{
			"JetStream with sync, three replicas of " + plural(partitions, "stream"),
			spec{Kind: kindJetStream, Partitions: partitions}, atLeast(4, 4), goal,
		}
		more, err := b.runComparison(ctx, comparison{
			title: "64 durable senders, three replicas", unit: unitRate, load: waitingSenders(64),
			partitions: []int{partitions}, cluster: true, competitors: []competitor{peer},
		})
		if rows = append(rows, more...); err != nil {
			return rows, err
		}
	}
	return rows, nil
}

func (b *bench) failover(ctx context.Context) (rows []row, err error) {
	size := b.sizes[0]
	enter := func(kind string, onController bool) *side {
		return b.fresh(spec{Kind: kind, Size: size, Partitions: 1, Cluster: true, OnController: onController}, b.outage)
	}
	leader, controller, theirs := enter(kindRillog, false), enter(kindRillog, true), enter(kindJetStream, false)
	if err := b.interleave(ctx, "failover", leader, controller, theirs); err != nil {
		return nil, err
	}
	r := row{peer: "JetStream, three replicas", unit: "ms", size: size, theirs: theirs.figures, floor: atMost(1), goal: atMost(0.4)}
	rows = []row{r, r}
	rows[0].title, rows[0].ours = "SIGKILL of the leader to the next acknowledgement", leader.figures
	rows[1].title, rows[1].ours = "The same, when it was also the controller", controller.figures
	return rows, nil
}

// outage warms the cluster, kills its leader, and times one send from the kill.
func (b *bench) outage(ctx context.Context, st store, sent *tally) (float64, error) {
	c := st.(*clusterStore)
	if _, err := waitingSenders(64)(ctx, c, sent, b.duration/3); err != nil {
		return 0, err
	}
	p := sent.generator()
	defer p.commit()
	send := c.send
	if j, ok := c.store.(*jetStreamStore); ok {
		send = j.sendWithRetries
	}
	start := time.Now()
	if err := c.killLeader(); err != nil {
		return 0, err
	}
	err := send(ctx, p.next())
	return microsecondsSince(start) / 1000, err
}

// sendWithRetries does for JetStream what Rillog's producer does by itself: it sends
// again, and often, without making a duplicate.
func (j *jetStreamStore) sendWithRetries(ctx context.Context, value []byte) error {
	id := jetstream.WithMsgID(strconv.FormatUint(stampOf(value), 10))
	return retry(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err := j.js.Publish(ctx, j.streams[0], value, id, jetstream.WithRetryAttempts(0))
		return err
	})
}
