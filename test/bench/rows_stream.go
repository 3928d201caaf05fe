package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/controller/admin"
)

// exactlyOnce copies one stored topic to a new one under each guarantee, both committing every 100 ms.
func (b *bench) exactlyOnce(ctx context.Context) (rows []row, err error) {
	for _, size := range b.sizes {
		for _, partitions := range b.partitionsOr(4) {
			r := row{
				title: "Exactly-once stream, " + plural(partitions, "partition"), peer: "our at-least-once stream", unit: unitRate, size: size,
				floor: atLeast(0.7, 0.7), goal: atLeast(0.9, 0.9),
			}
			err := b.inNewDir(specOf(kindRillog, size, partitions), func(s spec) error {
				return s.with(ctx, func(st store) (err error) {
					r.ours, r.theirs, err = b.compareGuarantees(ctx, st.(*rillogStore), s)
					return err
				})
			})
			if err != nil {
				return rows, err
			}
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (b *bench) compareGuarantees(ctx context.Context, st *rillogStore, s spec) (exactly, atLeast []float64, err error) {
	sent := newTally(s.Size)
	p := sent.generator()
	if err := st.sendAll(ctx, p.upTo(recordsIn(b.storedMB, s.Size))); err != nil {
		return nil, nil, err
	}
	p.commit()
	under := func(g stream.Guarantee) *side {
		return &side{spec: s, run: func(ctx context.Context) (float64, error) { return copyStream(ctx, st, sent, g) }}
	}
	ours, theirs := under(stream.ExactlyOnce), under(stream.AtLeastOnce)
	err = b.interleave(ctx, "stream", ours, theirs)
	return ours.figures, theirs.figures, err
}

// copyStream times from the first input until the last is committed, and then checks the copy.
func copyStream(ctx context.Context, st *rillogStore, sent *tally, g stream.Guarantee) (rate float64, err error) {
	copied, topics := topicCopy{conn: st.conn, name: "copy-" + rand.Text()}, admin.New(st.conn)
	if err := topics.CreateTopic(ctx, admin.Topic{Name: copied.name, Partitions: int(st.partitions)}); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, topics.DeleteTopic(ctx, copied.name)) }()

	running, stop := context.WithCancel(ctx)
	defer stop()
	var began time.Time
	seen, total := uint64(0), sent.count.Load()
	err = stream.Run(running, st.conn, stream.Config{Group: copied.name, Topics: []string{topic}, Guarantee: g}, consumer.Bytes, consumer.Bytes,
		func(_ context.Context, in consumer.TypedRecord[[]byte, []byte], out *stream.Output) error {
			if seen++; seen == 1 {
				began = time.Now()
			}
			out.Emit(rillog.Record{Topic: copied.name, Value: in.Value, Route: rillog.ToPartition(in.Partition)})
			if seen == total {
				stop()
			}
			return nil
		})
	elapsed := time.Since(began)
	if err == nil {
		err = sent.check(ctx, copied)
	}
	if err != nil {
		return 0, fmt.Errorf("copy: %w", err)
	}
	return float64(total) / elapsed.Seconds() / 1000, nil
}

// topicCopy is a store that can only be read.
type topicCopy struct {
	store
	conn rillog.Conn
	name string
}

func (t topicCopy) read(ctx context.Context, visit func([]byte) bool) error {
	return catchUp(ctx, t.conn, []string{t.name}, visit)
}
