// Package table keeps entities in a topic: it reads a key's value or history without a scan, and
// appends to a key only if nobody else has since it was read.
//
//	accounts, err := table.Open[Event](ctx, conn, "accounts", table.Config{})
//	defer accounts.Close(ctx)
//
//	version, err := accounts.Append(ctx, "ada", table.Absent, opened, deposited)
//	entry, err := accounts.Get(ctx, "ada")
//
// Calls are linearizable, and ride through failovers until their context ends. See docs/tables.md.
package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/shutdown"
)

// Version names one record of a key: it is the record's offset plus one. So a key's versions rise, but not by one.
type Version int64

// What a write may expect, beside a version.
const (
	// Absent is met by a key that has no record, or was deleted.
	Absent Version = 0
	// Any is always met.
	Any Version = -1
)

var (
	// ErrConflict refuses a write because its key is not at the version expected. Nothing was written.
	ErrConflict = errors.New("the key is not at the version expected")
	// ErrNotFound reports a key that has no record, or was deleted.
	ErrNotFound = errors.New("key not found")
	// ErrNotTable reports a topic that has no index by key.
	ErrNotTable = errors.New("the topic is not a table")
)

// Config says how to create a table. Every field may be left zero, and none changes a topic that exists.
type Config struct {
	// Partitions (num.partitions) can never be raised, since that would move keys. The default is the broker's.
	Partitions int
	// ReplicationFactor (default.replication.factor) defaults to the broker's.
	ReplicationFactor int
	// LatestOnly lets compaction remove a key's earlier records. By default every one is kept.
	LatestOnly bool
	// Settings are further settings of the topic, by their Kafka names.
	Settings map[string]string
}

// Entry is one record of a key.
type Entry[T any] struct {
	Key     string
	Value   T
	Version Version
	// Deleted marks the record of a Delete, which has no Value.
	Deleted   bool
	Timestamp time.Time
}

// Table holds values of type T by key. They are stored as JSON, except that a
// []byte is stored as it is. It is safe for concurrent use.
type Table[T any] struct {
	conn       rillog.Conn
	name       string
	partitions int32
	// Replies come in order on a link, so reads have their own, and wait behind no commit.
	reads, writes *caller
	// life ends at Close.
	life context.Context
	end  context.CancelFunc

	mu sync.Mutex
	// senders has one for each partition that has been written to. It is nil once Close has begun.
	senders map[int32]*sender
}

// Open opens the table of that name. It creates it if it is missing, and converts a topic that is not
// yet a table. That reads the whole topic, and fails with [rillog.ErrInvalidRecord] if a key is out of place.
func Open[T any](ctx context.Context, conn rillog.Conn, name string, cfg Config) (*Table[T], error) {
	t := &Table[T]{conn: conn, name: name, reads: newCaller(conn, name), writes: newCaller(conn, name), senders: map[int32]*sender{}}
	t.life, t.end = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if t.partitions, err = t.reads.prepare(ctx, conn, cfg); err == nil {
		t.writes.id = t.reads.id
		err = t.writes.awaitTopic(ctx)
	}
	if err != nil {
		_ = t.Close(ctx) // it has no writes to wait for
		return nil, fmt.Errorf("open table %q: %w", name, err)
	}
	return t, nil
}

// Close refuses new writes, waits for those under way until ctx ends, and ends every other call. Close the table before its Conn.
//
// A ctx that was cancelled before the call gives it 5 seconds. A deadline still holds.
func (t *Table[T]) Close(ctx context.Context) (err error) {
	ctx, cancel := shutdown.Context(ctx)
	defer cancel()
	t.mu.Lock()
	senders := t.senders
	t.senders = nil
	t.mu.Unlock()
	var running []<-chan struct{}
	for _, s := range senders {
		if idle := s.close(); idle != nil {
			running = append(running, idle)
		}
	}
	for _, idle := range running {
		if err = chans.Await(ctx, idle); err != nil {
			err = fmt.Errorf("close table %q: %w", t.name, err)
			break
		}
	}
	t.end()
	t.reads.client.Close()
	t.writes.client.Close()
	for _, idle := range running {
		<-idle
	}
	return err
}

// Append adds values to a key, all or none, if the key is at the version expected, and returns the version
// of the last. Otherwise it fails with [ErrConflict]. The values must fit in the topic's max.message.bytes together.
//
// An error means that nothing was written, unless it is [rillog.ErrOutcomeUnknown].
func (t *Table[T]) Append(ctx context.Context, key string, expected Version, values ...T) (Version, error) {
	encoded := make([][]byte, len(values))
	for i := range values {
		var err error
		if encoded[i], err = encode(&values[i]); err != nil {
			return 0, t.explain("append to", key, fmt.Errorf("%w: %w", rillog.ErrInvalidRecord, err))
		}
	}
	version, err := t.write(ctx, key, expected, encoded)
	return version, t.explain("append to", key, err)
}

// Delete makes a key absent, if it is at the version expected, and returns the version of the
// record that says so. Its history stays, unless the table is LatestOnly. Its errors are those of Append.
func (t *Table[T]) Delete(ctx context.Context, key string, expected Version) (Version, error) {
	version, err := t.write(ctx, key, expected, [][]byte{nil})
	return version, t.explain("delete", key, err)
}

// MaxKeyBytes bounds a key, so that every broker takes a request to read it.
const MaxKeyBytes = 32 << 10

func checkKey(size int) error {
	switch {
	case size == 0:
		return fmt.Errorf("%w: every record in a table needs a key", rillog.ErrInvalidRecord)
	case size > MaxKeyBytes:
		return fmt.Errorf("%w: the key has %d bytes, and may have %d", rillog.ErrRecordTooLarge, size, MaxKeyBytes)
	}
	return nil
}

func (t *Table[T]) write(ctx context.Context, key string, expected Version, values [][]byte) (Version, error) {
	switch err := checkKey(len(key)); {
	case err != nil:
		return 0, err
	case len(values) == 0:
		return 0, fmt.Errorf("%w: there is no value to append", rillog.ErrInvalidRequest)
	case expected < Any:
		return 0, fmt.Errorf("%w: %d is no version", rillog.ErrInvalidRequest, expected)
	}
	w := &write{key: []byte(key), expected: expected, values: values}
	partition := kafka.PartitionForKey(w.key, t.partitions)
	t.mu.Lock()
	s := t.senders[partition]
	if s == nil && t.senders != nil {
		s = &sender{caller: t.writes, life: t.life, partition: partition}
		t.senders[partition] = s
	}
	t.mu.Unlock()
	if s == nil {
		return 0, rillog.ErrClosed
	}
	return s.submit(ctx, w)
}

func (t *Table[T]) explain(action, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s key %.64q of table %q: %w", action, key, t.name, err)
}

// encode never gives nil, which stands for a Delete.
func encode[T any](value *T) ([]byte, error) {
	if raw, ok := any(value).(*[]byte); ok {
		if *raw == nil {
			return []byte{}, nil
		}
		return *raw, nil
	}
	return json.Marshal(value)
}

// entryOf shares no memory with rec, which may hold other records too.
func entryOf[T any](rec consumer.Record) (Entry[T], error) {
	e := Entry[T]{Key: string(rec.Key), Version: Version(rec.Offset + 1), Deleted: rec.Value == nil, Timestamp: rec.Timestamp}
	if raw, ok := any(&e.Value).(*[]byte); ok {
		*raw = append(rec.Value[:0:0], rec.Value...)
	} else if !e.Deleted {
		if err := json.Unmarshal(rec.Value, &e.Value); err != nil {
			return e, fmt.Errorf("%w: version %d cannot be decoded: %w", rillog.ErrInvalidRecord, e.Version, err)
		}
	}
	return e, nil
}
