package main

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/producer"
)

// keyedStore is a table, or a bucket of JetStream's key-value store.
type keyedStore interface {
	// fill writes the stamps from 0 up to records in bulk, to the keys in turn, and gives each key's version.
	fill(ctx context.Context, keys, records uint64) (versions []uint64, err error)
	get(ctx context.Context, key string) (value []byte, version uint64, err error)
	// update fails unless the key is at the version expected.
	update(ctx context.Context, key string, expected uint64, value []byte) (version uint64, err error)
	close(ctx context.Context) error
}

func keyName(i uint64) string { return "key-" + strconv.FormatUint(i, 10) }

// stamped overwrites the stamp of a value.
func stamped(value []byte, stamp uint64) []byte {
	binary.BigEndian.PutUint64(value, stamp)
	return value
}

type rillogTable struct {
	*table.Table[[]byte]
	broker *broker.Broker
	size   int
}

func openRillogTable(ctx context.Context, s spec) (*rillogTable, error) {
	b, err := broker.Open(ctx, broker.Config{Dir: s.Dir})
	if err != nil {
		return nil, err
	}
	t, err := table.Open[[]byte](ctx, b, topic, table.Config{Partitions: s.Partitions})
	if err != nil {
		return nil, errors.Join(err, b.Close(ctx))
	}
	return &rillogTable{Table: t, broker: b, size: s.Size}, nil
}

func (r *rillogTable) fill(ctx context.Context, keys, records uint64) ([]uint64, error) {
	p, err := producer.New(r.broker, producer.Config{})
	if err != nil {
		return nil, err
	}
	versions, value := make([]uint64, keys), newTally(r.size).pattern
	var failed atomic.Pointer[error]
	for i := uint64(0); i < records && err == nil; i++ {
		rec := rillog.Record{Topic: topic, Key: []byte(keyName(i % keys)), Value: stamped(value, i)}
		err = p.SendAsync(ctx, rec, func(at rillog.Position, err error) {
			if versions[i%keys] = uint64(at.Offset + 1); err != nil {
				failed.CompareAndSwap(nil, new(err))
			}
		})
	}
	if err = errors.Join(err, p.Close(ctx)); err == nil && failed.Load() != nil {
		err = *failed.Load()
	}
	return versions, err
}

func (r *rillogTable) get(ctx context.Context, key string) ([]byte, uint64, error) {
	e, err := r.Get(ctx, key)
	return e.Value, uint64(e.Version), err
}

func (r *rillogTable) update(ctx context.Context, key string, expected uint64, value []byte) (uint64, error) {
	version, err := r.Append(ctx, key, table.Version(expected), value)
	return uint64(version), err
}

func (r *rillogTable) close(ctx context.Context) error {
	return errors.Join(r.Close(ctx), r.broker.Close(ctx))
}

type jetStreamBucket struct {
	*jetStreamStore
	kv   jetstream.KeyValue
	size int
}

// openJetStreamBucket keeps the longest history that it can, so that an update removes nothing, as in a table.
func openJetStreamBucket(ctx context.Context, s spec) (*jetStreamBucket, error) {
	s.Partitions = 0
	st, err := openJetStream(ctx, s)
	if err != nil {
		return nil, err
	}
	j := &jetStreamBucket{jetStreamStore: st.(*jetStreamStore), size: s.Size}
	if j.kv, err = j.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: topic, History: jetstream.KeyValueMaxHistory}); err != nil {
		return nil, errors.Join(err, j.close(ctx))
	}
	return j, nil
}

// fill waits for one write in batchWindow. Those before it on the connection are then stored too.
func (j *jetStreamBucket) fill(ctx context.Context, keys, records uint64) (versions []uint64, err error) {
	versions, value := make([]uint64, keys), newTally(j.size).pattern
	for i := uint64(0); i < records && err == nil; i++ {
		if versions[i%keys] = i + 1; (records-1-i)%batchWindow == 0 {
			_, err = j.kv.Put(ctx, keyName(i%keys), stamped(value, i))
		} else {
			err = j.conn.Publish("$KV."+topic+"."+keyName(i%keys), stamped(value, i))
		}
	}
	return versions, err
}

func (j *jetStreamBucket) get(ctx context.Context, key string) ([]byte, uint64, error) {
	e, err := j.kv.Get(ctx, key)
	if err != nil {
		return nil, 0, err
	}
	return e.Value(), e.Revision(), nil
}

func (j *jetStreamBucket) update(ctx context.Context, key string, expected uint64, value []byte) (uint64, error) {
	return j.kv.Update(ctx, key, value, expected)
}

func (s spec) openKeyed(ctx context.Context) (keyedStore, error) {
	if s.Kind == kindRillog {
		return openRillogTable(ctx, s)
	}
	return openJetStreamBucket(ctx, s)
}
