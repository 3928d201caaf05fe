package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/internal/kafka"
)

// Get returns a key's last value, or [ErrNotFound]. It sees every write that was acknowledged before the call.
//
// A value that cannot be decoded gives [rillog.ErrInvalidRecord], beside an entry with its version.
func (t *Table[T]) Get(ctx context.Context, key string) (e Entry[T], err error) {
	if err := checkKey(len(key)); err != nil {
		return e, t.explain("get", key, err)
	}
	req := &protocol.Request{Op: protocol.OpGet, Key: []byte(key)}
	req.Partition = kafka.PartitionForKey(req.Key, t.partitions)
	resp, err := t.reads.query(ctx, req)
	switch {
	case err != nil:
	case len(resp.Records) == 0 || resp.Records[0].Value == nil:
		err = ErrNotFound
	default:
		e, err = entryOf[T](recordOf(req, &resp.Records[0]))
	}
	return e, t.explain("get", key, err)
}

// History yields a key's records, oldest first, with every write that was acknowledged before it began.
// It ends at an error, except that it goes on past a value that cannot be decoded, as in Get.
func (t *Table[T]) History(ctx context.Context, key string) iter.Seq2[Entry[T], error] {
	return t.HistoryFrom(ctx, key, Absent)
}

// HistoryFrom is History without the versions below from. To go on after a snapshot, give its version plus one.
func (t *Table[T]) HistoryFrom(ctx context.Context, key string, from Version) iter.Seq2[Entry[T], error] {
	return func(yield func(Entry[T], error) bool) {
		const action = "read the history of"
		err := t.reads.history(ctx, []byte(key), t.partitions, int64(max(from, 1)-1), func(rec consumer.Record) bool {
			e, err := entryOf[T](rec)
			return yield(e, t.explain(action, key, err))
		})
		if err != nil {
			yield(Entry[T]{}, t.explain(action, key, err))
		}
	}
}

// Records yields a key's records as they are stored, from an offset on. It is for tools: it
// changes nothing, and gives [ErrNotTable] for any other topic, as for one on Apache Kafka.
func Records(ctx context.Context, conn rillog.Conn, topic string, key []byte, fromOffset int64) iter.Seq2[consumer.Record, error] {
	return func(yield func(consumer.Record, error) bool) {
		c := newCaller(conn, topic)
		defer c.client.Close()
		d, err := c.describe(ctx)
		switch {
		case errors.Is(err, rillog.ErrUnsupportedVersion):
			err = fmt.Errorf("%w: %w", ErrNotTable, err)
		case err != nil:
		case d.Setting != kafka.TableOn:
			err = ErrNotTable
		default:
			err = c.history(ctx, key, d.Partitions, fromOffset, func(rec consumer.Record) bool { return yield(rec, nil) })
		}
		if err != nil {
			yield(consumer.Record{}, fmt.Errorf("look up key %.64q in topic %q: %w", key, topic, err))
		}
	}
}

// history visits a key's records, a page at a time, until visit returns false.
func (c *caller) history(ctx context.Context, key []byte, partitions int32, from int64, visit func(consumer.Record) bool) error {
	if err := checkKey(len(key)); err != nil {
		return err
	}
	req := &protocol.Request{Op: protocol.OpHistory, Partition: kafka.PartitionForKey(key, partitions), Key: key, From: from}
	for {
		resp, err := c.query(ctx, req)
		if err != nil {
			return err
		}
		for i := range resp.Records {
			if req.From = resp.Records[i].Offset + 1; !visit(recordOf(req, &resp.Records[i])) {
				return nil
			}
		}
		if !resp.More || len(resp.Records) == 0 {
			return nil
		}
	}
}

func recordOf(req *protocol.Request, r *protocol.Record) consumer.Record {
	rec := consumer.Record{
		Record:   rillog.Record{Topic: req.Topic, Key: req.Key, Value: r.Value},
		Position: rillog.Position{Partition: req.Partition, Offset: r.Offset}, LogAppendTime: r.LogAppendTime,
	}
	if r.Timestamp >= 0 {
		rec.Timestamp = time.UnixMilli(r.Timestamp)
	}
	for _, h := range r.Headers {
		rec.Headers = append(rec.Headers, rillog.Header(h))
	}
	return rec
}
