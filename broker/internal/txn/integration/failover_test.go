package integration_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// bothStores runs a test on three brokers, with offsets in the topic and in the coordinator.
func bothStores(t *testing.T, test func(*testing.T, *rig)) {
	for name, keyed := range map[string]bool{"topic": false, "coordinator": true} {
		t.Run(name, func(t *testing.T) {
			brokertest.Each(t, cluster(3, keyed), func(t *testing.T, c *brokertest.Cluster) { test(t, newRig(t, c)) })
		})
	}
}

func TestCommittedOffsetsSurviveTheLossOfTheirCoordinator(t *testing.T) {
	bothStores(t, func(t *testing.T, r *rig) {
		for offset, lose := range []func(...int32){r.Kill, r.PowerOff, r.Stop} {
			require.NoError(t, r.commitPlain(int64(offset)))
			lost := r.Leader(kafka.OffsetsTopic, 0)
			lose(lost)
			require.EqualValues(t, offset, r.fetchOffset(false).Offset)
			r.Restart(lost)
			r.Settle()
		}
	})
}

func TestADeposedCoordinatorCommitsNothing(t *testing.T) {
	bothStores(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.commitPlain(1))
		deposed := r.Leader(kafka.OffsetsTopic, 0)
		r.Isolate(deposed)
		_, err := client.Do(t.Context(), r.links, client.Broker(deposed), plainCommit(2),
			func(resp *kmsg.OffsetCommitResponse) error {
				return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
			})
		require.True(t, errcode.Retriable(err), "the answer is %v", err)
		require.NotEqual(t, deposed, r.Leader(kafka.OffsetsTopic, 0))
		require.NoError(t, r.commitPlain(3))
		r.Heal()
		r.Settle()
		r.Stop(r.Leader(kafka.OffsetsTopic, 0))
		require.EqualValues(t, 3, r.fetchOffset(false).Offset)
	})
}

func TestAnOpenTransactionSurvivesTheLossOfBothCoordinators(t *testing.T) {
	bothStores(t, func(t *testing.T, r *rig) {
		p := r.start(true)
		for partition := range int32(partitions) {
			require.NoError(t, p.send(partition, "whole"))
		}
		lost := r.Leader(kafka.TransactionTopic, 0)
		r.PowerOff(lost)
		require.NoError(t, p.sendOffset(1))
		r.Restart(lost)
		r.Settle()
		r.Kill(r.Leader(kafka.OffsetsTopic, 0))
		require.Equal(t, errcode.Of(rillog.ErrUnstableOffsetCommit), r.fetchOffset(true).ErrorCode)
		require.NoError(t, p.end(true))
		r.awaitStable()
		r.want(1, "whole")
	})
}

func TestANewLeaderTakesNoSecondBatchBeforeTheFirst(t *testing.T) {
	brokertest.Run(t, cluster(3, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		p := r.start(true)
		r.Kill(r.Leader(topic, 0))
		early := *p
		early.sequences[0] = 1
		require.ErrorIs(t, early.send(0, "second"), rillog.ErrUnknownProducerID)
		require.NoError(t, errors.Join(p.send(0, "first"), p.send(0, "second"), p.end(true)))
		r.awaitStable()
		values, _ := r.read(topic, 0)
		require.Equal(t, []string{"first", "second"}, values)
	})
}

func TestTheNextCoordinatorFinishesADecidedTransaction(t *testing.T) {
	brokertest.Each(t, cluster(3, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		// A controller that is cut off from a leader would replace it, and so let the markers through.
		coordinator := r.Others(r.Controller())[0]
		r.lead(coordinator, kafka.TransactionTopic)
		p := r.start(true)
		require.NoError(t, p.write("decided", 1))
		r.Cut(coordinator, r.Others(coordinator, r.Controller())[0])
		require.NoError(t, p.end(true), "the decision is stored once the ISR has shrunk")
		described, err := call(r, client.Transaction("id"), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{"id"}},
			func(resp *kmsg.DescribeTransactionsResponse) int16 { return resp.TransactionStates[0].ErrorCode })
		require.NoError(t, err)
		require.Equal(t, "PrepareCommit", described.TransactionStates[0].State)
		r.PowerOff(coordinator)
		r.Heal()
		r.awaitStable()
		r.want(1, "decided")
	})
}

// RILLOG_TEST_SEEDS runs more seeds. Eight cover every mix of protocol, store and backend.
func TestEachTransactionTakesEffectOnceOrNeverWhileBrokersFail(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("RILLOG_TEST_SEEDS"))
	for seed := range uint64(max(seeds, 2)) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			cfg := cluster(3, (seed^seed/2)%2 == 1)
			cfg.Seed, cfg.Backend = seed, []brokertest.Backend{brokertest.Watch, brokertest.Raft}[(seed^seed/4)%2]
			brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
				r, rng := newRig(t, c), rand.New(rand.NewPCG(seed, 0))
				p, done := r.start(seed%2 == 1), make(chan error, 1)
				var (
					committed []string
					offset    int64
				)
				for n := range int64(8) {
					value, commit := fmt.Sprint(n), n == 0 || rng.IntN(4) > 0
					// Each request between brokers takes a while, so that the fault can land at any step.
					for _, from := range r.IDs() {
						for _, to := range r.Others(from) {
							r.Delay(from, to, time.Millisecond)
						}
					}
					go func() {
						err := p.write(value, n)
						if err == nil {
							err = p.end(commit)
						}
						done <- err
					}()
					time.Sleep(time.Duration(rng.IntN(45_000)) * time.Microsecond)
					victim := r.IDs()[rng.IntN(3)]
					[]func(...int32){r.Kill, r.PowerOff, r.Stop}[rng.IntN(3)](victim)
					require.NoError(t, <-done)
					if commit {
						committed, offset = append(committed, value), n
					}
					r.Restart(victim)
					r.Settle()
				}
				r.awaitStable()
				r.want(offset, committed...)
			})
		})
	}
}
