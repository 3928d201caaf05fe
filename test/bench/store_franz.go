package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rillog/rillog/producer"
)

// franzStore is a new topic on any Kafka address, through franz-go. Nothing in
// it depends on which broker answers.
type franzStore struct {
	addr, topic string
	partitions  uint64
	client      *kgo.Client
	events      bool
	// records holds *kgo.Record with their values, so that the client leaves the cores to the broker.
	records sync.Pool
}

func franzClient(addr string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more,
		kgo.SeedBrokers(addr), kgo.DisableClientMetrics(),
		// A partition that is not ready yet must not cost the default pauses.
		kgo.MetadataMinAge(retryPause), kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
	)...)
}

// openFranz creates the topic. Only senders that do not wait gain by lingering.
func openFranz(ctx context.Context, addr, topic string, s spec, linger time.Duration) (*franzStore, error) {
	partitioner, codec := kgo.ManualPartitioner(), kgo.NoCompression()
	if s.Events != nil {
		partitioner = kgo.StickyKeyPartitioner(nil)
		codec = map[producer.Compression]kgo.CompressionCodec{producer.Gzip: kgo.GzipCompression(), producer.Zstd: kgo.ZstdCompression()}[s.Events.Codec]
	}
	client, err := franzClient(addr,
		kgo.RecordPartitioner(partitioner), kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(linger), kgo.RecordDeliveryTimeout(waitTimeout),
	)
	if err != nil {
		return nil, err
	}
	flushEvery := "1"
	if s.NoSync {
		flushEvery = strconv.FormatInt(math.MaxInt64, 10)
	}
	// A broker that is starting may listen before it takes topics.
	err = retry(ctx, func(ctx context.Context) error {
		_, err := kadm.NewClient(client).CreateTopic(ctx, int32(s.Partitions), 1, map[string]*string{"flush.messages": &flushEvery}, topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil // by a try that ran out of time
		}
		return err
	})
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("create topic: %w", err)
	}
	return newFranzStore(addr, topic, s, client), nil
}

func newFranzStore(addr, topic string, s spec, client *kgo.Client) *franzStore {
	f := &franzStore{addr: addr, topic: topic, partitions: uint64(s.Partitions), client: client, events: s.Events != nil}
	f.records.New = func() any { return new(kgo.Record) }
	return f
}

func (f *franzStore) record(value []byte) *kgo.Record {
	r := f.records.Get().(*kgo.Record)
	*r = kgo.Record{Topic: f.topic, Partition: int32(stampOf(value) % f.partitions), Value: append(r.Value[:0], value...), Headers: r.Headers[:0]}
	if f.events {
		r.Key, r.Headers = eventKey(r.Value), append(r.Headers, kgo.RecordHeader{Key: eventHeader, Value: eventID(r.Value)})
	}
	return r
}

func (f *franzStore) send(ctx context.Context, value []byte) error {
	r := f.record(value)
	defer f.records.Put(r)
	return f.client.ProduceSync(ctx, r).FirstErr()
}

func (f *franzStore) sendAll(ctx context.Context, next source) error {
	var failed atomic.Pointer[error]
	done := func(r *kgo.Record, err error) {
		if f.records.Put(r); err != nil {
			failed.CompareAndSwap(nil, new(err))
		}
	}
	for value := next(); value != nil && failed.Load() == nil; value = next() {
		f.client.Produce(ctx, f.record(value), done)
	}
	if err := f.client.Flush(ctx); err != nil || failed.Load() == nil {
		return err
	}
	return *failed.Load()
}

func (f *franzStore) read(ctx context.Context, visit func([]byte) bool) error {
	ends, err := kadm.NewClient(f.client).ListEndOffsets(ctx, f.topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	unread := maps.Clone(ends[f.topic])
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	reader, err := franzClient(f.addr, kgo.ConsumeTopics(f.topic), kgo.FetchMaxWait(retryPause))
	if err != nil {
		return err
	}
	defer reader.Close()
	for more := true; more && len(unread) > 0; {
		poll, cancel := context.WithTimeout(ctx, waitTimeout)
		fetches := reader.PollFetches(poll)
		if cancel(); fetches.Err() != nil {
			return fetches.Err()
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if n := len(p.Records); n > 0 && p.Records[n-1].Offset+1 >= unread[p.Partition].Offset {
				delete(unread, p.Partition)
			}
			for _, r := range p.Records {
				more = more && visit(r.Value)
			}
		})
	}
	return nil
}

// follow fetches records as they arrive and drops them, until stop is called.
func (f *franzStore) follow(ctx context.Context) (stop func(), err error) {
	reader, err := franzClient(f.addr, kgo.ConsumeTopics(f.topic), kgo.FetchMaxWait(retryPause))
	if err != nil {
		return nil, err
	}
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil && !reader.PollFetches(ctx).IsClientClosed() {
			continue
		}
	})
	return func() { reader.Close(); polling.Wait() }, nil
}

// close deletes the topic.
func (f *franzStore) close(ctx context.Context) error {
	defer f.client.Close()
	_, err := kadm.NewClient(f.client).DeleteTopic(ctx, f.topic)
	return err
}
