package producer_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/producer"
)

func TestCloseDeliversWhatItHoldsAndRefusesTheRest(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{Linger: time.Hour})
		var got outcomes
		got.send(t, p, record(topic, "held"))
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				err := p.Close(t.Context())
				assert.Len(t, got.all(), 1)
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		requireWrittenInOrder(t, r.broker, topic, 0, got.all())

		pos, err := p.Send(t.Context(), record(topic, "late"))
		requireNotDone(t, pos, err, rillog.ErrClosed)
		require.ErrorIs(t, p.SendAsync(t.Context(), record(topic, "late"), nil), rillog.ErrClosed)
		require.ErrorIs(t, p.Flush(t.Context()), rillog.ErrClosed)
	})
}

func TestCloseMeetsItsDeadlineAndReleasesEveryone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{BufferMemory: 10_000})
		r.inject(kmsg.Produce, held(nil, nil))
		var results [4]outcome
		var wg sync.WaitGroup
		for i := range results { // one in flight, one queued, two waiting for room
			wg.Go(func() { results[i].pos, results[i].err = p.Send(t.Context(), record(topic, padded(i, 4000))) })
			synctest.Wait()
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		require.ErrorIs(t, p.Flush(ctx), context.DeadlineExceeded)
		require.ErrorIs(t, p.Close(ctx), context.DeadlineExceeded)
		wg.Wait()
		assert.Equal(t, time.Second, time.Since(start))
		requireUnknown(t, results[0].pos, results[0].err, rillog.ErrClosed)
		for _, o := range results[1:] {
			requireNotDone(t, o.pos, o.err, rillog.ErrClosed)
		}
	})
}

func TestCloseDoesNotWaitForAStuckCallback(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{})
		gate := make(chan struct{})
		defer close(gate)
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "v"), func(rillog.Position, error) { <-gate }))
		assert.EqualValues(t, 1, send(t, p, record(topic, "not held up")).Offset)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.Close(ctx), context.DeadlineExceeded)
	})
}

func TestClosingTheBrokerDeliversWhatTheProducerHoldsAndStopsIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p, err := producer.New(r.broker, producer.Config{Linger: time.Hour}) // never closed, and must leave nothing running
		require.NoError(t, err)
		var got outcomes
		got.send(t, p, record(topic, "held"))
		require.NoError(t, r.broker.Close(t.Context()))
		pos, err := p.Send(t.Context(), record(topic, "late"))
		requireNotDone(t, pos, err, rillog.ErrClosed)
		synctest.Wait()
		require.NoError(t, got.all()[0].err)

		_, err = producer.New(r.broker, producer.Config{})
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestFlushReportsAFailureThatHadNoCallback(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		r.inject(kmsg.Produce, answer(rillog.ErrDiskFull))
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "v"), nil))
		require.ErrorIs(t, p.Flush(t.Context()), rillog.ErrDiskFull)
		require.NoError(t, p.Flush(t.Context()))
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "v"), nil))
		require.ErrorIs(t, p.Close(t.Context()), rillog.ErrDiskFull)
	})
}

func TestEveryFlushAndCloseThatWaitsForAFailedRecordReportsIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p, gate := r.warm(producer.Config{}), make(chan struct{})
		r.inject(kmsg.Produce, held(gate, answer(rillog.ErrDiskFull)))
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "v"), nil))
		waits := []func(context.Context) error{p.Flush, p.Flush, p.Close, p.Close}
		results := make(chan error, len(waits))
		for _, wait := range waits {
			go func() { results <- wait(t.Context()) }()
			synctest.Wait()
		}
		close(gate)
		for range waits {
			assert.ErrorIs(t, <-results, rillog.ErrDiskFull)
		}
	})
}

func TestCallbacksMaySendIntoAFullBuffer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.create("echo", 1, nil)
		p := r.producer(producer.Config{BufferMemory: 8000, BatchSize: 2000})
		start := time.Now()
		for i := range 100 {
			require.NoError(t, p.SendAsync(t.Context(), record(topic, padded(i, 500)), func(rillog.Position, error) {
				for range 2 {
					assert.NoError(t, p.SendAsync(t.Context(), record("echo", padded(i, 3000)), nil))
				}
			}))
		}
		require.NoError(t, p.Flush(t.Context()))
		require.NoError(t, p.Flush(t.Context()))
		assert.Len(t, values(t, r.broker, "echo", 0), 200)
		assert.Zero(t, time.Since(start))
	})
}

func TestSlowCallbacksHoldUpSenders(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{BufferMemory: 8000})
		gate := make(chan struct{})
		defer close(gate)
		var err error
		for i := 0; err == nil && i < 9; i++ {
			err = p.SendAsync(t.Context(), record(topic, padded(i, 1000)), func(rillog.Position, error) { <-gate })
		}
		require.ErrorIs(t, err, rillog.ErrBufferFull)
	})
}

func TestACallbackMaySendFlushAndClose(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{})
		done := make(chan error)
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "a"), func(rillog.Position, error) {
			_, err := p.Send(t.Context(), record(topic, "b"))
			done <- errors.Join(err, p.SendAsync(t.Context(), record(topic, "c"), func(rillog.Position, error) {}), p.Flush(t.Context()), p.Close(t.Context()))
		}))
		require.NoError(t, <-done)
		assert.Equal(t, []string{"a", "b", "c"}, r.values())
	})
}

func TestOnlyTheRunningCallbackItselfFlushesWithoutWaitingForIt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		ctx, p, other := t.Context(), r.producer(producer.Config{}), r.producer(producer.Config{})
		gate, flushed := make(chan struct{}), make(chan string, 3)
		flush := func(caller string) {
			assert.NoError(t, p.Flush(ctx))
			flushed <- caller
		}
		require.NoError(t, p.SendAsync(ctx, record(topic, "a"), func(rillog.Position, error) {
			flush("the callback")
			<-gate
		}))
		require.Equal(t, "the callback", <-flushed)

		go flush("a goroutine")
		require.NoError(t, other.SendAsync(ctx, record(topic, "b"), func(rillog.Position, error) { flush("another producer's callback") }))
		synctest.Wait()
		assert.Empty(t, flushed)
		close(gate)
		assert.ElementsMatch(t, []string{"a goroutine", "another producer's callback"}, []string{<-flushed, <-flushed})
	})
}

func TestInterceptorsChangeDropAndSeeOutcomes(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		appending := func(suffix string) producer.Interceptor {
			return producer.Interceptor{OnSend: func(_ context.Context, rec rillog.Record) (rillog.Record, error) {
				if string(rec.Value) == "drop" {
					return rillog.Record{}, producer.ErrDropped
				}
				rec.Value = slices.Concat(rec.Value, []byte(suffix))
				return rec, nil
			}}
		}
		seen := make(chan outcome, 4)
		p := r.producer(producer.Config{Interceptors: []producer.Interceptor{appending("1"), appending("2"),
			{OnAck: func(topic string, pos rillog.Position, err error) { seen <- outcome{topic, pos, err} }}}})

		send(t, p, record(topic, "a"))
		require.Len(t, seen, 1)
		require.NoError(t, p.SendAsync(t.Context(), record(topic, "b"), nil))
		require.NoError(t, p.Flush(t.Context()))
		pos, err := p.Send(t.Context(), record(topic, "drop"))
		requireNotDone(t, pos, err, producer.ErrDropped)
		require.ErrorIs(t, p.SendAsync(t.Context(), record(topic, "drop"), nil), producer.ErrDropped)

		dropped := outcome{topic, pos, producer.ErrDropped}
		assert.Equal(t, []outcome{{value: topic}, {value: topic, pos: rillog.Position{Offset: 1}}, dropped, dropped}, []outcome{<-seen, <-seen, <-seen, <-seen})
		assert.Equal(t, []string{"a12", "b12"}, r.values())
	})
}
