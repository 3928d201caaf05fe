package interop

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

func (s *server) dial(t *testing.T) rillog.Conn {
	t.Helper()
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{s.addr}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close(context.WithoutCancel(t.Context()))) })
	return conn
}

func writeWithRillog(t *testing.T, s *server, w writing) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var cfg producer.Config
	require.NoError(t, cfg.Set("compression.type", w.codec))
	p, err := producer.New(s.dial(t), cfg)
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close(ctx)) }()
	for _, m := range w.messages {
		r := rillog.Record{Topic: w.topic, Headers: []rillog.Header{{Key: "from", Value: []byte(w.topic)}}}
		r.Key, r.Value = m.bytes()
		require.NoError(t, p.SendAsync(ctx, r, func(_ rillog.Position, err error) { assert.NoError(t, err) }))
	}
	require.NoError(t, p.Flush(ctx))
}

func readWithRillog(t *testing.T, s *server, r reading) []record {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cfg := consumer.Config{Topics: r.topics, Group: r.group}
	if r.oneBatch {
		cfg.PartitionMaxBytes = 1
	}
	c, err := consumer.New(s.dial(t), cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, c.Close(ctx)) }()
	var records []record
	for m, err := range c.Records(ctx) {
		require.NoError(t, err, "after %d records", len(records))
		if records = append(records, recordOf(m)); len(records) == r.count {
			break
		}
	}
	require.NoError(t, c.Commit(ctx))
	return records
}

func recordOf(m consumer.Record) record {
	r := record{m.Topic, m.Partition, m.Offset, m.Timestamp.UnixMilli(), messageOf(m.Key, m.Value), ""}
	for _, h := range m.Headers {
		r.addHeader(h.Key, h.Value)
	}
	return r
}
