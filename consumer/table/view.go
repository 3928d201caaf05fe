package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/producer"
)

// ErrViewTooLarge stops a view, or a watch, that needs more than its MaxBytes.
var ErrViewTooLarge = errors.New("the keys and values do not fit in memory")

// ViewConfig may be left zero.
type ViewConfig struct {
	// MaxBytes bounds the view's memory. A key counts as its bytes, its value's and 150
	// more. Past it the view stops with ErrViewTooLarge. The default is 256 MiB.
	MaxBytes int64
	// Logger logs failures that are being retried, and the one that stops the view. The default is the Conn's.
	Logger *slog.Logger
}

// Projection folds each key's events of type T into a state of type S.
type Projection[T, S any] struct {
	// Apply returns the state after an event. The first, and the first after a delete, gets the zero S.
	// Readers may still hold the old state, so it must not change what that points to. An error stops the view.
	Apply func(state S, event Entry[T]) (S, error)
	// Size gives a state's bytes, for MaxBytes. The default is the size of its last event's record.
	Size func(S) int
}

// View holds an entry for each key of a topic in memory, and follows the topic's committed
// records. It shows all the values of an Append or none. It is safe for concurrent use.
//
// Readers share its values, and must not change what those point to. Once it has
// stopped, every call returns the cause, so that nobody reads old values unawares.
type View[S any] struct {
	topic      string
	partitions int32
	stop       context.CancelFunc
	stopped    chan struct{}

	mu      sync.RWMutex
	entries map[string]*sized[S]
	// next is, by partition, the offset below which entries has every record.
	next map[int32]int64
	err  error
	// moved is closed when next or err changes. It is nil while nobody waits.
	moved chan struct{}
}

// sized is never changed once it is in a view.
type sized[S any] struct {
	Entry[S]
	bytes int64
}

// OpenView reads a table, or any compacted topic, to its end, and returns a view of each key's latest
// value. It also works on Apache Kafka. Values are decoded as a table's are; records without a key are left out.
func OpenView[T any](ctx context.Context, conn rillog.Conn, topic string, cfg ViewConfig) (*View[T], error) {
	return openView(ctx, conn, topic, cfg, latest[T](), false)
}

func latest[T any]() Projection[T, T] {
	return Projection[T, T]{Apply: func(_ T, event Entry[T]) (T, error) { return event.Value, nil }}
}

// Project is OpenView for a state that is made of all a key's events. A delete removes the key.
// It refuses a compacted topic, which does not keep them all.
func Project[T, S any](ctx context.Context, conn rillog.Conn, topic string, cfg ViewConfig, projection Projection[T, S]) (*View[S], error) {
	return openView(ctx, conn, topic, cfg, projection, true)
}

func requireUncompacted(ctx context.Context, topics *admin.Client, topic string) error {
	settings, err := topics.TopicSettings(ctx, topic)
	if slices.ContainsFunc(settings, func(s admin.Setting) bool { return s.Name == "cleanup.policy" && strings.Contains(s.Value, "compact") }) {
		return fmt.Errorf("%w: a projection needs every event, and compaction removes them; OpenView keeps each key's latest", rillog.ErrInvalidConfig)
	}
	return err
}

func openView[T, S any](ctx context.Context, conn rillog.Conn, topic string, cfg ViewConfig, projection Projection[T, S], needsAllEvents bool) (_ *View[S], err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("open a view of %q: %w", topic, err)
		}
	}()
	if conn == nil || projection.Apply == nil {
		return nil, fmt.Errorf("%w: the Conn and Apply must not be nil", rillog.ErrInvalidConfig)
	}
	topics := admin.New(conn)
	info, err := topics.DescribeTopic(ctx, topic)
	if err == nil && needsAllEvents {
		err = requireUncompacted(ctx, topics, topic)
	}
	if err != nil {
		return nil, err
	}
	logger := cmp.Or(cfg.Logger, conn.Dialer().Logger())
	f, err := newFollower(conn, topic, cfg.MaxBytes, logger, projection)
	if err != nil {
		return nil, err
	}
	if err := f.load(ctx); err != nil {
		f.close(ctx)
		return nil, err
	}
	v := f.view
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	v.partitions, v.stop, v.stopped = int32(len(info.Partitions)), stop, make(chan struct{})
	go func() {
		defer close(v.stopped)
		defer f.close(life)
		err := f.follow(life)
		if life.Err() != nil {
			err = rillog.ErrClosed
		} else if !errors.Is(err, rillog.ErrClosed) {
			logger.Error("a view has stopped; open it again once the cause is gone", "topic", topic, "error", err)
		}
		v.update(func() { v.err, v.entries = fmt.Errorf("view of %q: %w", topic, err), nil })
	}()
	return v, nil
}

// Close stops the view, and frees its memory.
func (v *View[S]) Close(ctx context.Context) error {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	v.stop()
	return chans.Await(ctx, v.stopped)
}

// Err returns what has stopped the view, or nil while it follows its topic.
func (v *View[S]) Err() error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.err
}

// Get returns the key's entry, or ErrNotFound. It does no I/O, and may lag behind the topic.
func (v *View[S]) Get(key string) (Entry[S], error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if e := v.entries[key]; e != nil {
		return e.Entry, nil
	}
	return Entry[S]{}, cmp.Or(v.err, ErrNotFound)
}

// All yields the entries of one moment, in no fixed order. It yields an error only if the view has stopped.
func (v *View[S]) All() iter.Seq2[Entry[S], error] {
	return func(yield func(Entry[S], error) bool) {
		v.mu.RLock()
		entries, err := slices.AppendSeq(make([]*sized[S], 0, len(v.entries)), maps.Values(v.entries)), v.err
		v.mu.RUnlock()
		if err != nil {
			yield(Entry[S]{}, err)
		}
		for _, e := range entries {
			if !yield(e.Entry, nil) {
				return
			}
		}
	}
}

// Await returns once the view has seen the write that gave a table's key this version, and all before it.
func (v *View[S]) Await(ctx context.Context, key string, version Version) error {
	return v.AwaitPosition(ctx, rillog.Position{Partition: producer.PartitionForKey([]byte(key), v.partitions), Offset: int64(max(version, Absent)) - 1})
}

// AwaitPosition is Await for a record that a producer has sent, and if need be committed.
func (v *View[S]) AwaitPosition(ctx context.Context, at rillog.Position) error {
	if at.Partition < 0 {
		return fmt.Errorf("view of %q: %w: partition %d", v.topic, rillog.ErrUnknownTopicOrPartition, at.Partition)
	}
	for {
		moved, err := v.unlessSeen(at)
		if moved == nil {
			return err
		}
		if err := chans.Await(ctx, moved); err != nil {
			return fmt.Errorf("view of %q: await partition %d, offset %d: %w", v.topic, at.Partition, at.Offset, err)
		}
	}
}

// unlessSeen returns what to wait for, or nil if the wait is over.
func (v *View[S]) unlessSeen(at rillog.Position) (<-chan struct{}, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.err != nil || at.Offset < v.next[at.Partition] {
		return nil, v.err
	}
	if v.moved == nil {
		v.moved = make(chan struct{})
	}
	return v.moved, nil
}

func (v *View[S]) update(change func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if change(); v.moved != nil {
		close(v.moved)
		v.moved = nil
	}
}
