package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

func TestFiveLostRepliesAndARestartWriteNothingTwice(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		r.produced()
		gate := make(chan struct{})
		r.inject(kmsg.Produce, held(gate, loseReply))
		got := pipeline(t, p, 7)
		require.Len(t, r.produced(), 5)

		r.restart()
		r.inject(kmsg.Produce, nil)
		close(gate)
		requireWrittenInOrder(t, r.broker, topic, 1, got.flush(t, p))
	})
}

func TestABatchThatMayBeWrittenIsNeverRenumbered(t *testing.T) {
	for _, refusal := range []error{rillog.ErrOutOfOrderSequence, rillog.ErrUnknownProducerID} {
		simulate(t, func(t *testing.T, r *rig) {
			p := r.warm(producer.Config{})
			r.inject(kmsg.Produce, inTurn(loseReply, answer(refusal)))
			pos, err := p.Send(t.Context(), record(topic, "unanswered"))
			requireUnknown(t, pos, err, refusal)

			send(t, p, record(topic, "next"))
			assert.Equal(t, []string{"first", "unanswered", "next"}, r.values())
		})
	}
}

func TestTheSecondBatchWaitsUntilTheBrokerKnowsTheProducer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{})
		gate := make(chan struct{})
		r.inject(kmsg.Produce, inTurn(held(gate, answer(rillog.ErrNotLeader))))
		got := pipeline(t, p, 3)
		require.Len(t, r.produced(), 1)

		close(gate)
		requireWrittenInOrder(t, r.broker, topic, 0, got.flush(t, p))
	})
}

func TestABatchThatWasOvertakenIsNotWrittenLate(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		gate := make(chan struct{})
		// A broker that has forgotten the producer takes the second batch after refusing the first.
		r.inject(kmsg.Produce, inTurn(held(gate, answer(rillog.ErrNotEnoughReplicas)), answer(nil), answer(rillog.ErrOutOfOrderSequence), answer(nil)))
		got := pipeline(t, p, 2)
		close(gate)

		all := got.flush(t, p)
		requireNotDone(t, all[0].pos, all[0].err, rillog.ErrOutOfOrderSequence)
		require.NoError(t, all[1].err)
		assert.Equal(t, []string{"first"}, r.values())
	})
}

func TestAForgottenProducerStartsOverInANewEpoch(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{Retries: 1})
		before := r.produced()[0][0].Producer()
		r.inject(kmsg.Produce, inTurn(answer(rillog.ErrUnknownProducerID), loseReply))
		assert.EqualValues(t, 1, send(t, p, record(topic, "second")).Offset)

		restarted := batch.Producer{ID: before.ID, Epoch: before.Epoch + 1}
		attempts := r.produced()
		require.Len(t, attempts, 3)
		assert.Equal(t, restarted, attempts[1][0].Producer())
		assert.Equal(t, restarted, attempts[2][0].Producer(), "a lost reply must not raise the epoch again")
		assert.Equal(t, []string{"first", "second"}, r.values())
	})
}

func TestARetryAfterItsRecordsWereDeletedIsNotWrittenAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		gate := make(chan struct{})
		r.inject(kmsg.Produce, inTurn(held(gate, loseReply)))
		got := pipeline(t, p, 1)
		_, err := r.broker.Controller().DeleteRecords(t.Context(), topic, 0, 2)
		require.NoError(t, err)
		close(gate)

		assert.Equal(t, outcome{value: padded(0, large), pos: rillog.Position{Offset: 1}}, got.flush(t, p)[0])
		assert.EqualValues(t, 2, send(t, p, record(topic, "next")).Offset)
	})
}

func TestSequencesWrapToZero(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		r.produced()
		p.SkipToSequence(topic, 0, math.MaxInt32-1)
		r.inject(kmsg.Produce, answer(nil))
		for range 3 {
			send(t, p, record(topic, "v"))
		}
		var sequences []int32
		for _, request := range r.produced() {
			assert.Zero(t, request[0].Producer().Epoch)
			sequences = append(sequences, request[0].Producer().Sequence)
		}
		assert.Equal(t, []int32{math.MaxInt32 - 1, math.MaxInt32, 0}, sequences)
	})
}

func TestAnExhaustedEpochBringsANewID(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nearlyOut := edited(func(resp *kmsg.InitProducerIDResponse) { resp.ProducerEpoch = math.MaxInt16 - 1 })
		loading := edited(func(resp *kmsg.InitProducerIDResponse) { resp.ErrorCode = errcode.Of(rillog.ErrCoordinatorLoading) })
		r.inject(kmsg.InitProducerID, inTurn(nearlyOut, loading, loseReply))
		p := r.warm(producer.Config{})
		for range 2 {
			r.inject(kmsg.Produce, inTurn(answer(rillog.ErrDiskFull)))
			pos, err := p.Send(t.Context(), record(topic, "refused"))
			requireNotDone(t, pos, err, rillog.ErrDiskFull)
			send(t, p, record(topic, "written"))
		}

		stored := batches(t, r.broker, topic, 0)
		require.Len(t, stored, 3)
		assert.Equal(t, batch.Producer{ID: stored[0].Producer().ID, Epoch: math.MaxInt16}, stored[1].Producer())
		assert.NotEqual(t, stored[0].Producer().ID, stored[2].Producer().ID)
		assert.Zero(t, stored[2].Producer().Epoch)
	})
}

func TestARefusedProducerIDFailsTheSend(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.inject(kmsg.InitProducerID, inTurn(edited(func(resp *kmsg.InitProducerIDResponse) {
			resp.ErrorCode = errcode.Of(rillog.ErrClusterAuthorizationFailed)
		})))
		p := r.producer(producer.Config{})
		pos, err := p.Send(t.Context(), record(topic, "refused"))
		requireNotDone(t, pos, err, rillog.ErrClusterAuthorizationFailed)
		assert.Zero(t, send(t, p, record(topic, "written")).Offset)
	})
}

func TestAFullDiskFailsPromptlyAndSendsResume(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		r.disk.SetCapacity(r.disk.Used() + large)
		start := time.Now()
		want, refused := []string{"first"}, 0
		for _, o := range pipeline(t, p, 8).flush(t, p) {
			if o.err == nil {
				want = append(want, o.value)
			} else {
				requireNotDone(t, o.pos, o.err, rillog.ErrDiskFull)
				refused++
			}
		}
		require.Positive(t, refused)
		assert.Less(t, time.Since(start), time.Second)

		r.disk.SetCapacity(1 << 40)
		send(t, p, record(topic, "resumed"))
		assert.Equal(t, append(want, "resumed"), r.values())
	})
}

func TestBatchesBehindAFailedOneAreStillWrittenInOrder(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		gate := make(chan struct{})
		r.inject(kmsg.Produce, inTurn(held(gate, answer(rillog.ErrDiskFull))))
		got := pipeline(t, p, 4)
		close(gate)

		all := got.flush(t, p)
		requireNotDone(t, all[0].pos, all[0].err, rillog.ErrDiskFull)
		requireWrittenInOrder(t, r.broker, topic, 1, all[1:])
	})
}

func TestAFailureSaysWhetherTheRecordMayBeWritten(t *testing.T) {
	twice := func(f fault) fault { return inTurn(f, f) }
	for name, c := range map[string]struct {
		fault   fault
		kind    error
		unknown bool
	}{
		"never sent":             {twice(unreachable), rillog.ErrNetwork, false},
		"refused":                {twice(answer(rillog.ErrNotEnoughReplicas)), rillog.ErrNotEnoughReplicas, false},
		"lost":                   {twice(loseRequest), rillog.ErrNetwork, true},
		"lost, then refused":     {inTurn(loseRequest, answer(rillog.ErrDiskFull)), rillog.ErrDiskFull, true},
		"never answered":         {twice(held(nil, loseRequest)), rillog.ErrTimeout, true},
		"timed out in broker":    {twice(answer(rillog.ErrTimeout)), rillog.ErrTimeout, true},
		"leader was replaced":    {twice(answer(rillog.ErrNotLeader)), rillog.ErrNotLeader, true},
		"the only disk failed":   {inTurn(answer(rillog.ErrStorage)), rillog.ErrStorage, true},
		"left out of the answer": {inTurn(edited(func(resp *kmsg.ProduceResponse) { resp.Topics = nil })), rillog.ErrUnknownServer, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				p := r.warm(producer.Config{Retries: 1})
				r.inject(kmsg.Produce, c.fault)
				pos, err := p.Send(t.Context(), record(topic, "failed"))
				if c.unknown {
					requireUnknown(t, pos, err, c.kind)
				} else {
					requireNotDone(t, pos, err, c.kind)
				}
				next := send(t, p, record(topic, "next"))
				assert.Equal(t, "next", r.values()[next.Offset])
			})
		})
	}
}

func TestWithoutIdempotenceARetryKeepsOrderButMayDuplicate(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{DisableIdempotence: true})
		gate := make(chan struct{})
		r.inject(kmsg.Produce, inTurn(held(gate, loseReply)))
		got := pipeline(t, p, 2)
		close(gate)
		got.flush(t, p)
		assert.Equal(t, []string{"first", padded(0, large), padded(0, large), padded(1, large)}, r.values())
	})
}

func TestNoRetriesMakesOneAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.inject(kmsg.Produce, unreachable)
		pos, err := r.producer(producer.Config{Retries: producer.NoRetries}).Send(t.Context(), record(topic, "v"))
		requireNotDone(t, pos, err, rillog.ErrNetwork)
		assert.Len(t, r.produced(), 1)
	})
}

func TestDeliveryTimeoutEndsRetriesAndNamesTheCause(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{DeliveryTimeout: 10 * time.Second})
		r.inject(kmsg.Produce, unreachable)
		start := time.Now()
		pos, err := p.Send(t.Context(), record(topic, "never sent"))
		requireNotDone(t, pos, err, rillog.ErrTimeout)
		require.ErrorIs(t, err, rillog.ErrNetwork)
		assert.Equal(t, 10*time.Second, time.Since(start))
		assert.Less(t, len(r.produced()), 25, "retries back off")

		r.inject(kmsg.Produce, inTurn(held(nil, nil)))
		pos, err = p.Send(t.Context(), record(topic, "in flight"))
		requireUnknown(t, pos, err, rillog.ErrTimeout)

		time.Sleep(time.Minute) // past the request's own limit
		send(t, p, record(topic, "next"))
		assert.Equal(t, []string{"first", "in flight", "next"}, r.values())
	})
}

func TestACancelledSendMayStillBeWritten(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		gate := make(chan struct{})
		r.inject(kmsg.Produce, held(gate, nil))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		pos, err := p.Send(ctx, record(topic, "in flight"))
		requireUnknown(t, pos, err, context.DeadlineExceeded)
		pos, err = p.Send(ctx, record(topic, "too late"))
		requireNotDone(t, pos, err, context.DeadlineExceeded)

		close(gate)
		send(t, p, record(topic, "next"))
		assert.Equal(t, []string{"first", "in flight", "next"}, r.values())
	})
}

func TestAnswersAreMatchedInAnyOrderAndByTopicID(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.create("a", 3, nil)
		r.create("b", 3, nil)
		r.inject(kmsg.Produce, func(req kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
			return edited(func(resp *kmsg.ProduceResponse) {
				for i := range resp.Topics {
					answers := &resp.Topics[i]
					for j := range answers.Partitions {
						answers.Partitions[j].BaseOffset = int64(answers.Topic[0])*10 + int64(answers.Partitions[j].Partition)
					}
					answers.Topic, answers.TopicID = "", req.(*kmsg.ProduceRequest).Topics[i].TopicID
					slices.Reverse(answers.Partitions)
				}
				slices.Reverse(resp.Topics)
			})(req, pass)
		})
		p := r.producer(producer.Config{Linger: time.Hour})
		var got outcomes
		for _, name := range []string{"a", "b", "a", "b", "a", "b"} {
			got.send(t, p, record(name, name))
		}
		for _, o := range got.flush(t, p) {
			require.NoError(t, o.err)
			assert.Equal(t, int64(o.value[0])*10+int64(o.pos.Partition), o.pos.Offset)
		}
	})
}

func TestRandomFaultsNeverDuplicateReorderOrMisreport(t *testing.T) {
	faults := []fault{nil, nil, nil, nil, nil, nil, unreachable, loseRequest, loseReply, loseReply, held(nil, nil),
		answer(rillog.ErrNotLeader), answer(rillog.ErrDiskFull), answer(rillog.ErrRecordTooLarge), answer(rillog.ErrUnknownProducerID)}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				random := rand.New(rand.NewPCG(seed, 0))
				script := make([]fault, 300)
				for i := range script {
					script[i] = faults[random.IntN(len(faults))]
				}
				r.inject(kmsg.Produce, inTurn(script...))
				p := r.producer(producer.Config{BatchSize: 8 << 10, Retries: 1 + int(seed%4), RequestTimeout: time.Second, DeliveryTimeout: 8 * time.Second})
				var got outcomes
				const count = 400
				for i := range count {
					got.send(t, p, record(topic, padded(i, random.IntN(5000))))
					if random.IntN(150) == 0 {
						time.Sleep(time.Second)
					}
				}
				all, stored := got.flush(t, p), r.values()
				require.Len(t, all, count)

				next := 0
				for _, o := range all {
					present := next < len(stored) && stored[next] == o.value
					switch {
					case o.err == nil:
						require.True(t, present, "%.6s was acknowledged", o.value)
						require.EqualValues(t, next, o.pos.Offset)
					case !errors.Is(o.err, rillog.ErrOutcomeUnknown):
						require.False(t, present, "%.6s was reported as not written: %v", o.value, o.err)
					}
					if present {
						next++
					}
				}
				require.Len(t, stored, next, "the rest are duplicates or out of order")
				synctest.Wait()
				bytes, _ := p.Held()
				assert.Zero(t, bytes)
			})
		})
	}
}

func TestRequestsThatAreCompressedSideBySideAreSentInOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{Compression: producer.Snappy})
		r.produced()
		gate := make(chan struct{})
		r.inject(kmsg.Produce, func(_ kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
			<-gate
			return pass()
		})
		got := pipeline(t, p, 4)
		assert.Equal(t, 1, p.InFlight(), "one processor keeps up with a small backlog")
		for i := 4; i < 40; i++ {
			got.send(t, p, record(topic, padded(i, large)))
		}
		assert.Len(t, r.produced(), 1, "a request overtook the one that the link has yet to take")
		assert.Equal(t, 4, p.InFlight(), "one for each processor")
		close(gate)
		requireWrittenInOrder(t, r.broker, topic, 1, got.flush(t, p))
	})
}
