package consumer_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

type (
	partition = consumer.TopicPartition
	offsets   = map[partition]int64
)

// patience keeps a call that hangs from hanging the test.
const patience = 45 * time.Second

// world is a connection, with what a test needs to write to it and look at it.
type world struct {
	t        *testing.T
	ctx      context.Context
	conn     rillog.Conn
	admin    *admin.Client
	producer *producer.Producer
	// Only in a simulation.
	broker *broker.Broker
	disk   *simdisk.Disk
}

func newWorld(t *testing.T, conn rillog.Conn, patience time.Duration) *world {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	w := &world{t: t, ctx: ctx, conn: conn, admin: admin.New(conn)}
	w.producer = w.newProducer(producer.Config{})
	return w
}

// everywhere runs a test on each kind of connection.
func everywhere(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) { test(t, newWorld(t, conn, patience)) })
}

// simulated runs a test on fake time and a simulated disk.
func simulated(t *testing.T, test func(t *testing.T, w *world)) {
	simulatedWith(t, broker.Groups{OffsetsPartitions: 1}, test)
}

func simulatedWith(t *testing.T, groups broker.Groups, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		ctx := context.WithoutCancel(t.Context())
		b, err := broker.Open(ctx, broker.Config{Dir: "data", FS: disk, Groups: groups})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, b.Close(ctx)) })
		w := newWorld(t, b, time.Hour)
		w.broker, w.disk = b, disk
		test(t, w)
	})
}

func (w *world) newProducer(cfg producer.Config) *producer.Producer {
	p, err := producer.New(w.conn, cfg)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { assert.NoError(w.t, p.Close(w.ctx)) })
	return p
}

func (w *world) topic(partitions int) string { return conntest.Topic(w.t, w.conn, partitions, nil) }

func (w *world) create(name string, partitions int) {
	require.NoError(w.t, w.admin.CreateTopic(w.ctx, admin.Topic{Name: name, Partitions: partitions}))
}

// send writes each value as a batch of its own.
func (w *world) send(topic string, p int32, values ...string) {
	w.t.Helper()
	for _, v := range values {
		_, err := w.producer.Send(w.ctx, rillog.Record{Topic: topic, Value: []byte(v), Route: rillog.ToPartition(p)})
		require.NoError(w.t, err)
	}
}

// fill writes the values "P/0" to "P/n-1" to partition P, in few batches.
func (w *world) fill(topic string, p int32, n int) {
	w.t.Helper()
	for i := range n {
		rec := rillog.Record{Topic: topic, Value: fmt.Appendf(nil, "%d/%d", p, i), Route: rillog.ToPartition(p)}
		require.NoError(w.t, w.producer.SendAsync(w.ctx, rec, nil))
	}
	require.NoError(w.t, w.producer.Flush(w.ctx))
}

func (w *world) consumer(cfg consumer.Config) *consumer.Consumer { return w.consumerOn(w.conn, cfg) }

// consumerOn closes the consumer at the end. Tests of what Close returns call it themselves.
func (w *world) consumerOn(conn rillog.Conn, cfg consumer.Config) *consumer.Consumer {
	w.t.Helper()
	c, err := consumer.New(conn, cfg)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = c.Close(w.ctx) })
	return c
}

func (w *world) catchUp(c *consumer.Consumer) []string {
	w.t.Helper()
	values, err := drain(c.CatchUp(w.ctx))
	require.NoError(w.t, err)
	return values
}

// take reads n records, and breaks on the last.
func (w *world) take(c *consumer.Consumer, n int) (values []string) {
	w.t.Helper()
	for rec, err := range c.Records(w.ctx) {
		require.NoError(w.t, err)
		if values = append(values, string(rec.Value)); len(values) == n {
			break
		}
	}
	return values
}

func (w *world) positions(c *consumer.Consumer) offsets {
	w.t.Helper()
	positions, err := c.Positions(w.ctx)
	require.NoError(w.t, err)
	return positions
}

// committed returns the group's offset in partition 0, or -1.
func (w *world) committed(group, topic string) int64 {
	w.t.Helper()
	info, err := w.admin.DescribeGroup(w.ctx, group)
	require.NoError(w.t, err)
	for _, gp := range info.Partitions {
		if gp.Topic == topic && gp.Partition == 0 {
			return gp.Committed
		}
	}
	return -1
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for !holds() {
		select {
		case <-w.ctx.Done():
			require.FailNow(w.t, "never happened: "+what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func drain(records iter.Seq2[consumer.Record, error]) (values []string, err error) {
	for rec, err := range records {
		if err != nil {
			return values, err
		}
		values = append(values, string(rec.Value))
	}
	return values, nil
}

// follower reads in the background until its first error.
type follower struct {
	*consumer.Consumer
	done chan struct{}
	err  error // set before done is closed

	mu     sync.Mutex
	values []string
}

func (w *world) follow(c *consumer.Consumer) *follower {
	f := &follower{Consumer: c, done: make(chan struct{})}
	ctx, cancel := context.WithCancel(w.ctx)
	w.t.Cleanup(func() {
		cancel()
		<-f.done
	})
	go func() {
		defer close(f.done)
		for rec, err := range c.Records(ctx) {
			if f.err = err; err == nil {
				f.mu.Lock()
				f.values = append(f.values, string(rec.Value))
				f.mu.Unlock()
			}
		}
	}()
	return f
}

func (f *follower) seen() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.values)
}

func (f *follower) wait() error {
	<-f.done
	return f.err
}

// shares waits until the members have these numbers of partitions, in any order.
func (w *world) shares(want []int, members ...*follower) {
	w.t.Helper()
	w.eventually(fmt.Sprint("shares of ", want), func() bool {
		var sizes []int
		for _, m := range members {
			sizes = append(sizes, len(m.Assignment()))
		}
		slices.Sort(sizes)
		return slices.Equal(sizes, want)
	})
}

// ownership follows callbacks, and fails the test if a partition ever has two owners.
type ownership struct {
	t      *testing.T
	mu     sync.Mutex
	owners map[partition]string
	events []string
}

func newOwnership(t *testing.T) *ownership { return &ownership{t: t, owners: map[partition]string{}} }

func (l *ownership) watch(name string, cfg consumer.Config) consumer.Config {
	note := func(event string) consumer.Callback {
		return func(_ context.Context, partitions []partition) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.events = append(l.events, fmt.Sprint(name, " ", event, " ", len(partitions)))
			for _, tp := range partitions {
				switch event {
				case "gains":
					assert.Empty(l.t, l.owners[tp], "%s gains %v", name, tp)
					l.owners[tp] = name
				default:
					assert.Equal(l.t, name, l.owners[tp], "%s %s %v", name, event, tp)
					delete(l.owners, tp)
				}
			}
			return nil
		}
	}
	cfg.OnAssign, cfg.OnRevoke, cfg.OnLost = note("gains"), note("gives"), note("loses")
	return cfg
}

func (l *ownership) history() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

func (l *ownership) owned() []partition {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.owners))
}
