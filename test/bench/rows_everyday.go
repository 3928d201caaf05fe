package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/producer"
)

const pebbleWithSync = "Pebble with sync"

// compareEvents fills in a row of the everyday work, which has one size of value.
func (b *bench) compareEvents(ctx context.Context, r row, ours, theirs *side) ([]row, error) {
	if err := b.interleave(ctx, r.title, ours, theirs); err != nil {
		return nil, err
	}
	r.size, r.ours, r.theirs = eventMeanBytes, ours.figures, theirs.figures
	return []row{r}, nil
}

func (b *bench) sendersOf(kind string, shape *eventShape, senders int) *side {
	return b.fresh(eventSpec(kind, shape), b.warmed(waitingSenders(senders)))
}

func (b *bench) againstPebble(ctx context.Context, title string, goal float64, senders int, ours *side) ([]row, error) {
	r := row{title: title, peer: pebbleWithSync, unit: unitRate, goal: atLeast(goal, goal)}
	return b.compareEvents(ctx, r, ours, b.sendersOf(kindPebble, plainEvents(), senders))
}

func (b *bench) fewSenders(ctx context.Context) (rows []row, err error) {
	for _, c := range []struct {
		senders int
		goal    float64
	}{{1, 1.5}, {4, 2.5}, {16, 2.5}, {64, 2.5}} {
		title := plural(c.senders, "durable sender") + " of events"
		more, err := b.againstPebble(ctx, title, c.goal, c.senders, b.sendersOf(kindRillog, plainEvents(), c.senders))
		if rows = append(rows, more...); err != nil {
			return rows, err
		}
	}
	return rows, nil
}

func (b *bench) producerEach(ctx context.Context) ([]row, error) {
	return b.againstPebble(ctx, "64 durable senders, a producer each", 2, 64, b.sendersOf(kindRillog, &eventShape{Topics: 1, Producers: 64}, 64))
}

func (b *bench) manyTopics(ctx context.Context) ([]row, error) {
	return b.againstPebble(ctx, "64 durable senders, over 20 topics", 2, 64, b.sendersOf(kindRillog, &eventShape{Topics: 20, Producers: 1}, 64))
}

func (b *bench) appenders(ctx context.Context) ([]row, error) {
	return b.againstPebble(ctx, "64 goroutines on log.Log.Append", 2.5, 64, b.sendersOf(kindBareLog, plainEvents(), 64))
}

func (b *bench) followed(ctx context.Context) ([]row, error) {
	ours := b.fresh(eventSpec(kindRillog, plainEvents()), func(ctx context.Context, st store, sent *tally) (rate float64, err error) {
		for i := range 3 {
			stop, followErr := st.(*eventStore).follow(ctx, fmt.Sprint("group", i), func([]byte) {})
			if followErr != nil {
				return 0, followErr
			}
			defer func() { err = errors.Join(err, stop(sent.count.Load())) }()
		}
		return b.warmed(waitingSenders(64))(ctx, st, sent)
	})
	return b.againstPebble(ctx, "64 durable senders, while three groups follow", 2, 64, ours)
}

func (b *bench) transactions(ctx context.Context) ([]row, error) {
	const senders = 16
	shape := &eventShape{Topics: 1, Producers: senders, Twice: true}
	r := row{title: "16 goroutines, each committing transactions of two records", peer: "Pebble, a synced batch of two", unit: unitRate, goal: atLeast(0.6, 0.6)}
	return b.compareEvents(ctx, r, b.sendersOf(kindRillog, shape, senders), b.sendersOf(kindPebble, shape, senders))
}

// codecs has our producer and franz-go's send to one broker.
func (b *bench) codecs(ctx context.Context) (rows []row, err error) {
	err = b.withBroker(ctx, kindRillog, launchRillog, func(t *tcpBroker) error {
		for _, c := range []struct {
			name  string
			codec producer.Compression
			goal  float64
		}{{"gzip", producer.Gzip, 1.2}, {"zstd", producer.Zstd, 1.5}, {"no compression", producer.NoCompression, 2.5}} {
			enter := func(kind string) *side {
				s := eventSpec(kind, &eventShape{Topics: 1, Producers: 1, Codec: c.codec})
				s.Partitions = eventPartitions
				return &side{spec: s, run: func(ctx context.Context) (float64, error) { return b.compressedBulk(ctx, t, s) }}
			}
			r := row{title: "Over TCP: bulk sending with " + c.name, peer: "franz-go on the same broker", unit: unitRate, goal: atLeast(c.goal, c.goal)}
			more, err := b.compareEvents(ctx, r, enter(kindRillog), enter(kindFranz))
			if rows = append(rows, more...); err != nil {
				return err
			}
		}
		return nil
	})
	return rows, err
}

func (b *bench) compressedBulk(ctx context.Context, t *tcpBroker, s spec) (rate float64, err error) {
	err = t.withTopic(ctx, s, bulkLinger, func(franz *franzStore, sent *tally) (err error) {
		var st store = franz
		if s.Kind == kindRillog {
			conn, dialErr := remote.Dial(ctx, remote.Config{Brokers: []string{t.addr}})
			if dialErr != nil {
				return dialErr
			}
			ours := &eventStore{conn: conn, topics: []string{franz.topic}}
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
				defer cancel()
				err = errors.Join(err, ours.close(ctx))
			}()
			st, err = ours, ours.addProducers(s.Events)
		}
		if err == nil {
			rate, err = b.warmed(bulkRate)(ctx, st, sent)
		}
		if err != nil {
			return err
		}
		return sent.check(ctx, st)
	})
	return rate, err
}
