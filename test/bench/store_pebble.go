package main

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleStore writes ascending keys, which spare Pebble its compactions.
type pebbleStore struct {
	db   *pebble.DB
	last atomic.Uint64
	// twice writes each value twice, in one batch.
	twice bool
}

// quietLogger drops Pebble's notes and keeps its errors.
type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func openPebble(s spec) (store, error) {
	options := &pebble.Options{Logger: quietLogger{pebble.DefaultLogger}, MemTableSize: 64 << 20}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	db, err := pebble.Open(s.Dir, options)
	return &pebbleStore{db: db, twice: s.Events != nil && s.Events.Twice}, err
}

func (p *pebbleStore) send(_ context.Context, value []byte) error {
	var key [8]byte
	binary.BigEndian.PutUint64(key[:], p.last.Add(1))
	if !p.twice {
		return p.db.Set(key[:], value, pebble.Sync)
	}
	batch := p.db.NewBatch()
	err := batch.Set(key[:], value, nil)
	binary.BigEndian.PutUint64(key[:], p.last.Add(1))
	return errors.Join(err, batch.Set(key[:], value, nil), batch.Commit(pebble.Sync), batch.Close())
}

func (p *pebbleStore) read(ctx context.Context, visit func([]byte) bool) error {
	it, err := p.db.NewIterWithContext(ctx, nil)
	if err != nil {
		return err
	}
	for ok := it.First(); ok && visit(it.Value()); {
		ok = it.Next()
	}
	return errors.Join(it.Error(), it.Close())
}

func (p *pebbleStore) close(context.Context) error { return p.db.Close() }
