package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// dial gives a client for one lookup. Close it.
func (c *Console) dial() *client.Client {
	return client.New(c.conn.Dialer(), client.Options{ClientID: "rillog-console"})
}

func partitionsOf(t *metadata.Topic, from, to int) (partitions []rillog.TopicPartition) {
	for i := from; i < to; i++ {
		partitions = append(partitions, rillog.TopicPartition{Topic: t.Name, Partition: int32(i)})
	}
	return partitions
}

// offsets asks each leader once for the offsets that go with a timestamp. It
// returns the answers that it got, and one of the reasons for the rest.
func (c *Console) offsets(ctx context.Context, image *metadata.Image, partitions []rillog.TopicPartition, timestamp int64) (map[rillog.TopicPartition]int64, error) {
	var failure error
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	for _, tp := range partitions {
		p, ok := image.Partition(tp)
		if !ok || p.Leader == metadata.NoBroker {
			failure = cmp.Or(failure, fmt.Errorf("%v: %w", tp, rillog.ErrLeaderNotAvailable))
			continue
		}
		if requests[p.Leader] == nil {
			requests[p.Leader] = kmsg.NewPtrListOffsetsRequest()
		}
		req := requests[p.Leader]
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != tp.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: tp.Topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{
			Partition: tp.Partition, Timestamp: timestamp, CurrentLeaderEpoch: partition.AnyEpoch,
		})
	}

	cluster := c.dial()
	defer cluster.Close()
	var mu sync.Mutex
	found, leaders := map[rillog.TopicPartition]int64{}, slices.Sorted(maps.Keys(requests))
	readonly.Each(len(leaders), func(i int) {
		resp, err := client.Do[*kmsg.ListOffsetsResponse](ctx, cluster, client.Broker(leaders[i]), requests[leaders[i]], nil)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("ask broker %d for offsets: %w", leaders[i], err))
			return
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				tp := rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				if err := errcode.Decode(p.ErrorCode, nil); err != nil {
					failure = cmp.Or(failure, fmt.Errorf("%v: %w", tp, err))
				} else if image.Topic(t.Topic) != nil {
					found[tp] = p.Offset
				}
			}
		}
	})
	return found, failure
}

// bounds asks for both at once, so that a leader that does not answer does not use up the time for the second.
func (c *Console) bounds(ctx context.Context, image *metadata.Image, partitions []rillog.TopicPartition) (starts, ends map[rillog.TopicPartition]int64, err error) {
	var startErr error
	var asking sync.WaitGroup
	asking.Go(func() { starts, startErr = c.offsets(ctx, image, partitions, kafka.LookupStart) })
	ends, err = c.offsets(ctx, image, partitions, kafka.LookupEnd)
	asking.Wait()
	return starts, ends, cmp.Or(err, startErr)
}

func offsetIn(found map[rillog.TopicPartition]int64, tp rillog.TopicPartition) int64 {
	if offset, ok := found[tp]; ok {
		return offset
	}
	return -1
}
