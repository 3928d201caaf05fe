package broker_test

import (
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/producer"
)

// pinAllocations counts those of the whole process, so the broker's too. It
// takes the least of a few tries, since other goroutines can only add to them.
func pinAllocations(t *testing.T, what string, most float64, f func() error) {
	t.Helper()
	var err error
	count := func() float64 {
		return testing.AllocsPerRun(10, func() {
			if err == nil {
				err = f()
			}
		})
	}
	least := min(count(), count(), count())
	require.NoError(t, err)
	t.Logf("%s: %v allocations", what, least)
	// The race detector makes a sync.Pool drop what it is given.
	if build, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		assert.LessOrEqual(t, least, most, what)
	}
}

// These use the real disk, since the simulated one allocates for each write.
func TestAllocationsOfTheClientsAndTheBroker(t *testing.T) {
	const bulk = 1000
	ctx := t.Context()
	b, err := broker.Open(ctx, broker.Config{Dir: t.TempDir(), Listener: listen(t)})
	require.NoError(t, err)
	closeAtEnd(t, b)
	tcp, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}})
	require.NoError(t, err)
	closeAtEnd(t, tcp)
	for _, way := range []struct {
		name             string
		conn             rillog.Conn
		send, bulk, poll float64
	}{
		{name: "embedded", conn: b, send: 23, bulk: 29, poll: 43},
		{name: "tcp", conn: tcp, send: 41, bulk: 47, poll: 76},
	} {
		p, record := newProducer(t, way.conn), rillog.Record{Topic: way.name, Value: make([]byte, 100)}
		sendOne := func() error {
			_, err := p.Send(ctx, record)
			return err
		}
		require.NoError(t, sendOne())
		c := newConsumer(t, way.conn, consumer.Config{Topics: []string{way.name}})
		poll := func() error {
			_, err := c.Poll(ctx)
			return err
		}
		require.NoError(t, poll())
		pinAllocations(t, way.name+": a Send, and the fetch and Poll that it wakes", way.poll, func() error {
			if err := sendOne(); err != nil {
				return err
			}
			return poll()
		})
		require.NoError(t, c.Close(ctx))
		pinAllocations(t, way.name+": a Send", way.send, sendOne)

		// Lingering makes the number of batches the same on any machine.
		lingering, err := producer.New(way.conn, producer.Config{Linger: time.Hour})
		require.NoError(t, err)
		closeAtEnd(t, lingering)
		pinAllocations(t, way.name+": a batch of SendAsync", way.bulk, func() error {
			for range bulk {
				if err := lingering.SendAsync(ctx, record, nil); err != nil {
					return err
				}
			}
			return lingering.Flush(ctx)
		})
	}
}

func TestAllocationsOfTheLog(t *testing.T) {
	ctx := t.Context()
	store, err := log.Open(ctx, t.TempDir(), log.StoreConfig{})
	require.NoError(t, err)
	closeAtEnd(t, store)
	l, err := store.Log(ctx, "l", log.Config{})
	require.NoError(t, err)
	entries := slices.Repeat([]log.Entry{{Value: make([]byte, 100)}}, 100)
	pinAllocations(t, "a durable Append of 100 entries", 22, func() error {
		_, err := l.Append(ctx, entries...)
		return err
	})
	pinAllocations(t, "a Read of many batches", 3, func() error {
		batches, err := l.Read(ctx, log.Range{To: l.Offsets().End, MaxBytes: 1 << 20})
		if err == nil && len(batches) < 100_000 {
			return fmt.Errorf("read only %d bytes", len(batches))
		}
		return err
	})
}
