package log

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log/internal/journal"
)

// maxWrite keeps every position within a segment's index, which has 31 bits for it.
const maxWrite = 1 << 30

// maxWriteTries ends a write whose room is taken by others as fast as the guard makes it.
const maxWriteTries = 8

// Write appends record batches in Kafka's version 2 format, and returns the
// offsets from first up to next that they got. It stamps those and the leader
// epoch, which must never fall, into batches, and does not keep it.
//
// Write does not wait for the disk, so that many writes can share a commit:
// follow it with [Log.Sync] or [Store.StartSync]. An error means that nothing
// was written, unless it is [rillog.ErrOutcomeUnknown].
func (l *Log) Write(ctx context.Context, batches []byte, leaderEpoch int32) (first, next int64, err error) {
	return l.guardedWrite(ctx, Write{Log: l.name, Batches: batches}, leaderEpoch, Barrier{}, batch.Batch.Verify)
}

// WriteAfter is Write for batches that must not be stored without what a barrier of the same store covers.
// Nor are the log's later writes. The caller has made them, or verified their checksums. It is wiring, and may change.
func (l *Log) WriteAfter(ctx context.Context, batches []byte, leaderEpoch int32, after Barrier) (first, next int64, err error) {
	return l.guardedWrite(ctx, Write{Log: l.name, Batches: batches}, leaderEpoch, after, func(batch.Batch) error { return nil })
}

// WriteCopy is Write for batches that a leader has taken. It is wiring, and may change.
func (l *Log) WriteCopy(ctx context.Context, batches []byte, leaderEpoch int32) (first, next int64, err error) {
	return l.guardedWrite(ctx, Write{Log: l.name, Batches: batches, Copied: true}, leaderEpoch, Barrier{}, batch.Batch.Verify)
}

// WriteWaits reports whether a write of that many bytes is likely to wait for syncs of its own, as the
// first to a directory, a segment or an opening does. It is wiring, and may change.
func (l *Log) WriteWaits(size int, leaderEpoch int32) bool {
	now := l.store.wall()
	l.mu.Lock()
	defer l.mu.Unlock()
	w := shape{size: size, epoch: leaderEpoch}
	return l.inherited.Load() || l.mustRoll(w, now) || l.goesDirect(w) && !l.recorded(w)
}

// MaxOverlap is how many writes that wait should run side by side. Each takes a thread and an open file.
// It is wiring, and may change.
func (s *Store) MaxOverlap() int { return min(256, s.files.Limit()/2) }

func (l *Log) guardedWrite(ctx context.Context, w Write, epoch int32, after Barrier, verify func(batch.Batch) error) (first, next int64, err error) {
	span, err := checkBatches(w.Batches, verify)
	if err != nil {
		return -1, -1, err
	}
	for tries := 1; ; tries++ {
		saveSpace, err := l.store.checkWrite(ctx, w)
		if err != nil {
			return -1, -1, err
		}
		first, next, err = l.tryWrite(ctx, w.Batches, shape{len(w.Batches), span, epoch, saveSpace}, after)
		if !l.store.madeRoom(ctx, w, err) || tries == maxWriteTries {
			return first, next, err
		}
	}
}

// shape is what decides whether a write needs a new segment or manifest.
type shape struct {
	size      int
	span      int64
	epoch     int32
	saveSpace bool
}

func (l *Log) tryWrite(ctx context.Context, batches []byte, w shape, after Barrier) (first, next int64, err error) {
	// One that saves space adds next to nothing to the journal, and a checkpoint may have no room.
	if !w.saveSpace {
		if err := l.store.throttle(ctx); err != nil {
			return -1, -1, err
		}
	}
	if err := l.lock(ctx); err != nil {
		return -1, -1, err
	}
	if !l.cfg.Essential {
		if err := l.store.spare.refill(); err != nil {
			l.unlock()
			return -1, -1, err
		}
	}
	l.holdUntil(after.round)
	now := l.store.wall()
	for !l.canWrite(w, now) {
		if err := l.runAndUnlock(func() error { return l.prepare(w, now) }).wait(ctx); err != nil {
			return -1, -1, err
		}
		if err := l.lock(ctx); err != nil {
			return -1, -1, err
		}
	}
	defer l.unlock()
	first = l.m.end()
	if first > math.MaxInt64-w.span {
		return -1, -1, fmt.Errorf("%w: %s has run out of offsets", rillog.ErrOffsetOutOfRange, l.dir)
	}
	if err := l.write(batches, w, now); err != nil {
		return -1, -1, vfs.Classify(err)
	}
	return first, first + w.span, nil
}

// checkBatches returns how many offsets the batches span.
func checkBatches(batches []byte, verify func(batch.Batch) error) (span int64, err error) {
	if len(batches) > maxWrite {
		return 0, fmt.Errorf("%w: one write takes at most %d bytes", rillog.ErrRecordTooLarge, maxWrite)
	}
	for rest := batches; len(rest) > 0 || span == 0; {
		var b batch.Batch
		if b, rest, err = batch.Next(rest); err == nil {
			err = verify(b)
		}
		if err != nil {
			return 0, fmt.Errorf("%w: %s", rillog.ErrInvalidRecord, err.Error())
		}
		span += b.NextOffset() - b.BaseOffset()
	}
	if span > math.MaxInt32 {
		return 0, fmt.Errorf("%w: one write spans at most %d offsets", rillog.ErrInvalidRecord, math.MaxInt32)
	}
	return span, nil
}

// canWrite reports whether a write can go ahead without a call to prepare.
func (l *Log) canWrite(w shape, now int64) bool {
	return l.m.pendingOp == opNone && !l.inherited.Load() && l.recorded(w) && !l.mustRoll(w, now) && (!l.goesDirect(w) || !l.held())
}

// recorded reports whether the manifest has the leader epoch and the loss flag that a write needs.
func (l *Log) recorded(w shape) bool {
	return int64(w.epoch) == l.m.lastEpoch() && (!l.cfg.optedOut() || l.m.flags&flagUnsynced != 0)
}

// goesDirect reports whether a write goes to the segment's file at once.
func (l *Log) goesDirect(w shape) bool {
	return l.cfg.optedOut() || w.saveSpace || w.size >= l.store.tuning.direct
}

func (l *Log) mustRoll(w shape, now int64) bool {
	s := l.m.active()
	return s == nil || s.size > 0 && (s.size+int64(w.size) > l.segmentBytes(w.saveSpace) ||
		max(s.index.offsets.size, s.index.times.size) >= l.cfg.MaxIndexBytes ||
		s.next-s.base+w.span > math.MaxInt32 || now-s.created > l.cfg.SegmentAge.Milliseconds())
}

// prepare records a new leader epoch, segment or loss flag before any data depends on it.
func (l *Log) prepare(w shape, now int64) error {
	if err := l.usable(); err != nil {
		return err
	}
	// An epoch whose first write failed has no records, and does not count.
	written := epochIndex(l.m.epochs, l.m.end()-1) + 1
	if last := epochAt(l.m.epochs, l.m.end()-1); w.epoch < last {
		return fmt.Errorf("%w: leader epoch %d is below the log's %d", rillog.ErrNotLeader, w.epoch, last)
	}
	if l.goesDirect(w) {
		if err := l.awaitHolds(); err != nil {
			return err
		}
	}
	if err := l.syncInheritedEnd(); err != nil || l.canWrite(w, now) {
		return err
	}
	m := l.m.clone()
	if m.epochs = m.epochs[:written]; int64(w.epoch) != m.lastEpoch() {
		m.epochs = append(m.epochs, epochStart{int64(w.epoch), m.end()})
	}
	if l.cfg.optedOut() {
		m.flags |= flagUnsynced
	}
	if l.mustRoll(w, now) {
		if err := l.roll(&m, now); err != nil {
			return err
		}
	}
	if l.goesDirect(w) || l.unsynced > 0 || len(m.segments) > max(1, len(l.m.segments)) {
		return l.commitManifest(m, l.reserve())
	}
	return l.shareCommit(m)
}

func (l *Log) reserve() int {
	if l.cfg.Essential {
		return journal.Reserve / 2
	}
	return journal.Reserve
}

// write gives batches their offsets, and sends them down one of three paths. Small ones go to the
// journal, and to the tail, the segment's end that is still in memory. Large ones go to the segment,
// for the next commit to sync. Those of a log that opted out of syncing go to the segment alone.
func (l *Log) write(batches []byte, w shape, now int64) error {
	s := l.store
	grown, index := *l.m.active(), l.unflushed
	position, first := grown.size, grown.next
	grown.modified = now
	for b := range batch.All(batches) {
		b.Place(grown.next, w.epoch)
		grown.add(b, l.cfg.IndexBytes, &index)
	}
	direct := l.goesDirect(w) // then nothing is held
	if direct || len(l.tail)+len(batches) > s.tuning.tail {
		if err := l.flushUnheld(); err != nil && (direct || !l.cfg.Essential || !vfs.IsFull(err)) {
			return err
		}
	}
	publish := func() {
		if !direct {
			if len(l.tail) == 0 {
				l.tailAt = position
			}
			l.tail = append(l.tail, batches...)
		}
		*l.m.active() = grown
	}

	var err error
	if direct {
		err = s.files.WriteAt(l.activePath, batches, position)
	}
	switch {
	case err != nil:
	case l.cfg.optedOut():
		err = l.publishUnsynced(len(batches), grown.next-first, publish)
	case direct:
		err = l.submitData(grown.size, nil, grown.next, len(batches), publish)
	default:
		err = l.submitData(position, batches, grown.next, len(batches), publish)
	}
	if err != nil {
		if direct && !vfs.IsOutOfFiles(err) { // a file that could not be opened was not written
			return l.undo(position, err)
		}
		return err
	}
	if l.unflushed = index; len(index.offsets) >= indexFlushBytes {
		l.flushIndex()
	}
	if k := l.keys.Load(); k != nil {
		k.noteWritten(len(batches))
	}
	if l.cfg.optedOut() {
		_ = l.applyFlushPolicy() // the write stands; the next one, or the checkpoint, syncs it
	}
	return nil
}

func (l *Log) publishUnsynced(size int, records int64, publish func()) error {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Err(); err != nil {
		return err
	}
	s.noteAppended(size)
	l.unsynced += records
	l.mu.Lock()
	defer l.mu.Unlock()
	publish()
	return nil
}

// submitData journals data at a position. Without data it marks how far the segment is synced.
func (l *Log) submitData(position int64, data []byte, end int64, appended int, publish func()) error {
	var head [64]byte
	e := dataEntry{id: l.id, generation: l.m.generation, position: position, watermark: l.watermark.Load(), end: end, data: data}
	sub := submission{head: e.appendHead(head[:0]), body: data, reserve: l.reserve(), appended: appended, end: end}
	if data == nil || l.unsynced > 0 {
		sub.segment = l.activePath
	}
	_, err := l.store.submit(l, sub, publish)
	if err == nil {
		l.unsynced = 0
	}
	return err
}

// undo takes a refused write out of the file, or recovery would find it.
func (l *Log) undo(position int64, cause error) error {
	err := l.store.files.Truncate(l.activePath, position)
	if err == nil {
		err = l.store.syncFile(l.activePath)
	}
	if err != nil {
		return outcomeUnknown(l.store.fail(errors.Join(cause, err)))
	}
	return cause
}

// drainTail flushes a tail that is over half full. It never waits for the
// write lock, whose holder may be waiting for the committer.
func (l *Log) drainTail() {
	if !l.writeLock.TryLock() {
		return
	}
	defer l.unlock()
	// A tail from recovery, or one with a cut to come, is not simply the file's next bytes.
	if l.loaded && !l.inherited.Load() && l.m.pendingOp == opNone && len(l.tail) > l.store.tuning.tail/2 {
		_ = l.flushUnheld() // the tail stays, and the write that fills it reports the error
	}
}

// flushTail writes the whole tail to its file, after the commits that hold any of it back.
func (l *Log) flushTail() error {
	if err := l.awaitHolds(); err != nil {
		return err
	}
	return l.flushUnheld()
}

// flushUnheld writes as much of the tail to its file as needs no wait.
func (l *Log) flushUnheld() error {
	n := int64(len(l.tail))
	if l.held() {
		n = min(n, l.holds[0].position-l.tailAt)
	}
	if n <= 0 {
		return nil
	}
	if err := l.store.files.WriteAt(l.activePath, l.tail[:n], l.tailAt); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail, l.tailAt = l.tail[:copy(l.tail, l.tail[n:])], l.tailAt+n
	return nil
}
