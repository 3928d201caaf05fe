package compat_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/exhaustive"
)

func openOn(ctx context.Context, disk *simdisk.Disk) (*broker.Broker, error) {
	return broker.Open(ctx, broker.Config{Dir: "/data", FS: disk, Groups: broker.Groups{OffsetsPartitions: 1}})
}

// diskWithOldQueue is left by a broker that was closed or killed.
func diskWithOldQueue(t *testing.T, ending string) (disk *simdisk.Disk, old oldQueue) {
	synctest.Test(t, func(t *testing.T) {
		disk = simdisk.New(1)
		b, err := openOn(t.Context(), disk)
		require.NoError(t, err)
		old = writeOldQueue(t, b)
		if ending == closed {
			require.NoError(t, b.Close(t.Context()))
			return
		}
		disk = disk.Kill()
		_ = b.Close(shutdown.Expired(t.Context())) // its disk is gone
	})
	return disk, old
}

func TestAnOldQueueIsMovedWholeWhereverThePowerFails(t *testing.T) {
	// The two differ only until the broker is open, so one takes a sample of the calls.
	for ending, step := range map[string]int{killed: exhaustive.Step(13), closed: 17} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			disk, old := diskWithOldQueue(t, ending)
			var cuts []powerCut
			synctest.Test(t, func(t *testing.T) { cuts = move(t, disk) })
			require.Greater(t, len(cuts), 20, "the move made too few calls to have happened")
			for n, cut := range cuts {
				cuts[n] = powerCut{} // a disk grows as it is checked, and must then be freed
				if n%step != 0 && n != len(cuts)-1 || t.Failed() {
					continue
				}
				t.Run(fmt.Sprint("call=", n+1), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { (&interruptedMove{t, old, cut}).check() })
				})
			}
		})
	}
}

// powerCut is a moment of the move at which the power fails.
type powerCut struct {
	at time.Time
	// disk still has its unsynced writes.
	disk *simdisk.Disk
	// enqueued says that newJob was acknowledged. Otherwise it may run or not.
	enqueued bool
}

// interruptedMove is the next life of the broker, which must find every job.
type interruptedMove struct {
	*testing.T
	oldQueue
	powerCut
}

// newJob is enqueued as soon as the queue is open, behind old jobs of its key.
var newJob = oldJob{id: "new", key: "key 5", args: "new", attempt: 1}

// move returns a cut for each call that changes the disk, and for after the enqueue and the end. A cut at any other call leaves
// what one at the next change does. The reserve's bytes mean nothing, so writes to it in a row count as one.
func move(t *testing.T, disk *simdisk.Disk) (cuts []powerCut) {
	ctx := t.Context()
	time.Sleep(time.Until(reopenAt))
	b, err := openOn(ctx, disk)
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close(ctx)) }()

	var (
		mu                       sync.Mutex
		enqueued, fillingReserve atomic.Bool
	)
	cut := func() {
		mu.Lock()
		defer mu.Unlock()
		c := powerCut{at: time.Now(), enqueued: enqueued.Load()} // before the copy, which must then hold the job
		c.disk = disk.Copy()
		cuts = append(cuts, c)
	}
	changes := []simdisk.Kind{simdisk.Create, simdisk.Remove, simdisk.Rename, simdisk.Mkdir, simdisk.SyncDir, simdisk.Write, simdisk.Truncate, simdisk.Sync}
	disk.Intercept(func(op simdisk.Op) error {
		if slices.Contains(changes, op.Kind) {
			fills := op == simdisk.Op{Kind: simdisk.Write, Path: "/data/reserve"}
			if filled := fillingReserve.Swap(fills); !filled || !fills {
				cut()
			}
		}
		return nil
	})
	defer disk.Intercept(nil)

	q, err := queue.Open[[]byte](ctx, b, oldQueueName, queue.Config{})
	require.NoError(t, err)
	_, err = q.Enqueue(ctx, []byte(newJob.args), queue.ID(newJob.id), queue.Key(newJob.key))
	require.NoError(t, err)
	enqueued.Store(true)
	cut()
	time.Sleep(6 * time.Second) // for the old topics to be trimmed
	require.NoError(t, q.Close(ctx))
	requireTrimmed(t, b)
	synctest.Wait()
	cut()
	return cuts
}

func requireTrimmed(t *testing.T, b *broker.Broker) {
	for _, topic := range []string{"jobs", "delayed", "dead"} {
		topic = "queue." + oldQueueName + "." + topic
		starts, err := admin.New(b).StartOffsets(t.Context(), topic)
		require.NoError(t, err)
		ends, err := admin.New(b).EndOffsets(t.Context(), topic)
		require.NoError(t, err)
		for i := range ends {
			require.Equal(t, ends[i].Offset, starts[i].Offset, "%s still holds jobs", topic)
		}
	}
}

func (m *interruptedMove) check() {
	ctx := m.Context()
	time.Sleep(time.Until(m.at))
	// The clock jumps over the delays, which would be slow to wait for.
	var skipped atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	b, err := openOn(ctx, m.disk.PowerOff())
	require.NoError(m, err)
	defer func() { assert.NoError(m, b.Close(ctx)) }()
	q, err := queue.Open[[]byte](ctx, b, oldQueueName, queue.Config{Clock: now})
	require.NoError(m, err)
	defer func() { assert.NoError(m, q.Close(ctx)) }()

	var mu sync.Mutex
	var ran []oldJob
	work := func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.NoError(m, q.Work(ctx, queue.WorkConfig{}, func(_ context.Context, j queue.Job[[]byte]) error {
			run := oldJob{id: j.ID, key: j.Key, args: string(j.Args), attempt: j.Attempt}
			if !now().Before(jobsDue) {
				run.notBefore = jobsDue
			}
			mu.Lock()
			defer mu.Unlock()
			ran = append(ran, run)
			return nil
		}))
	}
	skipped.Store(int64(time.Until(jobsDue) - 2*time.Second))
	work()
	time.Sleep(time.Second)
	work()

	want := slices.Clone(m.jobs)
	if m.enqueued || slices.Contains(ran, newJob) {
		want = append(want, newJob)
	}
	require.Equal(m, byKey(want), byKey(ran))

	stats, err := q.Stats(ctx)
	require.NoError(m, err)
	require.Equal(m, queue.Stats{Dead: int64(len(m.dead))}, stats)
	var dead []queue.DeadLetter
	for d, err := range q.DeadLetters(ctx) {
		require.NoError(m, err)
		d.EnqueuedAt, d.FailedAt = d.EnqueuedAt.UTC(), d.FailedAt.UTC()
		dead = append(dead, d)
	}
	require.Equal(m, m.dead, dead)
}

// byKey describes the jobs of each key in their order, and those without one in any.
func byKey(jobs []oldJob) map[string][]string {
	keys := map[string][]string{}
	for _, j := range jobs {
		keys[j.key] = append(keys[j.key], fmt.Sprintf("%s, attempt %d, from %s, args %x", j.id, j.attempt, j.notBefore.Format(time.TimeOnly), crc32.ChecksumIEEE([]byte(j.args))))
	}
	slices.Sort(keys[""])
	return keys
}
