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
	// maxFetchPartitions keeps the partitions of a fetch within the size that a broker takes by default.
	maxFetchPartitions = 16_000
	// maxWaitWhenRotating is the longest that a fetch waits in the broker while other partitions did not fit into it.
	maxWaitWhenRotating = 500 * time.Millisecond
)

// source fetches from one broker, one request at a time.
type source struct {
	f *Fetcher
	// These belong to the source's goroutine.
	exchange
	queries []partitionQuery
	// rerouted says that a result has sent a cursor elsewhere.
	rerouted bool

	// Guarded by Fetcher.mu.
	cancel   context.CancelFunc // ends the request in flight
	abandon  context.CancelFunc // ends the fetch in flight, if that may wait in the broker
	minBytes int32              // of that fetch
	// lastServed is the last partition to get records. A broker fills its reply in
	// the order of the request, so the next one begins after it.
	lastServed rillog.TopicPartition
	// leftOut counts the partitions that the planned fetch has no room for, and emptyCount
	// those that fetches have asked for since the last record came.
	leftOut, emptyCount int
}

// partitionQuery is one partition's part of a request, and then its outcome.
type partitionQuery struct {
	cursor      *cursor
	key         rillog.TopicPartition
	topicID     rillog.TopicID
	leaderEpoch int32
	at          int64 // an offset to fetch from or to validate, or a timestamp to look up
	epoch       int32 // the one to validate, and then the one in the answer

	data    []byte
	aborted []abortedTxn
	next    int64 // the offset after data, or the one looked up
	err     error
	// referral is the leader that an error names, or without one the follower to read.
	referral *referral
}

// requestKind is the kind of a source's request.
type requestKind int8

const (
	lookingUp requestKind = iota
	validating
	fetching
)

// needs is what must be asked next for the cursor.
func (c *cursor) needs() requestKind {
	switch {
	case !c.resolved || c.resetting:
		return lookingUp
	case c.needsValidation():
		return validating
	}
	return fetching
}

func (c *cursor) query(at int64) partitionQuery {
	return partitionQuery{cursor: c, key: c.key, topicID: c.topicID, leaderEpoch: c.leaderEpoch, at: at}
}

func compareQueries(q, b partitionQuery) int { return kafka.ComparePartitions(q.key, b.key) }

func (f *Fetcher) sourceFor(broker int32) *source {
	if f.sources[broker] == nil && f.lifetime.Err() == nil {
		s := &source{f: f, exchange: newExchange(f.lifetime, f.client.Dedicated(f.cfg.MaxWait), client.Broker(broker))}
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

// replanFetches wakes the sources, and cancels each waiting fetch that lacks something that has become wanted.
func (f *Fetcher) replanFetches() {
	for _, c := range f.cursors {
		s := c.source
		if s == nil {
			continue
		}
		was, asked := s.asked[c.key]
		fetchable := f.fetchable(c)
		lacking := c.needs() != fetching && c.err == nil || fetchable && was != c.fetchPosition()
		if lacking || asked && !fetchable {
			s.markChanged(c.key)
		}
		if s.abandon != nil && (lacking || fetchable && f.minBytes() < s.minBytes) {
			s.abandon()
		}
	}
	f.cond.Broadcast()
}

func (s *source) run() {
	f := s.f
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.lifetime.Err() == nil {
		switch {
		case s.plan(lookingUp):
			s.perform(lookingUp, func() error { return f.lookUp(s.ctx, s.client, s.broker, s.queries) })
		case s.plan(validating):
			s.perform(validating, func() error { return findEpochEnds(s.ctx, s.client, s.broker, s.queries) })
		case s.planFetch():
			s.fetchPlanned()
		default:
			f.cond.Wait()
		}
	}
}

func (s *source) plan(kind requestKind) bool {
	for key := range s.changed {
		c := s.f.cursors[key]
		if c == nil || c.source != s || c.needs() != kind || c.err != nil {
			continue
		}
		q := c.query(c.start.Value)
		if kind == validating {
			q.at, q.epoch = c.fetchAt, c.history.last()
		}
		s.queries = append(s.queries, q)
	}
	return len(s.queries) > 0
}

// perform lets go of the lock while it waits for the broker.
func (s *source) perform(kind requestKind, request func() error) {
	s.cancel = s.prepare()
	s.f.mu.Unlock()
	err := request()
	s.f.mu.Lock()
	s.cancel, s.abandon = nil, nil
	s.applyResults(err, kind)
}

func (s *source) planFetch() bool {
	if s.f.buffered >= int(s.f.cfg.MaxBytes) {
		return false
	}
	if !s.findChanges() || len(s.queries) == 0 && len(s.forgotten) == len(s.asked) {
		s.restart()
		s.findChanges()
	}
	if i := slices.IndexFunc(s.queries, func(q partitionQuery) bool { return kafka.ComparePartitions(q.key, s.lastServed) > 0 }); i > 0 {
		slices.Reverse(s.queries[:i]) // three reversals rotate in place
		slices.Reverse(s.queries[i:])
		slices.Reverse(s.queries)
	}
	all := s.queries
	if s.leftOut = max(len(all)-maxFetchPartitions, 0); s.leftOut > 0 {
		s.queries = all[:maxFetchPartitions]
		s.lastServed = s.queries[maxFetchPartitions-1].key // unless one gets records
	}
	s.noteAsked(all[len(s.queries):])
	clear(all[len(s.queries):])
	return len(s.asked) > 0
}

func (s *source) fetchPlanned() {
	f := s.f
	cfg := f.cfg
	cfg.MinBytes = f.minBytes()
	for _, q := range s.queries {
		if !q.cursor.accepted { // a catch-up waits for this answer, records or not
			cfg.MaxWait = 0
		}
	}
	if s.leftOut > 0 {
		// Only a whole round without records shows that there is time to wait.
		if cfg.MaxWait = min(cfg.MaxWait, maxWaitWhenRotating); s.emptyCount < len(s.queries)+s.leftOut {
			cfg.MaxWait, s.emptyCount = 0, s.emptyCount+len(s.queries)
		}
	} else if cfg.MaxWait > 0 {
		s.abandon, s.minBytes = s.prepare(), cfg.MinBytes
	}
	s.perform(fetching, func() (err error) {
		s.queries, err = s.fetch(&cfg, s.queries)
		return err
	})
}

func (s *source) applyResults(err error, kind requestKind) {
	abandoned := errors.Is(err, context.Canceled) && !errcode.Retriable(err)
	if kind == fetching && err != nil {
		abandoned = s.failSession(err) || abandoned
	}
	for i := range s.queries {
		q := &s.queries[i]
		s.markChanged(q.key)
		if q.err = cmp.Or(err, q.err); q.err != nil || q.referral != nil {
			s.askAgain(q.key)
		}
		if !abandoned && q.cursor.source == s && !errors.Is(q.err, errThrottled) {
			s.applyResult(q, kind)
		}
	}
	clear(s.queries)
	s.queries = s.queries[:0]
	if kind == fetching && (err != nil || !s.incremental()) {
		s.restart()
	}
	if s.rerouted {
		s.rerouted = false
		s.f.replanFetches()
	}
	s.f.cond.Broadcast()
}

// failSession makes a query of each partition that a failed fetch was for.
// It reports whether the broker has only lost the session, which is no fault of theirs.
func (s *source) failSession(err error) (onlySession bool) {
	if s.incremental() && errcode.IsAny(err, rillog.ErrFetchSessionNotFound, rillog.ErrInvalidFetchSessionEpoch) {
		if len(s.asked) > maxFetchPartitions { // or it would grow, and be dropped, over and over
			s.pausedUntil = time.Now().Add(sessionPause)
		}
		return true
	}
	clear(s.queries)
	s.queries = s.queries[:0]
	for _, p := range s.asked {
		s.queries = append(s.queries, p.query())
	}
	return false
}

// applyLookup takes the offset that a cursor's start stands for.
func (f *Fetcher) applyLookup(q *partitionQuery) {
	c := q.cursor
	if c.retries = 0; c.resetting {
		// A new leader may accept the position: a follower may still have the records that its leader had deleted.
		if c.resetting = false; q.leaderEpoch != c.failedIn {
			f.cfg.Logger.Info("consumer tries its position on a new leader before it resets", "partition", c.key)
			return
		}
		f.open(c.key, c.start)
		c = f.cursors[c.key]
	}
	c.validatedIn = q.leaderEpoch
	if c.resolve(q.next); q.at == Latest {
		c.history.add(q.epoch, q.next-1)
	}
}

// applyResult records an outcome, unless the cursor has moved since it was asked for.
func (s *source) applyResult(q *partitionQuery, kind requestKind) {
	f, c := s.f, q.cursor
	switch {
	case c.dropped || c.err != nil || c.leaderEpoch != q.leaderEpoch || c.needs() != kind || kind != lookingUp && c.fetchAt != q.at:
	case q.err != nil && q.referral != nil && q.referral.leaderEpoch > c.leaderEpoch:
		c.newLeader = q.referral
		s.reroute(c)
	// Only the leader's word ends a read: a follower may just be behind.
	case errcode.Retriable(q.err) || q.err != nil && (c.aheadOfLeader() || c.follower != nil):
		f.cfg.Logger.Info("consumer will retry a partition", "partition", c.key, "error", q.err)
		f.retryLater(c)
	case q.err != nil:
		c.err, c.failedIn = partitionError(c.key, q.err), q.leaderEpoch
		if kind != lookingUp && !errors.Is(q.err, rillog.ErrClosed) {
			c.err = partitionError(c.key, fmt.Errorf("read from offset %d: %w", q.at, q.err))
		}
		f.enqueue(chunk{cursor: c, err: c.err})
	case kind == lookingUp:
		f.applyLookup(q)
	case kind == validating:
		if q.err = c.validate(q.epoch, q.next); q.err != nil {
			s.applyResult(q, kind)
		}
	case q.referral != nil && len(q.data) == 0:
		c.follower = q.referral
		if s.reroute(c); c.source == s { // the view does not have it in the ISR yet
			f.retryLater(c)
		}
	default:
		c.retries, c.accepted = 0, true
		if len(q.data) > 0 {
			c.fetchAt, s.lastServed, s.emptyCount = q.next, c.key, 0
			c.history.read(q.data)
			f.enqueue(chunk{cursor: c, data: q.data, next: q.next, aborted: q.aborted})
		}
		if c.follower != nil && c.needsValidation() {
			c.follower = nil
			s.reroute(c)
		}
	}
}
