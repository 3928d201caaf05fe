package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
)

var errLost = errors.New("the partition may have gone to another process")

// tenure is a worker's hold on one partition of jobs: the goroutines that read
// and write for it. The holder of partition 0 also moves the delayed jobs.
type tenure struct {
	*worker
	partition consumer.TopicPartition

	// A tenure ends in three steps: reading, then handling, then writing. To
	// abort is to end writing early, and the other two with it.
	reading, handling, writing context.Context
	stopReading, stopHandling  context.CancelFunc
	endWriting                 context.CancelCauseFunc

	// floor is the offset below which the partition's jobs are known to have ended.
	floor atomic.Int64

	// snapshots and room carry the scheduler's requests: to write, and to read on.
	snapshots chan snapshot
	room      chan struct{}
	// The scheduler closes quiet once reading has ended and no handler is left,
	// and then settled once there is nothing more to write.
	quiet, settled chan struct{}
	// written is closed when the writers have ended, and over when all has.
	written, over     chan struct{}
	writers, trimmers sync.WaitGroup
}

func newTenure(w *worker, partition consumer.TopicPartition) *tenure {
	t := &tenure{
		worker: w, partition: partition,
		snapshots: make(chan snapshot, 1), room: make(chan struct{}, 1),
		quiet: make(chan struct{}), settled: make(chan struct{}), written: make(chan struct{}), over: make(chan struct{}),
	}
	t.reading, t.stopReading = context.WithCancel(w.open)
	t.writing, t.endWriting = context.WithCancelCause(context.WithoutCancel(w.open))
	t.handling, t.stopHandling = context.WithCancel(t.writing)
	return t
}

func (t *tenure) abort(cause error) {
	t.endWriting(cause)
	t.stopReading()
}

// spawn runs a writer. If it fails by itself, the worker does.
func (t *tenure) spawn(run func() error) {
	t.writers.Go(func() {
		if err := run(); err != nil && t.writing.Err() == nil {
			t.fail(err)
			t.abort(err)
		}
	})
}

// unlessLeaving drops an error that the end of reading explains.
func (t *tenure) unlessLeaving(err error) error {
	if t.reading.Err() != nil {
		err = nil
	}
	return err
}

func (t *tenure) serve() {
	defer close(t.over)
	d := &desk{tenure: t}
	t.scheduler.post(func() { t.scheduler.add(d) })
	t.spawn(func() error { return t.readJobs(d) })
	if t.partition.Partition == 0 {
		for tier := range int32(tierCount) {
			t.spawn(func() error { return t.moveDelayed(tier) })
		}
	}

	<-t.reading.Done()
	t.scheduler.post(func() {})
	select {
	case <-t.quiet:
	case <-t.writing.Done():
	case <-time.After(t.cfg.Grace):
	}
	t.stopHandling()
	select {
	case <-t.quiet:
	case <-time.After(linger):
		t.scheduler.post(func() { t.scheduler.abandonAll(d) })
	}

	late := fmt.Errorf("%w: the last outcomes in partition %d were not recorded, so those jobs will run again", rillog.ErrTimeout, t.partition.Partition)
	defer time.AfterFunc(flushTimeout, func() { t.abort(late) }).Stop()
	_ = chans.Await(t.writing, t.settled) // the cause is looked at below

	// Once the desk is gone, nothing spawns another writer.
	gone := make(chan struct{})
	t.scheduler.post(func() {
		t.scheduler.remove(d)
		close(gone)
	})
	<-gone
	close(t.snapshots)
	t.writers.Wait()
	if cause := context.Cause(t.writing); errors.Is(cause, late) && t.open.Err() != nil {
		t.fail(cause)
	} else if cause != nil {
		t.logger.Warn("queue gave up a partition without recording all outcomes", "partition", t.partition.Partition, "cause", cause)
	}
	close(t.written)
	t.trimmers.Wait()
	t.endWriting(nil)
}

// commit succeeds only while the group has this worker as the partition's
// owner. The offset shows the queue's lag to Kafka's tools. The queue does not
// depend on it, because a broker forgets the offsets of an idle group.
func (t *tenure) commit(ctx context.Context) error {
	return t.member.CommitOffsets(ctx, map[consumer.TopicPartition]int64{t.partition: t.floor.Load()})
}

// readJobs hands the scheduler the jobs that have not ended, as it has room for them.
func (t *tenure) readJobs(d *desk) error {
	led, loaded, err := t.take(t.jobsLane(t.partition.Partition))
	if err != nil {
		return t.unlessLeaving(err)
	}
	t.spawn(func() error { return t.writeSnapshots(d, led) })
	t.scheduler.post(func() { d.book = newBook(loaded) })

	f := feed{ledger: led, at: loaded.floor()}
	defer f.close()
	for rest := loaded; ; {
		records, err := f.poll(t.reading)
		if err != nil {
			return t.unlessLeaving(err)
		}
		entries := make([]*entry, 0, len(records))
		for i := range records {
			rec := &records[i]
			if rest = rest.within(span{rec.Offset, rest.next}); rest.floor() == rec.Offset {
				e := &entry{mark: mark{offset: rec.Offset}, job: unwrap(rec)}
				e.job.detach()
				entries = append(entries, e)
			}
		}
		f.skipTo(rest.within(span{f.at, rest.next}).floor())
		t.scheduler.post(func() { d.admit(entries) })
		select {
		case <-t.room:
		case <-t.reading.Done():
			return nil
		}
	}
}

func (t *tenure) writeSnapshots(d *desk, led *ledger) error {
	recorded := func() { t.scheduler.recorded(d) }
	for s := range t.snapshots {
		if err := led.write(s); err != nil {
			return err
		}
		t.scheduler.post(recorded)
	}
	return nil
}
