package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/producer"
)

// eventShape says how a store takes events.
type eventShape struct {
	// Topics take the events in turn. The senders are dealt to the Producers.
	Topics, Producers int
	// Twice writes each event twice, in one transaction or batch.
	Twice bool
	Codec producer.Compression
}

func plainEvents() *eventShape { return &eventShape{Topics: 1, Producers: 1} }

func eventSpec(kind string, shape *eventShape) spec {
	s := specOf(kind, eventMeanBytes, 1)
	if s.Events = shape; kind == kindRillog {
		s.Partitions = eventPartitions
	}
	return s
}

// eventStore sends events with a key, which picks the partition, and a header.
type eventStore struct {
	conn      closingConn
	topics    []string
	producers []*producer.Producer
	twice     bool
}

func openEvents(ctx context.Context, s spec) (store, error) {
	b, err := broker.Open(ctx, broker.Config{Dir: s.Dir})
	if err != nil {
		return nil, err
	}
	e := &eventStore{conn: b}
	for i := 0; i < s.Events.Topics && err == nil; i++ {
		e.topics = append(e.topics, fmt.Sprint(topic, i))
		err = admin.New(b).CreateTopic(ctx, admin.Topic{Name: e.topics[i], Partitions: s.Partitions})
	}
	if err == nil {
		err = e.addProducers(s.Events)
	}
	if err != nil {
		return nil, errors.Join(err, e.close(ctx))
	}
	return e, nil
}

func (e *eventStore) addProducers(shape *eventShape) error {
	for i := range shape.Producers {
		cfg := producer.Config{Compression: shape.Codec}
		if e.twice = shape.Twice; e.twice {
			cfg.TransactionalID = fmt.Sprint(topic, i)
		}
		p, err := producer.New(e.conn, cfg)
		if err != nil {
			return err
		}
		e.producers = append(e.producers, p)
	}
	return nil
}

func eventHeaders(value []byte) []rillog.Header {
	return []rillog.Header{{Key: eventHeader, Value: eventID(value)}}
}

func (e *eventStore) record(value []byte, stamp uint64) rillog.Record {
	return rillog.Record{Topic: e.topics[stamp%uint64(len(e.topics))], Key: eventKey(value), Value: value, Headers: eventHeaders(value)}
}

func (e *eventStore) send(ctx context.Context, value []byte) error {
	stamp := eventStamp(value)
	p, rec := e.producers[generatorOf(stamp)%uint64(len(e.producers))], e.record(value, stamp)
	if !e.twice {
		_, err := p.Send(ctx, rec)
		return err
	}
	return p.Transact(ctx, func(ctx context.Context) error {
		second := rec
		second.Key = eventID(value)
		return errors.Join(p.SendAsync(ctx, rec, nil), p.SendAsync(ctx, second, nil))
	})
}

func (e *eventStore) sendAll(ctx context.Context, next source) error {
	return sendAsync(ctx, e.producers[0], next, func(value []byte) rillog.Record { return e.record(value, eventStamp(value)) })
}

func (e *eventStore) read(ctx context.Context, visit func([]byte) bool) error {
	return catchUp(ctx, e.conn, e.topics, visit)
}

// follow has a group read as records arrive, and returns once it has its partitions.
// Its stop waits until it has read as many as were sent.
func (e *eventStore) follow(ctx context.Context, group string, visit func([]byte)) (stop func(sent uint64) error, err error) {
	assigned := make(chan struct{})
	markAssigned := sync.OnceFunc(func() { close(assigned) })
	c, err := consumer.New(e.conn, consumer.Config{
		Topics: e.topics, Group: group,
		OnAssign: func(context.Context, []consumer.TopicPartition) error { markAssigned(); return nil },
	})
	if err != nil {
		return nil, err
	}
	var seen, wanted atomic.Uint64
	wanted.Store(math.MaxUint64)
	reading, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer markAssigned()
		var failed error
		for rec, err := range c.Records(reading) {
			if failed = err; err != nil {
				break
			}
			if visit(rec.Value); seen.Add(1) >= wanted.Load() {
				break
			}
		}
		ended <- failed
	}()
	<-assigned
	return func(sent uint64) error {
		defer cancel()
		if wanted.Store(sent); seen.Load() >= sent {
			cancel()
		}
		err := <-ended
		if seen.Load() == sent {
			err = nil
		} else {
			err = errors.Join(fmt.Errorf("group %s read %d of %d records", group, seen.Load(), sent), err)
		}
		return errors.Join(err, c.Close(ctx))
	}, nil
}

func (e *eventStore) close(ctx context.Context) (err error) {
	for _, p := range e.producers {
		err = errors.Join(err, p.Close(ctx))
	}
	return errors.Join(err, e.conn.Close(ctx))
}

// bareLog is a log.Log without a broker.
type bareLog struct {
	store *log.Store
	log   *log.Log
}

func openBareLog(ctx context.Context, s spec) (store, error) {
	st, err := log.Open(ctx, s.Dir, log.StoreConfig{})
	if err != nil {
		return nil, err
	}
	l, err := st.Log(ctx, topic, log.Config{})
	if err != nil {
		return nil, errors.Join(err, st.Close(ctx))
	}
	return bareLog{st, l}, nil
}

func (l bareLog) send(ctx context.Context, value []byte) error {
	_, err := l.log.Append(ctx, log.Entry{Key: eventKey(value), Value: value, Headers: eventHeaders(value)})
	return err
}

func (l bareLog) read(ctx context.Context, visit func([]byte) bool) error {
	for e, err := range l.log.Entries(ctx, 0) {
		if err != nil || !visit(e.Value) {
			return err
		}
	}
	return nil
}

func (l bareLog) close(ctx context.Context) error { return l.store.Close(ctx) }
