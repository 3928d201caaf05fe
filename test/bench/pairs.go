package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"syscall"
)

// side is one contestant under one load.
type side struct {
	spec spec
	run  func(context.Context) (float64, error)
	// figures gains one with each run.
	figures []float64
}

// interleave runs each side once per pair, in an order that reverses each time,
// so that a machine that drifts favours nobody.
func (b *bench) interleave(ctx context.Context, title string, sides ...*side) error {
	sides = slices.DeleteFunc(slices.Clone(sides), func(s *side) bool { return b.skips(s.spec) })
	for pair := range b.pairs {
		for _, s := range sides {
			// No run pays for the garbage or the dirty pages of the one before.
			debug.FreeOSMemory()
			syscall.Sync()
			var figure float64
			var err error
			tagged(ctx, s.spec.Kind, func(ctx context.Context) { figure, err = s.run(ctx) })
			if err != nil {
				return fmt.Errorf("%v: %w", s.spec, err)
			}
			s.figures = append(s.figures, figure)
			_, _ = fmt.Fprintf(b.progress, "%s %d/%d: %v: %s\n", title, pair+1, b.pairs, s.spec, show(figure, ""))
		}
		slices.Reverse(sides)
	}
	return nil
}

func (b *bench) skips(s spec) bool {
	return b.alone && s.Kind != kindRillog && s.Kind != kindSharedClient && s.Kind != kindBareLog
}

// tagged marks the CPU samples of f, and of the goroutines it starts.
func tagged(ctx context.Context, side string, f func(context.Context)) {
	pprof.Do(ctx, pprof.Labels("side", side), f)
}

// load drives a store, notes what was acknowledged, and returns its figure.
type load func(context.Context, store, *tally) (float64, error)

// fresh is a side that puts a load on a new store each time, then reads it back.
func (b *bench) fresh(s spec, l load) *side {
	return &side{spec: s, run: func(ctx context.Context) (figure float64, err error) {
		err = b.inNewDir(s, func(s spec) error {
			return s.with(ctx, func(st store) error {
				sent := s.tally()
				if figure, err = l(ctx, st, sent); err == nil {
					tagged(ctx, "check", func(ctx context.Context) { err = sent.check(ctx, st) })
				}
				return err
			})
		})
		return figure, err
	}}
}

// inNewDir gives s a directory for as long as f runs.
func (b *bench) inNewDir(s spec, f func(spec) error) (err error) {
	if s.Dir, err = os.MkdirTemp(b.dir, s.Kind); err != nil {
		return err
	}
	s.Profiles = b.profiles
	return errors.Join(f(s), os.RemoveAll(s.Dir))
}
