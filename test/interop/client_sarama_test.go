package interop

import (
	"context"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

func writeWithSarama(t *testing.T, s *server, w writing) {
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	require.NoError(t, cfg.Producer.Compression.UnmarshalText([]byte(w.codec)))
	p, err := sarama.NewSyncProducer([]string{s.addr}, cfg)
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close()) }()

	var messages []*sarama.ProducerMessage
	for _, m := range w.messages {
		key, value := m.bytes()
		messages = append(messages, &sarama.ProducerMessage{
			Topic: w.topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value),
			Headers: []sarama.RecordHeader{{Key: []byte("from"), Value: []byte(w.topic)}},
		})
	}
	require.NoError(t, p.SendMessages(messages))
}

func readWithSarama(t *testing.T, s *server, r reading) []record {
	cfg := sarama.NewConfig()
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Return.Errors = true
	if r.oneBatch {
		cfg.Consumer.Fetch.Default = 1
	}
	group, err := sarama.NewConsumerGroup([]string{s.addr}, r.group, cfg)
	require.NoError(t, err)
	defer func() { require.NoError(t, group.Close()) }()

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	reader := &saramaReader{count: r.count, done: cancel}
	require.NoError(t, group.Consume(ctx, r.topics, reader))
	return reader.records
}

// saramaReader calls done once it has count records.
type saramaReader struct {
	count int
	done  func()

	mu      sync.Mutex
	records []record
}

func (*saramaReader) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaReader) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (r *saramaReader) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		session.MarkMessage(m, "")
		rec := record{m.Topic, m.Partition, m.Offset, m.Timestamp.UnixMilli(), messageOf(m.Key, m.Value), ""}
		for _, h := range m.Headers {
			rec.addHeader(string(h.Key), h.Value)
		}
		r.mu.Lock()
		if r.records = append(r.records, rec); len(r.records) == r.count {
			r.done()
		}
		r.mu.Unlock()
	}
	return nil
}
