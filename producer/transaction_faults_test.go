package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
)

// simulateTransactions gives test a way to make producers with one transactional id, under each protocol.
func simulateTransactions(t *testing.T, test func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer)) {
	for _, v2 := range []bool{true, false} {
		t.Run(fmt.Sprint("v2=", v2), func(t *testing.T) {
			simulateWith(t, broker.Config{Groups: broker.Groups{OffsetsPartitions: 1}}, func(t *testing.T, r *rig) {
				test(t, r, func(cfg producer.Config) *producer.Producer {
					cfg.TransactionalID = "id"
					return open(t, speaking(wire.NewConn(r), v2), cfg)
				})
			})
		})
	}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func TestACommitWhoseReplyIsLostIsResolved(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		p := start(producer.Config{})
		r.inject(kmsg.EndTxn, inTurn(loseReply, loseRequest, loseReply))
		require.NoError(t, transact(t, p, topic, nil, "first"))
		require.NoError(t, transact(t, p, topic, nil, "second"))
		requireCommitted(t, r.broker, topic, "first", "second")
	})
}

func TestAnUnansweredCommitIsUnknownUntilItIsResolved(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		p := start(producer.Config{})
		require.NoError(t, p.Begin(t.Context()))
		send(t, p, record(topic, "v"))
		r.inject(kmsg.EndTxn, loseRequest)
		err := p.Commit(within(t, time.Second))
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.ErrorIs(t, err, rillog.ErrNetwork)
		require.NotErrorIs(t, err, rillog.ErrTransactionAborted)
		require.ErrorIs(t, p.Abort(t.Context()), rillog.ErrInvalidTransactionState)
		require.ErrorIs(t, p.Begin(within(t, time.Second)), context.DeadlineExceeded)

		r.inject(kmsg.EndTxn, nil)
		require.NoError(t, p.Commit(t.Context()))
		requireCommitted(t, r.broker, topic, "v")
	})
}

func TestACommitThatWasFencedAfterALostReplyIsNotCalledAFailure(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		p, gate := start(producer.Config{}), make(chan struct{})
		r.inject(kmsg.EndTxn, inTurn(held(gate, loseReply)))
		result := make(chan error)
		go func() { result <- transact(t, p, topic, nil, "committed") }()
		time.Sleep(5 * time.Second)
		require.NoError(t, transact(t, start(producer.Config{}), topic, nil, "successor"))
		close(gate)

		err := <-result
		require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.NotErrorIs(t, err, rillog.ErrTransactionAborted)
		require.ErrorIs(t, p.Begin(t.Context()), rillog.ErrProducerFenced)
		requireCommitted(t, r.broker, topic, "committed", "successor")
	})
}

func TestACommitThatCannotFlushInTimeAborts(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		p := start(producer.Config{})
		require.NoError(t, p.Begin(t.Context()))
		r.inject(kmsg.Produce, loseReply)
		var got outcomes
		got.send(t, p, record(topic, "written, but not committed"))
		err := p.Commit(within(t, time.Second))
		require.ErrorIs(t, err, rillog.ErrTransactionAborted)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		synctest.Wait()
		requireNotDone(t, got.all()[0].pos, got.all()[0].err, rillog.ErrTransactionAborted)

		r.inject(kmsg.Produce, nil)
		require.NoError(t, transact(t, p, topic, nil, "next"))
		requireCommitted(t, r.broker, topic, "next")
	})
}

func TestATransactionThatTimedOutIsAborted(t *testing.T) {
	for _, sendsAgain := range []bool{false, true} {
		simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
			p := start(producer.Config{TransactionTimeout: 5 * time.Second})
			require.NoError(t, p.Begin(t.Context()))
			send(t, p, record(topic, "slow"))
			time.Sleep(time.Minute)
			if sendsAgain {
				pos, err := p.Send(t.Context(), record(topic, "late"))
				requireNotDone(t, pos, err, rillog.ErrTransactionAborted)
			}
			err := p.Commit(t.Context())
			require.ErrorIs(t, err, rillog.ErrTransactionAborted)
			if strings.Contains(t.Name(), "v2=false") { // the older protocol has one word for both
				require.ErrorIs(t, err, rillog.ErrProducerFenced)
				p = start(producer.Config{})
			} else {
				require.ErrorIs(t, err, rillog.ErrTimeout)
			}

			require.NoError(t, transact(t, p, topic, nil, "next"))
			requireCommitted(t, r.broker, topic, "next")
		})
	}
}

func TestASendThatWaitedDoesNotJoinTheNextTransaction(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		p, gate, result := start(producer.Config{}), make(chan struct{}), make(chan error)
		require.NoError(t, p.Begin(t.Context()))
		r.inject(kmsg.Metadata, inTurn(held(gate, nil)))
		go func() { result <- p.SendAsync(t.Context(), record(topic, "of the first"), nil) }()
		synctest.Wait()
		require.NoError(t, p.Abort(t.Context()))
		require.NoError(t, p.Begin(t.Context()))
		close(gate)
		require.ErrorIs(t, <-result, rillog.ErrInvalidTransactionState)
	})
}

func TestOffsetsAreRefusedOnceTheirPartitionHasBeenRevoked(t *testing.T) {
	simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
		r.warm(producer.Config{})
		p, cfg := start(producer.Config{}), consumer.Config{Topics: []string{topic}, Group: "g", Commit: consumer.CommitManual}
		c := reader(t, r.broker, cfg)
		require.NoError(t, p.Begin(t.Context()))
		require.Len(t, catchUp(t, c), 1)

		// A visitor makes the group rebalance twice. The record is then read a second time.
		visitor := reader(t, r.broker, cfg)
		_, err := visitor.Positions(t.Context())
		require.NoError(t, errors.Join(err, visitor.Close(t.Context())))
		time.Sleep(5 * time.Second)
		require.Len(t, catchUp(t, c), 1)
		require.ErrorIs(t, p.AddOffsets(t.Context(), c), rillog.ErrRebalanced)
		require.ErrorIs(t, p.Commit(t.Context()), rillog.ErrTransactionAborted)

		require.NoError(t, c.Rewind(t.Context()))
		require.NoError(t, p.Transact(t.Context(), func(ctx context.Context) error {
			require.Len(t, catchUp(t, c), 1)
			return p.AddOffsets(ctx, c)
		}))
	})
}

func TestRandomFaultsNeverSplitATransactionOrMisreportIt(t *testing.T) {
	faults := []fault{nil, nil, nil, nil, unreachable, loseRequest, loseReply, held(nil, nil)}
	for seed := range uint64(3) {
		simulateTransactions(t, func(t *testing.T, r *rig, start func(producer.Config) *producer.Producer) {
			random := rand.New(rand.NewPCG(seed, 0))
			r.create("wide", 3, nil)
			keys := []kmsg.Key{kmsg.Produce, kmsg.EndTxn, kmsg.AddPartitionsToTxn, kmsg.InitProducerID}
			for _, key := range keys {
				script := make([]fault, 100)
				for i := range script {
					script[i] = faults[random.IntN(len(faults))]
				}
				r.inject(key, inTurn(script...))
			}
			p := start(producer.Config{RequestTimeout: time.Second})
			results := make([]error, 40)
			for i := range results {
				results[i] = errChangedMind // unless it begins
				ctx := within(t, time.Duration(1+random.IntN(2000))*time.Millisecond)
				if p.Begin(ctx) != nil {
					continue
				}
				for range 3 {
					require.NoError(t, p.SendAsync(t.Context(), record("wide", fmt.Sprint(i)), nil))
				}
				if random.IntN(4) > 0 {
					results[i] = p.Commit(ctx)
				} else {
					time.Sleep(time.Millisecond)
					_ = p.Abort(ctx)
				}
			}
			require.NoError(t, transact(t, p, "wide", nil, "last"))

			read := catchUp(t, reader(t, r.broker, consumer.Config{Topics: []string{"wide"}}))
			require.Contains(t, read, "last")
			for i, err := range results {
				count := len(slices.DeleteFunc(slices.Clone(read), func(v string) bool { return v != fmt.Sprint(i) }))
				switch {
				case err == nil:
					assert.Equal(t, 3, count, "transaction %d committed", i)
				case errors.Is(err, rillog.ErrOutcomeUnknown):
					assert.Contains(t, []int{0, 3}, count, "transaction %d", i)
				default:
					assert.Zero(t, count, "transaction %d: %v", i, err)
				}
			}
		})
	}
}
