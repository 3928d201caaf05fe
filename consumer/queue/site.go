package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

const (
	clientID = "rillog-queue"
	// fetchBytes bounds what is read ahead in each partition.
	fetchBytes = 256 << 10
)

// site reaches the topics of one queue. It asks about one partition at a time,
// so that one without a leader holds up no other.
type site struct {
	conn   rillog.Conn
	names  names
	client *client.Client
	wall   clock.Wall
}

// newSite returns a site whose client must be closed.
func newSite(conn rillog.Conn, n names, wall clock.Wall) *site {
	return &site{conn: conn, names: n, wall: wall, client: client.New(conn.Dialer(), client.Options{ClientID: clientID})}
}

func newProducer(conn rillog.Conn) (*producer.Producer, error) {
	return producer.New(conn, producer.Config{ClientID: clientID, BatchSize: fetchBytes})
}

func (s *site) describe(ctx context.Context, name string) (topic *client.Topic, err error) {
	err = s.client.Retry(ctx, func() error {
		answer, err := s.client.Refresh(ctx, []string{name}, false)
		if err != nil {
			return err
		}
		if topic = answer.Topics[name]; errors.Is(topic.Err, rillog.ErrUnknownTopicOrPartition) {
			return client.Final(topic.Err)
		}
		return topic.Err
	})
	return topic, err
}

// The timestamps by which ListOffsets asks for the ends of a log.
const (
	atEnd   = -1
	atStart = -2
)

func (s *site) offset(ctx context.Context, tp consumer.TopicPartition, at int64) (offset int64, err error) {
	ask := kmsg.NewListOffsetsRequestTopicPartition()
	ask.Partition, ask.Timestamp = tp.Partition, at
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{ask}}}
	_, err = client.Call(ctx, s.client, client.Leader(tp.Topic, tp.Partition), req, func(resp *kmsg.ListOffsetsResponse) error {
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return fmt.Errorf("%w: the reply does not match the request", rillog.ErrUnknownServer)
		}
		offset = resp.Topics[0].Partitions[0].Offset
		return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
	})
	if err != nil {
		return 0, fmt.Errorf("list the offsets of %s-%d: %w", tp.Topic, tp.Partition, err)
	}
	return offset, nil
}

// extent returns the offsets that a partition holds.
func (s *site) extent(ctx context.Context, tp consumer.TopicPartition) (held span, err error) {
	if held.from, err = s.offset(ctx, tp, atStart); err == nil {
		held.to, err = s.offset(ctx, tp, atEnd)
	}
	return held, err
}

func readerConfig(tp consumer.TopicPartition, from int64) consumer.Config {
	return consumer.Config{
		Partitions: []consumer.TopicPartition{tp}, Start: consumer.AtOffset(from), ClientID: clientID,
		FetchMaxBytes: fetchBytes, PartitionMaxBytes: fetchBytes,
	}
}

// scan yields the records of a span that are still stored.
func (s *site) scan(ctx context.Context, tp consumer.TopicPartition, within span) iter.Seq2[consumer.Record, error] {
	return func(yield func(consumer.Record, error) bool) {
		if within.from >= within.to {
			return
		}
		cfg := readerConfig(tp, within.from)
		cfg.OutOfRange = consumer.ResetEarliest
		c, err := consumer.New(s.conn, cfg)
		if err != nil {
			yield(consumer.Record{}, err)
			return
		}
		defer closeReader(c)
		for rec, err := range c.CatchUp(ctx) {
			if err == nil && rec.Offset >= within.to || !yield(rec, err) {
				return
			}
		}
	}
}

// closeReader cannot block or fail: a consumer without a group has nothing to write.
func closeReader(c *consumer.Consumer) { _ = c.Close(context.Background()) }

// sendAll returns the outcome of each record.
func sendAll(ctx context.Context, p *producer.Producer, records []rillog.Record) []error {
	var mu sync.Mutex
	outcomes := slices.Repeat([]error{rillog.ErrOutcomeUnknown}, len(records))
	left, done := len(records), make(chan struct{})
	settle := func(i int, err error) {
		mu.Lock()
		defer mu.Unlock()
		outcomes[i] = err
		if left--; left == 0 {
			close(done)
		}
	}
	var refusal error // stops the rest, so that none overtakes the one refused
	for i, rec := range records {
		if refusal == nil {
			refusal = p.SendAsync(ctx, rec, func(_ rillog.Position, err error) { settle(i, err) })
		}
		if refusal != nil {
			settle(i, refusal)
		}
	}
	if len(records) == 0 || chans.Await(ctx, done) == nil {
		return outcomes
	}
	mu.Lock()
	defer mu.Unlock()
	known := slices.Clone(outcomes)
	for i, err := range known {
		if err == rillog.ErrOutcomeUnknown { //nolint:errorlint // the bare one marks a record that is still under way
			known[i] = client.Unknown(ctx.Err())
		}
	}
	return known
}
