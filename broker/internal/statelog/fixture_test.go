package statelog

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// table is a machine that maps keys to values.
type table struct {
	values map[string]string
	writes []Write
	alarm  time.Time
	ring   func()
}

func (m *table) Apply(r Record) error {
	if m.values[string(r.Key)] = string(r.Value); r.Value == nil {
		delete(m.values, string(r.Key))
	}
	return nil
}

func (m *table) Start(Time) {}

func (m *table) Advance(now Time) {
	if !m.alarm.IsZero() && !now.Mono.Before(m.alarm) {
		m.alarm = time.Time{}
		m.ring()
	}
}

func (m *table) Deadline() time.Time { return m.alarm }

func (m *table) Writes() []Write {
	writes := m.writes
	m.writes = nil
	return writes
}

// leader is a Partition whose high watermark a test can hold back, as lagging
// followers would.
type leader struct {
	mu                 sync.Mutex
	batches            []batch.Batch
	end, highWatermark int64
	awaits             int
	// The hooks run before the call, and may block or fail it.
	onAppend, onAwait, onFetch func(context.Context) error
}

func (p *leader) set(hook *func(context.Context) error, fn func(context.Context) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*hook = fn
}

func (p *leader) run(ctx context.Context, hook *func(context.Context) error) error {
	p.mu.Lock()
	fn := *hook
	p.mu.Unlock()
	if fn == nil {
		return nil
	}
	return fn(ctx)
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func blockUntil(release <-chan struct{}) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *leader) Append(ctx context.Context, a partition.AppendRequest) (partition.Appended, error) {
	if err := p.run(ctx, &p.onAppend); err != nil {
		return partition.Appended{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b := batch.Batch(slices.Clone(a.Batch))
	b.Place(p.end, a.LeaderEpoch)
	p.batches, p.end = append(p.batches, b), b.NextOffset()
	return partition.Appended{First: b.BaseOffset(), Next: p.end}, nil
}

func (p *leader) End(ctx context.Context, e partition.MarkerRequest) (partition.Appended, error) {
	return p.Append(ctx, partition.AppendRequest{Batch: batch.Marker(e.Marker).Batch(0), LeaderEpoch: e.LeaderEpoch})
}

func (*leader) Barrier(partition.Appended) (none log.Barrier, ok bool) { return none, false }

func (p *leader) Await(ctx context.Context, a partition.Appended) error {
	if err := p.run(ctx, &p.onAwait); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awaits++
	p.highWatermark = max(p.highWatermark, a.Next)
	return nil
}

func (p *leader) Fetch(ctx context.Context, f partition.FetchRequest) (partition.Fetched, error) {
	if err := p.run(ctx, &p.onFetch); err != nil {
		return partition.Fetched{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	got := partition.Fetched{HighWatermark: p.highWatermark}
	for _, b := range p.batches {
		if b.NextOffset() > f.Offset && (f.Uncommitted || b.NextOffset() <= p.highWatermark) {
			got.Batches = slices.Clone(b)
			break
		}
	}
	return got, nil
}

type fixture struct {
	*Runtime[*table]
	t *testing.T
	p *leader
}

// newFixture leads no partition yet.
func newFixture(t *testing.T) fixture {
	p := new(leader)
	r := New(t.Context(), Config[*table]{
		Topic: "state", Logger: slog.New(slog.DiscardHandler),
		New:  func(_, _ int32) *table { return &table{values: map[string]string{}} },
		Open: func(_, epoch int32) (Log, error) { return OnPartition(p, 0, epoch, clock.Of(nil)), nil },
	})
	t.Cleanup(func() { require.NoError(t, r.Close(context.WithoutCancel(t.Context()))) })
	return fixture{r, t, p}
}

func (f fixture) lead(epoch int32)   { f.Lead(replica.Leadership{LeaderEpoch: epoch, Leading: true}) }
func (f fixture) resign(epoch int32) { f.Lead(replica.Leadership{LeaderEpoch: epoch}) }

func (f fixture) put(key, value string) func() error {
	wait := Call(f.t.Context(), f.Runtime, 0, func(m *table, reply func(struct{}, error)) {
		m.writes = append(m.writes, Write{
			Records: []Record{{Key: []byte(key), Value: []byte(value)}},
			Done:    func(err error) { reply(struct{}{}, err) },
		})
	})
	return func() error {
		_, err := wait(f.t.Context())
		return err
	}
}

func (f fixture) get(key string) (string, error) {
	return Call(f.t.Context(), f.Runtime, 0, func(m *table, reply func(string, error)) { reply(m.values[key], nil) })(f.t.Context())
}

func (f fixture) wantValue(key, want string) {
	f.t.Helper()
	got, err := f.get(key)
	require.NoError(f.t, err)
	require.Equal(f.t, want, got)
}

// park makes a call that the machine never answers.
func (f fixture) park() Wait[int] {
	return Call(f.t.Context(), f.Runtime, 0, func(*table, func(int, error)) {})
}
