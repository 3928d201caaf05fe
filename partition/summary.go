package partition

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
)

// The log's summary holds the producers' state, as varints: a version; the bound
// on forgotten ids; the unstable and the aborted transactions, each list after its
// length; and for each producer seven fields, then five for each of its batches.
// An aborted transaction's offsets count from its marker, and that from the one before.
const (
	summaryVersion = 2
	// unlistedVersion has the range of unlisted aborts after the bound on forgotten ids. It is written only if there is
	// one, so never for a follower. A broker that does not know this version replays the log instead.
	unlistedVersion = 3
)

func (p *Replica) summarize() ([]byte, int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.producersErr != nil {
		return nil, math.MaxInt64 // which the log does not store
	}
	return p.producers.encode(), p.producers.end
}

func (p *Replica) summarizeBefore(start int64) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.producers.end < start {
		return nil
	}
	earlier := p.producers.before(start)
	return earlier.encode()
}

func (ps *producers) encode() (buf []byte) {
	put := func(values ...int64) {
		for _, v := range values {
			buf = binary.AppendVarint(buf, v)
		}
	}
	if ps.unlisted == (offsetRange{}) {
		put(summaryVersion, ps.forgottenBelow)
	} else {
		put(unlistedVersion, ps.forgottenBelow, ps.unlisted.from, ps.unlisted.to)
	}
	put(int64(len(ps.unstable)))
	for _, s := range ps.unstable {
		put(s.producer, s.first, s.marker)
	}
	put(int64(len(ps.aborted)))
	var previous int64
	for _, a := range ps.aborted {
		put(a.marker-previous, a.producer, a.marker-a.first, a.marker-a.decided)
		previous = a.marker
	}
	for id, p := range ps.byID {
		put(id, int64(p.epoch), p.lastSeen, p.openedAt, p.marker, int64(p.coordinatorEpoch), int64(len(p.recent)))
		for _, s := range p.recent {
			put(int64(s.firstSequence), int64(s.lastSequence), s.first, s.next, s.appendTime)
		}
	}
	return buf
}

func decodeProducers(summary []byte, end int64) (producers, bool) {
	r, ok := bytes.NewReader(summary), true
	get := func() int64 {
		v, err := binary.ReadVarint(r)
		ok = ok && err == nil
		return v
	}
	version := get()
	ok = version == summaryVersion || version == unlistedVersion
	ps := producers{end: end, forgottenBelow: get()}
	if version == unlistedVersion {
		ps.unlisted = offsetRange{get(), get()}
	}
	for n := get(); ok && n > 0; n-- {
		ps.unstable = append(ps.unstable, span{get(), get(), get()})
	}
	for n, marker := get(), int64(0); ok && n > 0; n-- {
		marker += get()
		ps.list(abort{span{get(), marker - get(), marker}, marker - get()})
	}
	for ok && r.Len() > 0 {
		p := ps.add(get())
		p.epoch, p.lastSeen = int16(get()), get()
		p.openedAt, p.marker, p.coordinatorEpoch = get(), get(), int32(get())
		count := get()
		if count < 0 || count > rememberedBatches {
			return producers{}, false
		}
		for range count {
			p.recent = append(p.recent, storedBatch{int32(get()), int32(get()), get(), get(), get()})
		}
	}
	if !ok {
		return producers{}, false
	}
	return ps, true
}

var errReplayCancelled = fmt.Errorf("%w: the replay was cancelled", rillog.ErrStorage)

// loadProducers starts from the summary, or without one from the log's start,
// and replays the rest. It needs the append lock.
func (p *Replica) loadProducers(ctx context.Context) error {
	for {
		offsets := p.log.Offsets()
		ps, err := p.replay(ctx, offsets)
		if errors.Is(err, rillog.ErrOffsetOutOfRange) && p.log.Offsets().Start > offsets.Start {
			continue // retention has overtaken the replay
		}
		if err != nil && ctx.Err() != nil && !errors.Is(err, rillog.ErrCorrupt) {
			err = fmt.Errorf("%w: %w", errReplayCancelled, err)
		}
		if err != nil {
			err = fmt.Errorf("%v cannot tell retries from new records: %w", p.name, err)
		}
		p.mu.Lock()
		ps.dropCommitted(p.watermark)
		p.producers, p.producersErr = ps, err
		p.outcomes = &outcomeCache{limit: maxCachedOutcomes}
		p.mu.Unlock()
		return err
	}
}

func (p *Replica) replay(ctx context.Context, offsets log.Offsets) (ps producers, err error) {
	now := p.host.now().UnixMilli()
	ps, _ = decodeProducers(p.log.Summary())
	if ps.end < offsets.Start {
		p.mu.Lock()
		if p.producers.end >= offsets.Start {
			ps = p.producers // the log was cut, and no summary is left of what was deleted
		}
		ps = ps.before(offsets.Start)
		p.mu.Unlock()
	}
	for err == nil && ps.end < offsets.End {
		var batches []byte
		batches, err = p.log.Read(ctx, log.Range{From: ps.end, To: offsets.End, MaxBytes: 1 << 20})
		for b := range batch.All(batches) {
			ps.record(b, now)
		}
	}
	ps.expire(now) // a summary is renewed only when the log grows, not when a producer expires
	return ps, err
}

// retryProducers repeats a replay that failed for another cause than damage, since that may have passed.
func (p *Replica) retryProducers(ctx context.Context) error {
	if producersErr := p.ProducerStateErr(); producersErr == nil || errors.Is(producersErr, rillog.ErrCorrupt) {
		return nil
	}
	if err := p.appending.Lock(ctx); err != nil {
		return err
	}
	defer p.appending.Unlock()
	if p.ProducerStateErr() == nil { // another has done it meanwhile
		return nil
	}
	defer p.advanceAndNotify()
	return p.checkDamage(p.loadProducers(ctx))
}

// before is what is still known of the producers at the log's start. It has no transaction
// open, since a marker may have been deleted. One that goes on opens again at its next batch.
func (ps *producers) before(offset int64) producers {
	earlier := producers{end: offset, forgottenBelow: ps.forgottenBelow}
	for id, p := range ps.byID {
		recent := slices.DeleteFunc(slices.Clone(p.recent), func(s storedBatch) bool { return s.next > offset })
		if len(recent) == 0 && len(p.recent) > 0 && p.recent[0].firstSequence > 0 && offset > 0 {
			// The batches in flight have pushed out the earlier ones. No retry matches this one, but the next sequence follows it.
			recent = []storedBatch{{-1, p.recent[0].firstSequence - 1, offset - 1, offset, -1}}
		}
		marked := p.marker >= 0 && p.marker < offset
		if len(recent) == 0 && (!marked || len(p.recent) > 0) {
			continue
		}
		kept := earlier.add(id)
		if kept.epoch, kept.lastSeen, kept.recent = p.epoch, p.lastSeen, recent; marked {
			kept.marker, kept.coordinatorEpoch = p.marker, p.coordinatorEpoch
		}
	}
	return earlier
}
