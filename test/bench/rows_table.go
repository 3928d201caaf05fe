package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	tableWriters  = 64
	historyEvents = 10
)

// filledTable is a keyed store, beside what it must hold.
type filledTable struct {
	keyedStore
	spec spec
	// versions and stamps are those of each key's last value.
	versions, stamps []uint64
}

// withTable fills a new store, and opens it again for f, so that JetStream syncs and neither has its writes in memory.
func (b *bench) withTable(ctx context.Context, s spec, keys, records uint64, f func(*filledTable) error) error {
	if b.skips(s) {
		return f(&filledTable{spec: s})
	}
	return b.inNewDir(s, func(s spec) error {
		t := &filledTable{spec: s, stamps: make([]uint64, keys)}
		for i := records - keys; i < records; i++ {
			t.stamps[i%keys] = i
		}
		s.Filling = true
		err := t.opened(ctx, s, func() (err error) {
			t.versions, err = t.fill(ctx, keys, records)
			return err
		})
		if err != nil {
			return fmt.Errorf("fill %v: %w", s, err)
		}
		return t.opened(ctx, t.spec, func() error { return f(t) })
	})
}

func (t *filledTable) opened(ctx context.Context, s spec, f func() error) (err error) {
	if t.keyedStore, err = s.openKeyed(ctx); err != nil {
		return err
	}
	return errors.Join(f(), t.close(context.WithoutCancel(ctx)))
}

// keyedLoad runs on a filled table for some time, and returns its figure.
type keyedLoad func(t *filledTable, ctx context.Context, length time.Duration) (float64, error)

func (b *bench) onTable(t *filledTable, l keyedLoad) *side {
	return &side{spec: t.spec, run: func(ctx context.Context) (float64, error) {
		if _, err := l(t, ctx, b.duration/warmUpShare); err != nil {
			return 0, err
		}
		return l(t, ctx, b.duration)
	}}
}

// check reads a key. It overwrites scratch, which is a value.
func (t *filledTable) check(ctx context.Context, key uint64, scratch []byte) error {
	value, version, err := t.get(ctx, keyName(key))
	if err != nil || version != t.versions[key] || !bytes.Equal(value, stamped(scratch, t.stamps[key])) {
		return errors.Join(fmt.Errorf("version %d of %s did not come back", t.versions[key], keyName(key)), err)
	}
	return nil
}

func (t *filledTable) getRate(ctx context.Context, length time.Duration) (rate float64, err error) {
	scratch, run := newTally(t.spec.Size).pattern, startCountdown(length)
	var reads uint64
	for ; err == nil && (reads == 0 || !run.over.Load()); reads++ {
		err = t.check(ctx, rand.Uint64N(uint64(len(t.versions))), scratch)
	}
	return run.rate(reads), err
}

// appendRate gives each writer its own share of the keys, so that none conflicts.
func (t *filledTable) appendRate(ctx context.Context, length time.Duration) (float64, error) {
	var writes atomic.Uint64
	var writers errgroup.Group
	last, run := make([]uint64, tableWriters), startCountdown(length)
	for w := range last {
		writers.Go(func() (err error) {
			value := newTally(t.spec.Size).pattern
			for first := true; err == nil && (first || !run.over.Load()); first = false {
				key := uint64(rand.IntN(len(t.versions)/tableWriters)*tableWriters + w)
				last[w], t.stamps[key] = key, rand.Uint64()
				t.versions[key], err = t.update(ctx, keyName(key), t.versions[key], stamped(value, t.stamps[key]))
				writes.Add(1)
			}
			return err
		})
	}
	err := writers.Wait()
	rate, scratch := run.rate(writes.Load()), newTally(t.spec.Size).pattern
	for i := 0; i < len(last) && err == nil; i++ {
		err = t.check(ctx, last[i], scratch)
	}
	return rate, err
}

// historyTime is the median time to read all the events of a key.
func (t *filledTable) historyTime(ctx context.Context, length time.Duration) (float64, error) {
	keys, scratch := uint64(len(t.versions)), newTally(t.spec.Size).pattern
	var times []float64
	for run := startCountdown(length); len(times) == 0 || !run.over.Load(); {
		key, start := rand.Uint64N(keys), time.Now()
		stamp := key
		for e, err := range t.keyedStore.(*rillogTable).History(ctx, keyName(key)) {
			if err != nil || !bytes.Equal(e.Value, stamped(scratch, stamp)) {
				return 0, errors.Join(fmt.Errorf("event %d of %s did not come back", stamp/keys, keyName(key)), err)
			}
			stamp += keys
		}
		if times = append(times, microsecondsSince(start)); stamp/keys != historyEvents {
			return 0, fmt.Errorf("%s has %d events", keyName(key), stamp/keys)
		}
	}
	return median(times), nil
}

// eachTableSpec gathers the rows of f for each partition count, at the smallest value size.
func (b *bench) eachTableSpec(f func(spec) ([]row, error)) (rows []row, _ error) {
	for _, partitions := range b.partitionsOr(1) {
		more, err := f(specOf(kindRillog, slices.Min(b.sizes), partitions))
		if rows = append(rows, more...); err != nil {
			return rows, err
		}
	}
	return rows, nil
}

// compareTables has a row for each load that is asked for.
func (b *bench) compareTables(ctx context.Context, ours, theirs *filledTable, loads ...tableRow) (rows []row, _ error) {
	for _, l := range loads {
		if !b.wants(l.name) {
			continue
		}
		r, we, they := l.row, b.onTable(ours, l.load), b.onTable(theirs, l.load)
		r.title += ", " + plural(ours.spec.Partitions, "partition")
		if err := b.interleave(ctx, r.title, we, they); err != nil {
			return rows, err
		}
		r.size, r.ours, r.theirs = ours.spec.Size, we.figures, they.figures
		rows = append(rows, r)
	}
	return rows, nil
}

type tableRow struct {
	name string
	load keyedLoad
	row  row
}

func (b *bench) tables(ctx context.Context) ([]row, error) {
	get := tableRow{"table-get", (*filledTable).getRate,
		row{title: fmt.Sprintf("Table: Get among %d keys", b.keys), peer: "JetStream KV Get", unit: unitRate, goal: atLeast(2, 2)}}
	update := tableRow{"table-append", (*filledTable).appendRate,
		row{title: fmt.Sprintf("Table: conditional Append from %d goroutines", tableWriters), peer: "JetStream KV Update with sync", unit: unitRate, goal: atLeast(20, 20)}}
	return b.eachTableSpec(func(s spec) (rows []row, err error) {
		err = b.withTable(ctx, s, b.keys, b.keys, func(ours *filledTable) error {
			return b.withTable(ctx, specOf(kindJetStream, s.Size, 1), b.keys, b.keys, func(theirs *filledTable) (err error) {
				rows, err = b.compareTables(ctx, ours, theirs, get, update)
				return err
			})
		})
		return rows, err
	})
}

func (b *bench) tableHistory(ctx context.Context) ([]row, error) {
	many, few := b.keys, b.keys/100
	history := tableRow{"table-history", (*filledTable).historyTime, row{
		title: fmt.Sprintf("Table: History of %d events among %d", historyEvents, historyEvents*many),
		peer:  fmt.Sprintf("the same among %d", historyEvents*few), unit: unitLatency, goal: atMost(2),
	}}
	return b.eachTableSpec(func(s spec) (rows []row, err error) {
		err = b.withTable(ctx, s, many, historyEvents*many, func(large *filledTable) error {
			return b.withTable(ctx, s, few, historyEvents*few, func(small *filledTable) (err error) {
				rows, err = b.compareTables(ctx, large, small, history)
				return err
			})
		})
		return rows, err
	})
}

// tableHeap runs once, and measures the broker that took the writes.
func (b *bench) tableHeap(ctx context.Context) ([]row, error) {
	keys := 10 * b.keys
	return b.eachTableSpec(func(s spec) (rows []row, err error) {
		err = b.inNewDir(s, func(s spec) error {
			t, before := new(filledTable), liveBytes()
			return t.opened(ctx, s, func() error {
				if _, err := t.fill(ctx, keys, keys); err != nil {
					return err
				}
				for key := uint64(0); key < keys; key += keys/1000 + 1 { // a read completes its partition's index
					if value, _, err := t.get(ctx, keyName(key)); err != nil || stampOf(value) != key {
						return errors.Join(fmt.Errorf("%s did not come back", keyName(key)), err)
					}
				}
				rows = []row{{
					title: fmt.Sprintf("Table: heap for %d keys, %s", keys, plural(s.Partitions, "partition")), unit: "MiB", size: s.Size,
					ours: []float64{(liveBytes() - before) / (1 << 20)}, goal: atMost(128),
				}}
				return nil
			})
		})
		return rows, err
	})
}
