package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

// marking is one partition's marker. Its wait is set once the request's writes have ended.
type marking struct {
	name rillog.TopicPartition
	wait statelog.Wait[struct{}]
	code *int16
}

// writeTxnMarkers serves coordinators, and operators who abort a transaction that none will end.
func (t Transactions) writeTxnMarkers(ctx context.Context, _ wire.Caller, req *kmsg.WriteTxnMarkersRequest) rillog.Reply {
	var (
		markings []*marking
		overlap  partition.Overlap
	)
	resp := &kmsg.WriteTxnMarkersResponse{Version: req.Version}
	for _, m := range req.Markers {
		end := partition.MarkerRequest{
			Marker: partition.Marker{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, CoordinatorEpoch: m.CoordinatorEpoch, Commit: m.Committed},
			Bumped: req.Version >= 2 && m.TransactionVersion >= 2, LeaderEpoch: partition.AnyEpoch,
		}
		result := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, topic := range m.Topics {
			partitions := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			for i, p := range topic.Partitions {
				partitions[i].Partition = p
				markings = append(markings, &marking{name: rillog.TopicPartition{Topic: topic.Topic, Partition: p}, code: &partitions[i].ErrorCode})
				t.mark(ctx, markings[len(markings)-1], end, &overlap)
			}
			result.Topics = append(result.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: partitions})
		}
		resp.Markers = append(resp.Markers, result)
	}
	overlap.Wait()
	return func(ctx context.Context) (kmsg.Response, error) {
		ctx, cancel := context.WithTimeout(ctx, txn.MarkerTimeout)
		defer cancel()
		for _, m := range markings {
			_, err := m.wait(ctx)
			if errors.Is(err, rillog.ErrNotCoordinator) || errors.Is(err, rillog.ErrCoordinatorLoading) {
				err = rillog.ErrNotLeader
			}
			*m.code = errcode.Of(t.Data.explain(m.name, err))
		}
		return resp, nil
	}
}

func (t Transactions) mark(ctx context.Context, m *marking, end partition.MarkerRequest, overlap *partition.Overlap) {
	switch p, err := t.Data.Replicas.Partition(m.name); {
	case m.name.Topic == kafka.OffsetsTopic:
		m.wait = t.Groups.End(ctx, m.name.Partition, end)
	case kafka.IsInternal(m.name.Topic):
		m.wait = statelog.Refuse[struct{}](rillog.ErrInvalidTopic)
	case err != nil:
		m.wait = statelog.Refuse[struct{}](err)
	case overlap.Wants(p, 0):
		overlap.Go(p, func() { m.wait = appendMarker(ctx, p, end) })
	default:
		m.wait = appendMarker(ctx, p, end)
	}
}

func appendMarker(ctx context.Context, p *partition.Replica, end partition.MarkerRequest) statelog.Wait[struct{}] {
	appended, err := p.End(ctx, end)
	if err != nil {
		return statelog.Refuse[struct{}](err)
	}
	return func(ctx context.Context) (struct{}, error) { return struct{}{}, p.AwaitEnd(ctx, appended) }
}
