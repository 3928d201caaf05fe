package interop

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func writeWithFranz(t *testing.T, s *server, w writing) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for _, m := range w.messages {
		r := &kgo.Record{Topic: w.topic, Headers: []kgo.RecordHeader{{Key: "from", Value: []byte(w.topic)}}}
		r.Key, r.Value = m.bytes()
		records = append(records, r)
	}
	p := s.franz(t, kgo.ProducerBatchCompression(franzCodecs[w.codec]))
	require.NoError(t, p.ProduceSync(ctx, records...).FirstErr())
}

func readWithFranz(t *testing.T, s *server, r reading) []record {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	options := []kgo.Opt{kgo.ConsumerGroup(r.group), kgo.ConsumeTopics(r.topics...)}
	if r.oneBatch {
		options = append(options, kgo.FetchMaxPartitionBytes(1))
	}
	c := s.franz(t, options...)
	var records []record
	for len(records) < r.count {
		fetches := c.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d records", len(records))
		for m := range fetches.RecordsAll() {
			rec := record{m.Topic, m.Partition, m.Offset, m.Timestamp.UnixMilli(), messageOf(m.Key, m.Value), ""}
			for _, h := range m.Headers {
				rec.addHeader(h.Key, h.Value)
			}
			records = append(records, rec)
		}
	}
	require.NoError(t, c.CommitUncommittedOffsets(ctx))
	require.NoError(t, c.LeaveGroupContext(ctx))
	return records
}
