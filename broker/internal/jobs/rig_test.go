package jobs

import (
	"context"
	"log/slog"
	"slices"
	"sort"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// memoryLog is a replica that commits at once, and the disk under it.
type memoryLog struct {
	batches    []batch.Batch
	start, end int64
	// refuse, unless nil, says whether to refuse the next append.
	refuse  func() bool
	full    bool
	fetches atomic.Int64
}

func (l *memoryLog) Append(_ context.Context, req partition.AppendRequest) (partition.Appended, error) {
	if l.refuse != nil && l.refuse() {
		return partition.Appended{}, rillog.ErrNotEnoughReplicas
	}
	b := batch.Batch(req.Batch)
	b.Place(l.end, 0)
	l.batches, l.end = append(l.batches, slices.Clone(b)), b.NextOffset()
	return partition.Appended{First: b.BaseOffset(), Next: l.end}, nil
}

func (l *memoryLog) Fetch(_ context.Context, req partition.FetchRequest) (partition.Fetched, error) {
	if l.fetches.Add(1); req.Offset < l.start || req.Offset > l.end {
		return partition.Fetched{}, rillog.ErrOffsetOutOfRange
	}
	got := partition.Fetched{HighWatermark: l.end}
	if i := sort.Search(len(l.batches), func(i int) bool { return l.batches[i].NextOffset() > req.Offset }); i < len(l.batches) {
		got.Batches = append(req.Allocator.Get(int64(len(l.batches[i])))[:0], l.batches[i]...)
	}
	return got, nil
}

func (*memoryLog) StartCommit() {}

func (l *memoryLog) Offsets() partition.Offsets {
	return partition.Offsets{Start: l.start, HighWatermark: l.end, End: l.end}
}

func (*memoryLog) End(context.Context, partition.MarkerRequest) (partition.Appended, error) {
	return partition.Appended{}, rillog.ErrInvalidTopic
}

func (*memoryLog) Barrier(partition.Appended) (none log.Barrier, ok bool) { return none, false }

func (*memoryLog) Await(context.Context, partition.Appended) error { return nil }
func (l *memoryLog) Full() bool                                    { return l.full }
func (*memoryLog) ReserveLow() bool                                { return false }

// from is the log as a replica has it that has deleted less.
func (l *memoryLog) from(start int64) *memoryLog {
	return &memoryLog{batches: slices.Clone(l.batches), start: start, end: l.end}
}

// cut is the log as a new leader has it that got only so many batches.
func (l *memoryLog) cut(kept int) *memoryLog {
	return &memoryLog{batches: slices.Clone(l.batches[:kept]), start: l.start, end: l.batches[kept-1].NextOffset()}
}

// lose replaces a batch as a repair does.
func (l *memoryLog) lose(i int) {
	l.batches[i] = batch.Empty(l.batches[i].BaseOffset(), l.batches[i].NextOffset(), 0)
}

// erasedMemory is wiped when it is released, so that whatever still points into it is wrong.
type erasedMemory struct{ lent [][]byte }

func (m *erasedMemory) Get(size int64) []byte {
	m.lent = append(m.lent, make([]byte, size))
	return m.lent[len(m.lent)-1]
}

func (*erasedMemory) Trim(used []byte) []byte { return used }

func (m *erasedMemory) Release() {
	for _, b := range m.lent {
		clear(b)
	}
}

// rig runs a machine as its runtime does, on one goroutine and by a clock of its own.
type rig struct {
	t      testing.TB
	log    *memoryLog
	m      *machine
	now    statelog.Time
	serial int64
	turns  int
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, log: new(memoryLog), now: statelog.Time{Mono: time.Unix(1, 0), Wall: 1_800_000_000_000}}
	r.reload()
	require.NoError(t, r.m.configure(func(c *config) { c.moved = true }))
	return r
}

func (r *rig) load(log *memoryLog) (*machine, error) {
	m := newMachine(&environment{
		queue: "q", logger: slog.New(slog.DiscardHandler), disk: replicatedDisk{log, func() error { return nil }}, forward: func(string) {}, maxEntries: defaultMaxEntries,
		brokerEpoch: func(int32) (int64, bool) { return 0, true },
	}, store{ctx: context.Background(), replica: log, start: log.start, cache: cache{newMemory: func() replica.Allocator { return new(erasedMemory) }}})
	if err := m.load(context.Background(), statelog.OnPartition(log, log.start, 0, nil)); err != nil {
		return nil, err
	}
	m.Start(r.now)
	m.Advance(r.now)
	return m, nil
}

func (r *rig) reload() {
	var err error
	r.m, err = r.load(r.log)
	require.NoError(r.t, err)
}

// commit ends a turn of the runtime's loop, and deletes what the machine allows.
func (r *rig) commit() {
	r.m.awaitTrim(r.log.start, func(floor int64, _ error) { r.log.start = floor })
	writes := r.m.Writes()
	if len(writes) == 0 && r.m.committed < r.m.log.next { // it waits for callers to come back
		r.now.Mono = r.now.Mono.Add(longestGather)
		r.m.Advance(r.now)
		writes = r.m.Writes()
	}
	// An answer may be read after any number of further turns.
	if r.turns++; r.turns%3 != 0 {
		r.eraseCache()
	}
	for _, w := range writes {
		w.Done(r.m.err)
	}
}

func (r *rig) eraseCache() {
	for range 2 {
		r.m.log.cache.age()
		r.m.log.cache.recycle()
	}
}

func (r *rig) pass(d time.Duration) {
	r.now.Mono, r.now.Wall = r.now.Mono.Add(d), r.now.Wall+d.Milliseconds()
	r.m.Advance(r.now)
	r.commit()
}

// try sends a request. Both results are nil if the machine keeps it waiting.
func (r *rig) try(raw protocol.Request) (resp *protocol.Response, err error) {
	if raw.Queue = "q"; raw.Serial == 0 {
		r.serial++
		raw.Serial = r.serial
	}
	req, err := prepare(&raw, nil)
	if err != nil {
		return nil, err
	}
	r.m.Advance(r.now)
	r.m.handle(req, func(answer *protocol.Response, failure error) { resp, err = answer, failure })
	r.commit()
	return resp, err
}

func (r *rig) call(raw protocol.Request) *protocol.Response {
	r.t.Helper()
	resp, err := r.try(raw)
	require.NoError(r.t, err)
	return resp
}

func encodeAll(jobs ...protocol.Job) (encoded [][]byte) {
	for i := range jobs {
		encoded = append(encoded, jobs[i].Encode())
	}
	return encoded
}

func (r *rig) enqueue(jobs ...protocol.Job) {
	r.t.Helper()
	r.call(protocol.Request{Op: protocol.OpEnqueue, Jobs: encodeAll(jobs...)})
}

func pollOf(session, seen int64, idle int, outcomes ...protocol.Outcome) protocol.Request {
	worker := protocol.Worker{TimeoutMillis: 10_000, MaxCrashes: 3, Kinds: []protocol.Kind{{MaxAttempts: 20}, {Name: "k", MaxAttempts: 20}}}
	return protocol.Request{Op: protocol.OpPoll, Caller: session, Poll: protocol.Poll{Worker: worker, Seen: seen, Idle: idle, Outcomes: outcomes}}
}

// finish leases up to n jobs, acknowledges each with the follow-ups, and returns them.
func (r *rig) finish(n int, followUps ...protocol.Job) (jobs []protocol.Job) {
	r.t.Helper()
	const session = 99
	var outcomes []protocol.Outcome
	for _, l := range r.call(pollOf(session, 0, n)).Leases {
		jobs = append(jobs, r.decode(l.Job))
		outcomes = append(outcomes, protocol.Outcome{Lease: l.Token, Verdict: protocol.Succeeded, FollowUps: encodeAll(followUps...)})
	}
	r.call(pollOf(session, 0, 0, outcomes...))
	return jobs
}

func (r *rig) decode(data []byte) (j protocol.Job) {
	r.t.Helper()
	require.NoError(r.t, j.Decode(data))
	return j
}
