package producer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

func open(tb testing.TB, conn rillog.Conn, cfg producer.Config) *producer.Producer {
	tb.Helper()
	p, err := producer.New(conn, cfg)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, p.Close(context.WithoutCancel(tb.Context()))) })
	return p
}

func record(topic, value string) rillog.Record {
	return rillog.Record{Topic: topic, Value: []byte(value)}
}

func send(t *testing.T, p *producer.Producer, rec rillog.Record) rillog.Position {
	t.Helper()
	pos, err := p.Send(t.Context(), rec)
	require.NoError(t, err)
	return pos
}

func requireNotDone(t *testing.T, pos rillog.Position, err, kind error) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
	require.EqualValues(t, -1, pos.Offset)
}

func requireUnknown(t *testing.T, pos rillog.Position, err, kind error) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
	require.EqualValues(t, -1, pos.Offset)
}

type outcome struct {
	value string
	pos   rillog.Position
	err   error
}

// outcomes records callbacks, in the order they ran.
type outcomes struct {
	mu   sync.Mutex
	list []outcome
}

func (o *outcomes) send(t *testing.T, p *producer.Producer, rec rillog.Record) {
	t.Helper()
	value := string(rec.Value)
	require.NoError(t, p.SendAsync(t.Context(), rec, func(pos rillog.Position, err error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.list = append(o.list, outcome{value, pos, err})
	}))
}

func (o *outcomes) flush(t *testing.T, p *producer.Producer) []outcome {
	t.Helper()
	require.NoError(t, p.Flush(t.Context()))
	return o.all()
}

func (o *outcomes) all() []outcome {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.list
}

// requireWrittenInOrder checks that every record was acknowledged, and is stored
// once, where its callback said, and with nothing after it.
func requireWrittenInOrder(t *testing.T, conn rillog.Conn, topic string, first int, got []outcome) {
	t.Helper()
	stored := values(t, conn, topic, 0)
	require.Len(t, stored, first+len(got))
	for i, o := range got {
		require.NoError(t, o.err, "record %d", i)
		require.EqualValues(t, first+i, o.pos.Offset)
		require.Equal(t, o.value, stored[first+i])
	}
}

// padded is a value of this size that starts with n.
func padded(n, size int) string { return fmt.Sprintf("%-*d", size, n) }

// batches reads a partition with plain fetches, so that tests see what was stored.
func batches(t *testing.T, conn rillog.Conn, topic string, partition int32) []batch.Batch {
	t.Helper()
	c := client.New(conn.Dialer(), client.Options{})
	defer c.Close()
	known, err := c.Topic(t.Context(), topic)
	require.NoError(t, err)
	var all []batch.Batch
	for from := int64(0); ; {
		want := kmsg.NewFetchRequestTopicPartition()
		want.Partition, want.FetchOffset, want.PartitionMaxBytes = partition, from, 16<<20
		req := kmsg.NewPtrFetchRequest()
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: known.ID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
		resp, err := client.Call(t.Context(), c, client.Leader(topic, partition), req, func(resp *kmsg.FetchResponse) error {
			return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
		})
		require.NoError(t, err)
		got := resp.Topics[0].Partitions[0]
		for b, rest, err := batch.Next(got.RecordBatches); err == nil; b, rest, err = batch.Next(rest) {
			require.NoError(t, b.Verify())
			all, from = append(all, b), b.NextOffset()
		}
		if from >= got.HighWatermark {
			return all
		}
	}
}

func records(t *testing.T, conn rillog.Conn, topic string, partition int32) []batch.Record {
	t.Helper()
	var (
		all   []batch.Record
		coder batch.Coder
	)
	for _, b := range batches(t, conn, topic, partition) {
		cursor, err := b.Records(&coder, batch.MaxSize)
		require.NoError(t, err)
		for rec := (batch.Record{}); cursor.Next(&rec); {
			all = append(all, rec)
		}
		require.NoError(t, cursor.Err())
	}
	return all
}

func values(t *testing.T, conn rillog.Conn, topic string, partition int32) []string {
	t.Helper()
	var all []string
	for _, rec := range records(t, conn, topic, partition) {
		all = append(all, string(rec.Value))
	}
	return all
}

// awaitRecords waits for records sent with acks=0, whose arrival nothing announces.
func awaitRecords(t *testing.T, conn rillog.Conn, topic string, count int) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); len(records(t, conn, topic, 0)) < count; {
		require.True(t, time.Now().Before(deadline), "records were lost")
	}
}
