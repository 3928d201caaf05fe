package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

// A value is a stamp, unique in its store, and then bytes that do not compress.
const stampBytes = 8

func stampOf(value []byte) uint64 { return binary.BigEndian.Uint64(value) }

// tally sums up what a store has acknowledged.
type tally struct {
	pattern []byte
	// events makes the values JSON, in place of the pattern.
	events     *eventShape
	generators atomic.Uint64
	count      atomic.Uint64
	sum        atomic.Uint64
}

func newTally(size int) *tally {
	l := &tally{pattern: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(l.pattern) // never fails
	return l
}

func (s spec) tally() *tally {
	l := newTally(s.Size)
	l.events = s.Events
	return l
}

// generator makes the values of one goroutine, which shares nothing until it commits.
type generator struct {
	tally             *tally
	value             []byte
	first, count, sum uint64
}

// generator numbers its stamps from a start of its own. The first one's is 0.
func (l *tally) generator() *generator {
	// The odd step also starts each generator on another partition.
	return &generator{tally: l, value: bytes.Clone(l.pattern), first: (l.generators.Add(1) - 1) * (1<<generatorShift + 1)}
}

const generatorShift = 40

// generatorOf numbers the generator that made a stamp.
func generatorOf(stamp uint64) uint64 { return stamp >> generatorShift }

// next returns a value that lasts until the next call.
func (p *generator) next() []byte {
	stamp := p.first + p.count
	if p.tally.events != nil {
		p.value = appendEvent(p.value[:0], stamp)
	} else {
		binary.BigEndian.PutUint64(p.value, stamp)
	}
	p.count++
	p.sum += scramble(stamp)
	return p.value
}

// upTo returns a source that ends after n values.
func (p *generator) upTo(n uint64) source {
	return func() []byte {
		if p.count == n {
			return nil
		}
		return p.next()
	}
}

// commit enters the generator's values in the tally, once.
func (p *generator) commit() {
	p.tally.count.Add(p.count)
	p.tally.sum.Add(p.sum)
}

// scramble keeps a lost stamp and a doubled one from cancelling out.
func scramble(stamp uint64) uint64 {
	stamp *= 0x9e3779b97f4a7c15
	return stamp ^ stamp>>29
}

// check reads the whole store, and wants each value once, byte for byte.
func (l *tally) check(ctx context.Context, st store) error {
	var count, sum, damaged uint64
	var event []byte
	err := st.read(ctx, func(value []byte) bool {
		count++
		if l.events != nil {
			event = appendEvent(event[:0], eventStamp(value))
		}
		switch {
		case l.events != nil && bytes.Equal(value, event):
			sum += scramble(eventStamp(value))
		case l.events == nil && len(value) == len(l.pattern) && bytes.Equal(value[stampBytes:], l.pattern[stampBytes:]):
			sum += scramble(stampOf(value))
		default:
			damaged++
		}
		return true
	})
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	copies := uint64(1)
	if l.events != nil && l.events.Twice {
		copies = 2
	}
	if count != copies*l.count.Load() || sum != copies*l.sum.Load() || damaged > 0 {
		return fmt.Errorf("the %d records read back, %d of them damaged, are not the %d sent", count, damaged, copies*l.count.Load())
	}
	return nil
}
