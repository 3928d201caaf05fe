package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// filled is a closed store whose records are stamped with their offsets, as far
// as the filling went.
type filled struct {
	spec spec
	// records is how many it is known to hold.
	records uint64
}

func recordsIn(megabytes int64, size int) uint64 {
	return uint64(max(1, megabytes*1_000_000/int64(size)))
}

// stored fills each side once for each size, and then reads and opens it.
func (b *bench) stored(ctx context.Context) (rows []row, err error) {
	for _, size := range b.sizes {
		err := b.withFilled(ctx, specOf(kindRillog, size, 1), func(ours *filled) error {
			return b.withFilled(ctx, specOf(kindJetStream, size, 1), func(theirs *filled) error {
				var read, opened []row
				// Reading comes first, since opening adds records with other stamps.
				if b.wants("read") {
					read, err = b.reading(ctx, ours, theirs)
				}
				if b.wants("open") && err == nil {
					opened, err = b.opening(ctx, ours, theirs)
				}
				rows = append(append(rows, read...), opened...)
				return err
			})
		})
		if err != nil {
			return rows, err
		}
	}
	return rows, nil
}

func (b *bench) withFilled(ctx context.Context, s spec, use func(*filled) error) error {
	if b.skips(s) {
		return use(&filled{spec: s})
	}
	return b.inNewDir(s, func(s spec) error {
		records := recordsIn(b.storedMB, s.Size)
		s.Filling = true
		err := s.with(ctx, func(st store) error {
			return st.(bulkStore).sendAll(ctx, newTally(s.Size).generator().upTo(records))
		})
		if err != nil {
			return fmt.Errorf("fill %v: %w", s, err)
		}
		s.Filling, s.Exists = false, true
		return use(&filled{spec: s, records: records})
	})
}

func (b *bench) reading(ctx context.Context, ours, theirs *filled) ([]row, error) {
	var allocations []float64
	reader := func(f *filled) *side {
		return &side{spec: f.spec, run: func(ctx context.Context) (rate float64, err error) {
			err = f.spec.with(ctx, func(st store) error {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				run := startCountdown(b.duration)
				records, err := f.readUntil(ctx, st, run)
				rate = run.rate(records)
				if runtime.ReadMemStats(&after); f == ours {
					allocations = append(allocations, float64(after.Mallocs-before.Mallocs)/float64(records))
				}
				return err
			})
			return rate, err
		}}
	}
	us, them := reader(ours), reader(theirs)
	if err := b.interleave(ctx, "Reading", us, them); err != nil {
		return nil, err
	}
	return []row{
		{
			title: "Reading", peer: "JetStream ordered consumer", unit: unitRate, size: ours.spec.Size,
			ours: us.figures, theirs: them.figures, floor: atLeast(8, 4), goal: atLeast(20, 10),
		},
		{title: "Allocations per record read", size: ours.spec.Size, ours: allocations, floor: atMost(0.01), goal: atMost(0.01)},
	}, nil
}

// readUntil reads from the start, again and again, checking each record's length and place.
func (f *filled) readUntil(ctx context.Context, st store, run *countdown) (total uint64, err error) {
	for total == 0 || !run.over.Load() {
		var offset uint64
		intact := true
		err := st.read(ctx, func(value []byte) bool {
			intact = len(value) == f.spec.Size && stampOf(value) == offset
			offset++
			return intact && !run.over.Load()
		})
		if err != nil {
			return 0, err
		}
		if !intact || offset == 0 || offset != f.records && !run.over.Load() {
			return 0, fmt.Errorf("reading went wrong after %d of %d records", offset, f.records)
		}
		total += offset
	}
	return total, nil
}

func (b *bench) opening(ctx context.Context, ours, theirs *filled) (rows []row, err error) {
	for _, after := range []string{"close", "kill"} {
		opener := func(f *filled) *side {
			return &side{spec: f.spec, run: func(ctx context.Context) (float64, error) {
				if after == "kill" {
					if err := f.killWhileWriting(ctx, b.duration/3); err != nil {
						return 0, err
					}
				}
				return f.timeOpening(ctx)
			}}
		}
		title := fmt.Sprintf("Open with %d MB stored, after a %s", b.storedMB, after)
		us, them := opener(ours), opener(theirs)
		if err := b.interleave(ctx, title, us, them); err != nil {
			return rows, err
		}
		rows = append(rows, row{
			title: title, peer: "JetStream", unit: "ms", size: ours.spec.Size,
			ours: us.figures, theirs: them.figures, floor: atMost(0.5), goal: atMost(0.1),
		})
	}
	return rows, nil
}

func (f *filled) killWhileWriting(ctx context.Context, length time.Duration) error {
	c, err := startChild(ctx, job{Task: taskWrite, Spec: f.spec, Length: length})
	if err != nil {
		return err
	}
	written, err := c.next()
	f.records += written.Records
	return errors.Join(err, c.kill())
}

func (f *filled) timeOpening(ctx context.Context) (float64, error) {
	opened, err := runChild(ctx, job{Task: taskOpen, Spec: f.spec})
	if err != nil {
		return 0, err
	}
	if opened.Records <= f.records {
		return 0, fmt.Errorf("%d records were acknowledged, but only %d were found", f.records, opened.Records-1)
	}
	f.records = opened.Records
	return opened.Figure, nil
}

// openAndProbe times an opening up to the first durable write and the first read.
func openAndProbe(ctx context.Context, j job, tell func(report) error) error {
	value, start := newTally(j.Spec.Size).generator().next(), time.Now()
	return j.Spec.with(ctx, func(st store) error {
		offset, err := st.(logStore).append(ctx, value)
		if err != nil {
			return err
		}
		var took float64
		err = st.read(ctx, func(first []byte) bool {
			if string(first) == string(value) {
				took = microsecondsSince(start) / 1000
			}
			return false
		})
		if err != nil || took == 0 {
			return errors.Join(err, errors.New("the first record did not come back"))
		}
		return tell(report{Figure: took, Records: offset + 1})
	})
}

// writeUntilKilled reports after j.Length, and is still writing when it dies.
func writeUntilKilled(ctx context.Context, j job, tell func(report) error) error {
	return j.Spec.with(ctx, func(st store) error {
		sent, write := newTally(j.Spec.Size), waitingSenders(64)
		if _, err := write(ctx, st, sent, j.Length); err != nil {
			return err
		}
		acknowledged := report{Records: sent.count.Load()}
		time.AfterFunc(j.Length/warmUpShare, func() { _ = tell(acknowledged) }) // it fails only without a parent
		_, err := write(ctx, st, sent, waitTimeout)
		return errors.Join(err, errors.New("the writer was not killed"))
	})
}
