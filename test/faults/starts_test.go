package faults

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// earliestTimestamp is how ListOffsets asks for the start of a log.
const earliestTimestamp = -2

// watchStarts returns a Conn that reports each log start which a broker gives its clients.
// Sampling the replicas would miss the start of one that dies just after it has answered.
func watchStarts(conn rillog.Conn, told func(topicPartition, int64)) rillog.Conn {
	return wire.NewConn(startsDialer{conn.Dialer(), told})
}

type startsDialer struct {
	rillog.Dialer
	told func(topicPartition, int64)
}

func (d startsDialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return &startsLink{link, d.told}, nil
}

type startsLink struct {
	rillog.Link
	told func(topicPartition, int64)
}

func (l *startsLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	reply, err := l.Link.Send(ctx, req)
	list, ok := req.(*kmsg.ListOffsetsRequest)
	if err != nil || !ok {
		return reply, err
	}
	var asked []topicPartition
	for _, topic := range list.Topics {
		for _, p := range topic.Partitions {
			if p.Timestamp == earliestTimestamp {
				asked = append(asked, topicPartition{topic.Topic, p.Partition})
			}
		}
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := reply(ctx)
		if found, ok := resp.(*kmsg.ListOffsetsResponse); ok {
			for _, topic := range found.Topics {
				for _, p := range topic.Partitions {
					if at := (topicPartition{topic.Topic, p.Partition}); p.ErrorCode == 0 && slices.Contains(asked, at) {
						l.told(at, p.Offset)
					}
				}
			}
		}
		return resp, err
	}, nil
}
