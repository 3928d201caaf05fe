package log

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/exhaustive"
)

// contents is a log as a user sees it.
type contents struct {
	start  int64
	values []string
}

func (c contents) end() int64 { return c.start + int64(len(c.values)) }

func (c contents) equal(o contents) bool {
	return c.start == o.start && slices.Equal(c.values, o.values)
}

// workload drives two logs through every kind of change, and tracks what each may hold.
type workload struct {
	rng *rand.Rand
	// possible has one state for each log, or more after a change whose outcome is unknown.
	possible map[string][]contents
	serial   int
}

func newWorkload(seed uint64) *workload {
	return &workload{rng: rand.New(rand.NewPCG(seed, 1)), possible: map[string][]contents{"a": {{}}, "b": {{}}}}
}

// run stops at the first outcome that is unknown. A definite refusal must leave no trace, so it goes on after those.
func (w *workload) run(s *Store, steps int) {
	for range steps {
		name := []string{"a", "b"}[w.rng.IntN(2)]
		l, err := s.Log(context.Background(), name, smallSegments)
		if err != nil {
			continue
		}
		before := w.possible[name][0]
		after, err := w.step(l, before)
		if err == nil {
			w.possible[name] = after[len(after)-1:]
		} else if errors.Is(err, rillog.ErrOutcomeUnknown) {
			w.possible[name] = append(after, before)
			return
		}
	}
}

func (w *workload) step(l *Log, c contents) ([]contents, error) {
	ctx := context.Background()
	within := w.rng.IntN(len(c.values) + 1)
	switch w.rng.IntN(16) {
	case 0, 1:
		return []contents{{c.start, c.values[:within]}}, l.Truncate(ctx, c.start+int64(within))
	case 2, 3:
		return []contents{{c.start + int64(within), c.values[within:]}}, l.DeleteBefore(ctx, c.start+int64(within))
	case 4:
		start := w.rng.Int64N(c.end() + 5)
		return []contents{{start: start}}, l.Reset(ctx, start)
	case 5:
		return []contents{{}}, l.store.Remove(ctx, l.name)
	}
	var (
		entries []Entry
		after   []contents
	)
	for range 1 + w.rng.IntN(3) {
		w.serial++
		v := value(fmt.Sprint("v", w.serial), []int{10, 10, 200, 200, 1000}[w.rng.IntN(5)])
		c.values = append(slices.Clone(c.values), v)
		entries, after = append(entries, Entry{Value: []byte(v)}), append(after, c)
	}
	_, err := l.AppendEach(ctx, entries...)
	return after, err
}

// check opens the disk, compares each log with its possible contents, and from then on expects what it found.
func (w *workload) check(t *testing.T, disk *simdisk.Disk, when string) *Store {
	t.Helper()
	s, err := tryOpen(disk, small)
	require.NoError(t, err, when)
	for name, possible := range w.possible {
		l, err := s.Log(t.Context(), name, smallSegments)
		require.NoError(t, err, when)
		found := contents{start: l.Offsets().Start}
		found.values, err = tryRead(l, found.start)
		require.NoError(t, err, when)
		require.True(t, slices.ContainsFunc(possible, found.equal), "%s: log %s holds %.8q from %d, and may hold %.8q", when, name, found.values, found.start, possible)
		require.Equal(t, Offsets{found.start, found.end(), found.end()}, l.Offsets(), when)
		w.possible[name] = []contents{found}
	}
	return s
}

// atEachCall runs trial once for each I/O call that it makes, with fault in place of that call.
func atEachCall(seed uint64, fault func(*simdisk.Disk, simdisk.Op) error, trial func(disk *simdisk.Disk, when string)) {
	atCalls(exhaustive.Step[int64](7), seed, fault, trial)
}

func atCalls(step int64, seed uint64, fault func(*simdisk.Disk, simdisk.Op) error, trial func(disk *simdisk.Disk, when string)) {
	for at := int64(1); ; at += step {
		var calls atomic.Int64
		disk := simdisk.New(seed<<32 + uint64(at))
		disk.Intercept(func(op simdisk.Op) error {
			if calls.Add(1) == at {
				return fault(disk, op)
			}
			return nil
		})
		if trial(disk, fmt.Sprintf("seed %d, call %d", seed, at)); calls.Load() < at {
			return
		}
	}
}

// survivor holds the disk that a crash left.
type survivor struct{ disk atomic.Pointer[simdisk.Disk] }

func (v *survivor) after(crash func(*simdisk.Disk) *simdisk.Disk) func(*simdisk.Disk, simdisk.Op) error {
	return func(d *simdisk.Disk, _ simdisk.Op) error {
		v.disk.Store(crash(d))
		return nil
	}
}

func (v *survivor) take(d *simdisk.Disk) *simdisk.Disk {
	if left := v.disk.Swap(nil); left != nil {
		return left
	}
	return d.Kill()
}

func TestAcknowledgedChangesSurviveAFaultAtEveryCall(t *testing.T) {
	failWith := func(err error) func(*survivor) func(*simdisk.Disk, simdisk.Op) error {
		return func(*survivor) func(*simdisk.Disk, simdisk.Op) error {
			return func(*simdisk.Disk, simdisk.Op) error { return err }
		}
	}
	faults := []struct {
		name  string
		fault func(*survivor) func(*simdisk.Disk, simdisk.Op) error
	}{
		{"power loss", func(v *survivor) func(*simdisk.Disk, simdisk.Op) error { return v.after((*simdisk.Disk).PowerOff) }},
		{"kill", func(v *survivor) func(*simdisk.Disk, simdisk.Op) error { return v.after((*simdisk.Disk).Kill) }},
		{"I/O error", failWith(syscall.EIO)},
		{"no space", failWith(syscall.ENOSPC)},
	}
	for i, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*crashSeeds) {
				seed, v := seed*uint64(len(faults))+uint64(i), new(survivor)
				atEachCall(seed, f.fault(v), func(disk *simdisk.Disk, when string) {
					w := newWorkload(seed)
					if s, err := tryOpen(disk, small); err == nil {
						w.run(s, 30)
						abandon(s)
					}
					// What the next process finds and builds on must outlast a power cut too.
					disk = v.take(disk)
					s := w.check(t, disk, when)
					w.run(s, 3)
					disk = disk.PowerOff()
					abandon(s)
					abandon(w.check(t, disk, when+", then power loss"))
				})
			}
		})
	}
}

func TestRecoverySurvivesPowerLossAtEveryCall(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4 * *crashSeeds) {
		w, crashed := newWorkload(seed), simdisk.New(seed)
		s := openStore(t, crashed, small)
		w.run(s, 25)
		crashed = crashed.PowerOff()
		for at := int64(1); ; at++ {
			var (
				calls atomic.Int64
				v     survivor
			)
			disk := crashed.Kill()
			disk.Intercept(func(op simdisk.Op) error {
				if calls.Add(1) == at {
					return v.after((*simdisk.Disk).PowerOff)(disk, op)
				}
				return nil
			})
			if s, err := tryOpen(disk, small); err == nil {
				for name := range w.possible {
					_, _ = s.Log(t.Context(), name, smallSegments)
				}
				abandon(s)
			}
			abandon(w.check(t, v.take(disk), fmt.Sprintf("seed %d, call %d", seed, at)))
			if calls.Load() < at {
				break
			}
		}
	}
}

func TestConcurrentAppendsSurvivePowerLoss(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60 * *crashSeeds) {
		disk := simdisk.New(seed)
		ctx := t.Context()
		s, err := open(ctx, "/data", StoreConfig{MaxOpenFiles: 2, FS: disk}, small)
		require.NoError(t, err)
		var (
			calls atomic.Int64
			v     survivor
			acked sync.Map
			wg    sync.WaitGroup
		)
		type record struct {
			log    string
			offset int64
		}
		disk.Intercept(func(op simdisk.Op) error {
			if calls.Add(1) == int64(30+seed%60*9) {
				return v.after((*simdisk.Disk).PowerOff)(disk, op)
			}
			return nil
		})
		for writer := range 6 {
			wg.Go(func() {
				name := fmt.Sprint("log", writer%3)
				l, err := s.Log(ctx, name, smallSegments)
				for i := 0; err == nil && i < 1000; i++ {
					v := value(fmt.Sprint(writer, "-", i), []int{20, 300, 1000}[(i+writer)%3])
					var offset int64
					if offset, err = l.Append(ctx, Entry{Value: []byte(v)}); err == nil {
						acked.Store(record{name, offset}, v)
					}
				}
			})
		}
		wg.Wait()
		abandon(s)
		s = openStore(t, v.take(disk), small)
		for key, want := range acked.Range {
			r, _ := key.(record)
			e, err := openLog(t, s, r.log, smallSegments).Entry(ctx, r.offset)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, want, string(e.Value), "seed %d", seed)
		}
		abandon(s)
	}
}
