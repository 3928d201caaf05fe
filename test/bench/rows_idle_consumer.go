package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
)

const (
	// idleConsumerScale is how many partitions an idle consumer has for each of the row idle.
	idleConsumerScale = 10
	// idleConsumerCount run at once, since one costs less than the broker's own checks of so many partitions.
	idleConsumerCount = 20
)

// tailer reads a topic from its start until ctx ends, and calls got for each record.
type tailer func(ctx context.Context, addr, topic string, got func()) error

// idleConsumers compares a broker that grants fetch sessions with one that does not.
func (b *bench) idleConsumers(ctx context.Context) ([]row, error) {
	s := specOf(kindRillog, b.sizes[0], idleConsumerScale*b.idle)
	clients := []struct {
		name string
		tail tailer
	}{{"ours", tailWithRillog}, {"franz-go", tailWithFranz}}
	rows := make([]row, len(clients))
	enter := func(s spec, column func(*row) *[]float64) *side {
		launch := func(ctx context.Context, in spec, place nodeConfig) (*tcpBroker, error) {
			in.NoFetchSessions = s.NoFetchSessions
			return launchRillog(ctx, in, place)
		}
		return &side{spec: s, run: func(ctx context.Context) (figure float64, err error) {
			err = b.withBroker(ctx, s.Kind, launch, func(t *tcpBroker) error {
				st, err := openFranz(ctx, t.addr, topic, s, 0)
				if err != nil {
					return err
				}
				err = st.send(ctx, newTally(s.Size).generator().next())
				st.client.Close()
				if err != nil {
					return err
				}
				alone, err := b.restingCPU(t)
				for i := 0; i < len(clients) && err == nil; i++ {
					figure, err = b.cpuBesideIdle(ctx, t, clients[i].tail)
					figure = (figure - alone) / idleConsumerCount
					*column(&rows[i]) = append(*column(&rows[i]), figure)
				}
				return err
			})
			return figure, err
		}}
	}
	without := s
	without.NoFetchSessions = true
	err := b.interleave(ctx, "An idle consumer",
		enter(s, func(r *row) *[]float64 { return &r.ours }), enter(without, func(r *row) *[]float64 { return &r.theirs }))
	for i, c := range clients {
		r := &rows[i]
		r.title = fmt.Sprintf("Broker CPU for an idle consumer of %s: %s", plural(s.Partitions, "partition"), c.name)
		r.peer, r.unit, r.size, r.goal = "Without fetch sessions", "µs/s", s.Size, atMost(0.05)
	}
	return rows, err
}

// cpuBesideIdle is restingCPU while consumers, at their defaults, have nothing to read.
func (b *bench) cpuBesideIdle(ctx context.Context, t *tcpBroker, tail tailer) (float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	consumers, reading := errgroup.WithContext(ctx)
	got := make(chan struct{}, idleConsumerCount) // the topic has one record
	for range idleConsumerCount {
		consumers.Go(func() error { return tail(reading, t.addr, topic, func() { got <- struct{}{} }) })
	}
	for range idleConsumerCount {
		select {
		case <-got:
		case <-reading.Done():
			return 0, errors.Join(errors.New("a consumer read nothing"), consumers.Wait())
		}
	}
	used, err := b.restingCPU(t)
	cancel()
	return used, errors.Join(err, consumers.Wait())
}

// restingCPU is all the CPU time that a broker uses once it has come to rest, in µs a second.
func (b *bench) restingCPU(t *tcpBroker) (float64, error) {
	time.Sleep(b.duration / 3)
	before, err := t.cpuAtRest()
	// By default this is two of the 5 s for which either client lets a fetch wait.
	length := b.duration * 10 / 3
	time.Sleep(length)
	after, errAfter := t.cpu()
	return 1e6 * (after - before).Seconds() / length.Seconds(), errors.Join(err, errAfter)
}

func tailWithRillog(ctx context.Context, addr, topic string, got func()) error {
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{addr}})
	if err != nil {
		return err
	}
	closing := context.WithoutCancel(ctx)
	c, err := consumer.New(conn, consumer.Config{Topics: []string{topic}})
	if err != nil {
		return errors.Join(err, conn.Close(closing))
	}
	for _, err = range c.Records(ctx) {
		if err != nil {
			break
		}
		got()
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, c.Close(closing), conn.Close(closing))
}

func tailWithFranz(ctx context.Context, addr, topic string, got func()) error {
	client, err := franzClient(addr, kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(*kgo.Record) { got() })
	}
}
