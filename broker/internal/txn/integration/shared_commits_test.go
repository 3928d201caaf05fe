package integration_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/exhaustive"
)

// transactUntilCrash commits a value of each size to every partition, and stops the broker at one of the disk calls
// that this takes. It returns how many commits were acknowledged, and whether there were that many calls.
func (r *rig) transactUntilCrash(sizes []int, at int64, crash func(...int32)) (acked int, crashed bool) {
	p, err := producer.New(r.Broker(1), producer.Config{TransactionalID: "id"})
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	var calls atomic.Int64
	reached, done := make(chan struct{}), make(chan struct{})
	r.InterceptDisk(1, func(string, string) error {
		n := calls.Add(1)
		if n == at {
			close(reached)
		}
		if n >= at {
			<-ctx.Done()
		}
		return nil
	})
	go func() {
		defer close(done)
		for ; acked < len(sizes); acked++ {
			value := []byte(fmt.Sprint(acked) + strings.Repeat(".", sizes[acked]))
			if p.Transact(ctx, func(ctx context.Context) (err error) {
				for partition := int32(0); partition < partitions && err == nil; partition++ {
					err = p.SendAsync(ctx, rillog.Record{Topic: topic, Route: rillog.ToPartition(partition), Value: value}, nil)
				}
				return err
			}) != nil {
				return
			}
		}
	}()
	select {
	case <-reached:
		crashed = true
		time.Sleep(2 * time.Second) // simulated; whatever does not wait for that call goes on, answers too
	case <-done:
	}
	time.AfterFunc(time.Millisecond, cancel)
	crash(1)
	<-ctx.Done()
	<-done
	_ = p.Close(r.t.Context()) // its broker is gone
	r.HealDisk(1)
	return acked, crashed
}

func TestTransactionsThatShareCommitsAreAtomicThroughACrashAtEveryCall(t *testing.T) {
	// Batches for the journal, for a tail that must be flushed, and for the segment.
	sizes := []int{10, 40 << 10, 40 << 10, 200 << 10, 10}
	for name, crash := range map[string]func(*brokertest.Cluster, ...int32){"power cut": (*brokertest.Cluster).PowerOff, "kill": (*brokertest.Cluster).Kill} {
		t.Run(name, func(t *testing.T) {
			for at, crashed := int64(1), true; crashed && !t.Failed(); at += exhaustive.Step[int64](5) {
				cfg := cluster(1, false)
				cfg.Seed = uint64(at)
				brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
					r := newRig(t, c)
					var acked int
					acked, crashed = r.transactUntilCrash(sizes, at, func(ids ...int32) { crash(c, ids...) })
					require.NoError(t, r.Start(1))
					r.start(true)
					r.awaitStable()
					committed, _ := r.read(topic, 0)
					require.Contains(t, []int{acked, acked + 1}, len(committed), "call %d", at)
					for partition := range int32(partitions) {
						values, _ := r.read(topic, partition)
						require.Len(t, values, len(committed), "call %d, partition %d", at, partition)
						for i, v := range values {
							require.Equal(t, fmt.Sprint(i), strings.TrimRight(v, "."), "call %d", at)
						}
					}
				})
			}
		})
	}
}

func TestNothingOfATransactionReachesASegmentBeforeItsState(t *testing.T) {
	brokertest.Run(t, cluster(1, false), func(t *testing.T, c *brokertest.Cluster) {
		r := newRig(t, c)
		p := r.start(true)
		other, err := producer.New(r.Broker(1), producer.Config{})
		require.NoError(t, err)
		// A large batch takes all that is before it to the segment.
		flush := func() error {
			_, err := other.Send(t.Context(), rillog.Record{Topic: topic, Route: rillog.ToPartition(0), Value: make([]byte, 200<<10)})
			return err
		}
		require.NoError(t, flush())
		for _, step := range []func() error{func() error { return p.send(0, "v") }, func() error { return p.end(true) }} {
			var (
				running errgroup.Group
				written atomic.Bool
			)
			resume := make(chan struct{})
			r.InterceptDisk(1, func(op, path string) error {
				if strings.Contains(path, "journal") {
					<-resume
				} else if op == "write" && strings.Contains(path, topic+"-0") {
					written.Store(true)
				}
				return nil
			})
			for _, work := range []func() error{step, flush} {
				running.Go(work)
				time.Sleep(10 * time.Millisecond) // simulated
			}
			early := written.Load()
			close(resume)
			require.NoError(t, running.Wait())
			require.False(t, early)
			require.True(t, written.Load())
		}
		require.NoError(t, other.Close(t.Context()))
	})
}
