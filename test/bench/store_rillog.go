package main

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const topic = "bench"

type closingConn interface {
	rillog.Conn
	Close(context.Context) error
}

// rillogStore uses the public API, with every setting at its default.
type rillogStore struct {
	conn       closingConn
	producer   *producer.Producer
	partitions uint64
}

func openRillog(ctx context.Context, s spec) (store, error) {
	b, err := broker.Open(ctx, broker.Config{Dir: s.Dir})
	if err != nil {
		return nil, err
	}
	return onConn(ctx, b, s)
}

func dialRillog(ctx context.Context, addr string, s spec) (*rillogStore, error) {
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{addr}})
	if err != nil {
		return nil, err
	}
	return onConn(ctx, conn, s)
}

func onConn(ctx context.Context, conn closingConn, s spec) (_ *rillogStore, err error) {
	r := &rillogStore{conn: conn, partitions: uint64(s.Partitions)}
	if !s.Exists {
		t := admin.Topic{Name: topic, Partitions: s.Partitions}
		if s.NoSync {
			t.Settings = map[string]string{"flush.messages": strconv.FormatInt(math.MaxInt64, 10)}
		}
		err = admin.New(conn).CreateTopic(ctx, t)
	}
	if err == nil {
		r.producer, err = producer.New(conn, producer.Config{})
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return r, nil
}

func (r *rillogStore) record(value []byte) rillog.Record {
	return rillog.Record{Topic: topic, Value: value, Route: rillog.ToPartition(int32(stampOf(value) % r.partitions))}
}

func (r *rillogStore) send(ctx context.Context, value []byte) error {
	_, err := r.append(ctx, value)
	return err
}

func (r *rillogStore) append(ctx context.Context, value []byte) (uint64, error) {
	pos, err := r.producer.Send(ctx, r.record(value))
	return uint64(pos.Offset), err
}

func (r *rillogStore) sendAll(ctx context.Context, next source) error {
	return sendAsync(ctx, r.producer, next, r.record)
}

func sendAsync(ctx context.Context, p *producer.Producer, next source, record func([]byte) rillog.Record) error {
	var failed atomic.Pointer[error]
	done := func(_ rillog.Position, err error) {
		if err != nil {
			failed.CompareAndSwap(nil, new(err))
		}
	}
	for value := next(); value != nil && failed.Load() == nil; value = next() {
		if err := p.SendAsync(ctx, record(value), done); err != nil {
			return err
		}
	}
	if err := p.Flush(ctx); err != nil || failed.Load() == nil {
		return err
	}
	return *failed.Load()
}

func (r *rillogStore) read(ctx context.Context, visit func([]byte) bool) error {
	return catchUp(ctx, r.conn, []string{topic}, visit)
}

func catchUp(ctx context.Context, conn rillog.Conn, topics []string, visit func([]byte) bool) error {
	c, err := consumer.New(conn, consumer.Config{Topics: topics})
	if err != nil {
		return err
	}
	for rec, readErr := range c.CatchUp(ctx) {
		if err = readErr; err != nil || !visit(rec.Value) {
			break
		}
	}
	return errors.Join(err, c.Close(ctx))
}

func (r *rillogStore) close(ctx context.Context) error {
	return errors.Join(r.producer.Close(ctx), r.conn.Close(ctx))
}
