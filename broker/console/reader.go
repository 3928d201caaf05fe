package console

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	fetchBytes = 256 << 10
	// readBytes ends one call of read, however few rows it has.
	readBytes    = 8 << 20
	headersShown = 16
	// headersDecoded keeps a record made of empty headers from taking twenty times its size.
	headersDecoded = 10_000
)

// recordRow is a record, or with a Note something else that takes up offsets.
type recordRow struct {
	Partition int32
	Offset    int64
	// Time is zero for a record without one.
	Time        time.Time
	Key, Value  excerpt
	Headers     []header
	MoreHeaders int
	// TxnStatus is aborted or undecided, for a record that a read-committed consumer would not get.
	TxnStatus string
	Note      string
}

type header struct{ Key, Value excerpt }

// reader gathers rows from one partition, from next up to end. It joins no group and commits nothing.
type reader struct {
	tp        rillog.TopicPartition
	next, end int64
	// want is how many rows: the first, or with keepLast the last.
	want     int
	keepLast bool
	// matches picks records by key. Nil picks all, and markers too.
	matches func(key []byte) bool
	// index, if set, gives the matches in place of a scan.
	index *keyIndex
	// whole is for a record's own page, and keeps its key and value.
	whole      bool
	key, value []byte
	coder      *batch.Coder

	rows []recordRow
	// bytes is how much the last call of read fetched.
	bytes int
}

func (r *reader) done() bool { return r.next >= r.end || len(r.rows) == r.want && !r.keepLast }

func (r *reader) add(row recordRow) {
	row.Partition = r.tp.Partition
	r.rows = append(r.rows[max(len(r.rows)+1-r.want, 0):], row)
}

func (r *reader) read(ctx context.Context, cluster *client.Client) error {
	if r.index != nil {
		return r.readIndex(ctx)
	}
	for r.bytes = 0; !r.done() && r.bytes < readBytes; {
		// Only a read-committed fetch says what was aborted, and only the other kind reads past an open transaction.
		got, err := r.fetch(ctx, cluster, true)
		decided := len(got.RecordBatches) > 0
		if err == nil && !decided {
			got, err = r.fetch(ctx, cluster, false)
		}
		if err != nil {
			return fmt.Errorf("read %v at offset %d: %w", r.tp, r.next, err)
		}
		before := r.next
		if err := r.take(ctx, got, decided); err != nil {
			return err
		}
		if r.bytes += len(got.RecordBatches); r.next == before {
			r.next = r.end // compaction has left nothing up to there
		}
	}
	return nil
}

func (r *reader) fetch(ctx context.Context, cluster *client.Client, committed bool) (got kmsg.FetchResponseTopicPartition, err error) {
	topic, err := cluster.Topic(ctx, r.tp.Topic)
	if err != nil {
		return got, err
	}
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = r.tp.Partition, r.next, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.SessionEpoch = fetchBytes, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.tp.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	if committed {
		req.IsolationLevel = 1
	}
	_, err = client.Do(ctx, cluster, client.Leader(r.tp.Topic, r.tp.Partition), req, func(resp *kmsg.FetchResponse) error {
		if len(resp.Topics) == 1 && len(resp.Topics[0].Partitions) == 1 {
			got = resp.Topics[0].Partitions[0]
			return errcode.Decode(got.ErrorCode, nil)
		}
		return fmt.Errorf("%w: the reply does not match the request", rillog.ErrUnknownServer)
	})
	return got, err
}

func (r *reader) take(ctx context.Context, got kmsg.FetchResponseTopicPartition, decided bool) error {
	// ended is by producer, the offset of its latest marker so far.
	ended := map[int64]int64{}
	for rest := got.RecordBatches; len(rest) > 0 && !r.done(); {
		b, after, err := batch.Next(rest)
		if err == nil {
			err = b.Verify()
		}
		if rest = after; err != nil {
			return fmt.Errorf("read %v at offset %d: %w", r.tp, r.next, err)
		}
		if b.BaseOffset() >= r.end {
			r.next = r.end
			break
		}
		if b.Control() {
			ended[b.Producer().ID] = b.NextOffset()
			r.takeMarker(b)
			continue
		}
		txnStatus := ""
		if b.Transactional() && !decided {
			txnStatus = "undecided"
		}
		for _, a := range got.AbortedTransactions {
			if b.Transactional() && a.ProducerID == b.Producer().ID && ended[a.ProducerID] <= a.FirstOffset && a.FirstOffset <= b.BaseOffset() {
				txnStatus = "aborted"
			}
		}
		if r.takeRecords(ctx, b, txnStatus); ctx.Err() != nil {
			return fmt.Errorf("read %v at offset %d: %w", r.tp, r.next, context.Cause(ctx))
		}
	}
	return nil
}

func (r *reader) takeMarker(b batch.Batch) {
	if marker, ok := b.Marker(); ok && r.matches == nil {
		note := map[bool]string{true: "commit", false: "abort"}[marker.Commit]
		r.add(recordRow{
			Offset: b.BaseOffset(), Time: timeOf(b.MaxTimestamp()), Note: fmt.Sprintf("%s marker of producer %d", note, marker.ProducerID),
		})
	}
	r.next = max(r.next, b.NextOffset())
}

func (r *reader) takeRecords(ctx context.Context, b batch.Batch, txnStatus string) {
	err := r.coder.Unpack(ctx, b, func(cursor batch.Cursor) error {
		for rec := new(batch.Record); !r.done() && cursor.Next(rec); {
			if rec.Offset < r.next {
				continue
			}
			r.next = min(rec.Offset+1, r.end)
			if rec.Offset < r.end && (r.matches == nil || r.matches(rec.Key)) {
				r.add(r.row(rec, txnStatus))
			}
		}
		return cursor.Err()
	})
	if r.done() || ctx.Err() != nil {
		return
	}
	if err != nil {
		r.add(recordRow{
			Offset: max(r.next, b.BaseOffset()), Time: timeOf(b.MaxTimestamp()),
			Note: fmt.Sprintf("not shown, up to offset %d: %v", b.LastOffset(), err),
		})
	}
	r.next = min(max(r.next, b.NextOffset()), r.end)
}

func (r *reader) row(rec *batch.Record, txnStatus string) recordRow {
	row, shown := recordRow{Offset: rec.Offset, Time: timeOf(rec.Timestamp), TxnStatus: txnStatus}, excerptBytes
	if r.whole {
		r.key, r.value, shown = bytes.Clone(rec.Key), bytes.Clone(rec.Value), wholeBytes
		row.Key, row.Value = documentOf(rec.Key), documentOf(rec.Value)
	} else {
		row.Key, row.Value = excerptOf(rec.Key, shown), excerptOf(rec.Value, shown)
	}
	if rec.HeaderCount <= headersDecoded {
		row.Headers = headersOf(batch.Headers(rec), shown)
	}
	row.MoreHeaders = rec.HeaderCount - len(row.Headers)
	return row
}

func headersOf(all []rillog.Header, shown int) (headers []header) {
	for _, h := range first(all, headersShown) {
		headers = append(headers, header{excerptOf([]byte(h.Key), shown/headersShown), excerptOf(h.Value, shown/8)})
	}
	return headers
}

func timeOf(millis int64) time.Time {
	if millis < 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}
