package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

const (
	// widestRequest keeps the partitions of a fetch within the size that a broker takes by default.
	widestRequest = 16_000
	// turnWait is the longest that a fetch parks while other partitions await their turn.
	turnWait = 500 * time.Millisecond
)

// source fetches from one broker, one request at a time.
type source struct {
	f *Fetcher
	// These belong to the source's goroutine.
	exchange
	asks []ask

	// Guarded by Fetcher.mu.
	cancel   context.CancelFunc // ends the request in flight
	abandon  context.CancelFunc // ends the fetch in flight, if that may park
	minBytes int32              // of that fetch
	// served is the last partition to get records. A broker fills its reply in
	// the order of the request, so the next one begins after it.
	served rillog.TopicPartition
	// leftOut counts the partitions that the planned fetch has no room for, and
	// dry those that fetches have asked for since the last record came.
	leftOut, dry int
}

// ask is one partition's part of a request, and then its outcome.
type ask struct {
	cursor      *cursor
	key         rillog.TopicPartition
	topicID     rillog.TopicID
	leaderEpoch int32
	at          int64 // an offset to fetch from or to confirm, or a timestamp to look up
	epoch       int32 // the one to confirm, and then the one in the answer

	data    []byte
	aborted []abortedTxn
	next    int64 // the offset after data, or the one looked up
	err     error
}

// errand is the kind of a source's request.
type errand int8

const (
	lookingUp errand = iota
	confirming
	fetching
)

// needs is what must be asked next for the cursor.
func (c *cursor) needs() errand {
	switch {
	case !c.resolved || c.resetting:
		return lookingUp
	case c.unconfirmed():
		return confirming
	}
	return fetching
}

func (c *cursor) ask(at int64) ask {
	return ask{cursor: c, key: c.key, topicID: c.topicID, leaderEpoch: c.leaderEpoch, at: at}
}

func compareAsks(a, b ask) int { return kafka.ComparePartitions(a.key, b.key) }

func (f *Fetcher) sourceFor(broker int32) *source {
	if f.sources[broker] == nil && f.life.Err() == nil {
		s := &source{f: f, exchange: newExchange(f.life, f.client.Dedicated(f.cfg.MaxWait), client.Broker(broker))}
		f.sources[broker] = s
		f.background.Go(s.run)
	}
	return f.sources[broker]
}

func (f *Fetcher) fetchable(c *cursor) bool {
	return c.needs() == fetching && c.err == nil && f.wanted(c, c.fetchAt)
}

func (f *Fetcher) minBytes() int32 {
	if f.ends != nil {
		return 1
	}
	return f.cfg.MinBytes
}

// reconsider wakes the sources, and ends each parked fetch that lacks something now wanted.
func (f *Fetcher) reconsider() {
	for _, c := range f.cursors {
		s := c.source
		if s == nil || s.abandon == nil {
			continue
		}
		if c.needs() != fetching && c.err == nil || f.fetchable(c) && (c.asked != c.fetchAt || f.minBytes() < s.minBytes) {
			s.abandon()
		}
	}
	f.cond.Broadcast()
}

func (s *source) run() {
	f := s.f
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.life.Err() == nil {
		switch {
		case s.plan(lookingUp):
			s.perform(lookingUp, func() error { return f.lookUp(s.ctx, s.client, s.broker, s.asks) })
		case s.plan(confirming):
			s.perform(confirming, func() error { return findEpochEnds(s.ctx, s.client, s.broker, s.asks) })
		case s.planFetch():
			s.fetchPlanned()
		default:
			f.cond.Wait()
		}
	}
}

func (s *source) plan(e errand) bool {
	for _, c := range s.f.cursors {
		if c.source != s || c.needs() != e || c.err != nil {
			continue
		}
		a := c.ask(c.start.Value)
		if e == confirming {
			a.at, a.epoch = c.fetchAt, c.history.last()
		}
		s.asks = append(s.asks, a)
	}
	return len(s.asks) > 0
}

// perform lets go of the lock while it waits for the broker.
func (s *source) perform(e errand, request func() error) {
	s.cancel = s.prepare()
	s.f.mu.Unlock()
	err := request()
	s.f.mu.Lock()
	s.cancel, s.abandon = nil, nil
	s.landAll(err, e)
}

func (s *source) planFetch() bool {
	if s.f.buffered >= int(s.f.cfg.MaxBytes) {
		return false
	}
	for _, c := range s.f.cursors {
		if c.source == s && s.f.fetchable(c) {
			s.asks = append(s.asks, c.ask(c.fetchAt))
		}
	}
	slices.SortFunc(s.asks, compareAsks)
	if i := slices.IndexFunc(s.asks, func(a ask) bool { return kafka.ComparePartitions(a.key, s.served) > 0 }); i > 0 {
		slices.Reverse(s.asks[:i]) // three reversals rotate in place
		slices.Reverse(s.asks[i:])
		slices.Reverse(s.asks)
	}
	if s.leftOut = max(len(s.asks)-widestRequest, 0); s.leftOut > 0 {
		s.asks = slices.Delete(s.asks, widestRequest, len(s.asks))
		s.served = s.asks[widestRequest-1].key // unless one gets records
	}
	return len(s.asks) > 0
}

func (s *source) fetchPlanned() {
	f := s.f
	cfg := f.cfg
	cfg.MinBytes = f.minBytes()
	for _, a := range s.asks {
		a.cursor.asked = a.at
		if !a.cursor.verified { // a catch-up waits for this answer, records or not
			cfg.MaxWait = 0
		}
	}
	if s.leftOut > 0 {
		// Only a whole round without records shows that there is time to wait.
		if cfg.MaxWait = min(cfg.MaxWait, turnWait); s.dry < len(s.asks)+s.leftOut {
			cfg.MaxWait, s.dry = 0, s.dry+len(s.asks)
		}
	} else if cfg.MaxWait > 0 {
		s.abandon, s.minBytes = s.prepare(), cfg.MinBytes
	}
	s.perform(fetching, func() error { return s.fetch(&cfg, s.asks) })
}

func (s *source) landAll(err error, e errand) {
	for i := range s.asks {
		a := &s.asks[i]
		if a.cursor.source != s {
			continue
		}
		a.cursor.asked = unset
		if abandoned := errors.Is(err, context.Canceled) && !errcode.Retriable(err); !abandoned {
			a.err = cmp.Or(err, a.err)
			s.land(a, e)
		}
	}
	clear(s.asks)
	s.asks = s.asks[:0]
	s.f.cond.Broadcast()
}

// found takes the offset that a cursor's start stands for.
func (f *Fetcher) found(a *ask) {
	c := a.cursor
	if c.setbacks = 0; c.resetting {
		// One leader's refusal binds no other: a follower may still have the records that its leader had deleted.
		if c.resetting = false; a.leaderEpoch != c.failedIn {
			f.cfg.Logger.Info("consumer tries its position on a new leader before it resets", "partition", c.key)
			return
		}
		f.open(c.key, c.start)
		c = f.cursors[c.key]
	}
	c.confirmedIn = a.leaderEpoch
	if c.resolve(a.next); a.at == Latest {
		c.history.add(a.epoch, a.next-1)
	}
}

// land records an outcome, unless the cursor has moved since it was asked for.
func (s *source) land(a *ask, e errand) {
	f, c := s.f, a.cursor
	switch {
	case c.dropped || c.err != nil || c.leaderEpoch != a.leaderEpoch || c.needs() != e || e != lookingUp && c.fetchAt != a.at:
	case errcode.Retriable(a.err) || a.err != nil && c.aheadOfLeader():
		f.cfg.Logger.Info("consumer will retry a partition", "partition", c.key, "error", a.err)
		f.setBack(c)
	case a.err != nil:
		c.err, c.failedIn = about(c.key, a.err), a.leaderEpoch
		if e != lookingUp && !errors.Is(a.err, rillog.ErrClosed) {
			c.err = about(c.key, fmt.Errorf("read from offset %d: %w", a.at, a.err))
		}
		f.enqueue(chunk{cursor: c, err: c.err})
	case e == lookingUp:
		f.found(a)
	case e == confirming:
		if a.err = c.confirm(a.epoch, a.next); a.err != nil {
			s.land(a, e)
		}
	default:
		c.setbacks, c.verified = 0, true
		if len(a.data) > 0 {
			c.fetchAt, s.served, s.dry = a.next, c.key, 0
			c.history.read(a.data)
			f.enqueue(chunk{cursor: c, data: a.data, next: a.next, aborted: a.aborted})
		}
	}
}
