package faults

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
)

// view is what one broker process has told clients of the cluster.
type view struct {
	of           *broker.Broker
	controller   int32
	leaderEpochs map[partitionID]int32
}

// metadataOf does not wait, and returns nil for a broker that is down or not in the cluster.
func metadataOf(ctx context.Context, b *broker.Broker) *kmsg.MetadataResponse {
	ended, cancel := context.WithCancel(ctx)
	if cancel(); b == nil || b.Ready(ended) != nil {
		return nil
	}
	link, err := b.Dialer().Dial(ctx, rillog.Node{ID: b.ID()}, "monitor")
	if err != nil {
		return nil
	}
	defer func() { _ = link.Close() }() // it has its answer, or none is wanted
	reply, err := link.Send(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil
	}
	resp, _ := reply(ctx) // a broker that has just died has no answer
	told, _ := resp.(*kmsg.MetadataResponse)
	return told
}

// checkView wants a broker never to go back to an earlier leader epoch, as it would if it obeyed a deposed controller.
func (m *monitor) checkView(v *view, told *kmsg.MetadataResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range told.Topics {
		for _, p := range topic.Partitions {
			key := partitionID{topic.TopicID, p.Partition}
			if last, known := v.leaderEpochs[key]; known && p.LeaderEpoch < last {
				m.add(disordered, "broker %d tells clients that %v is in leader epoch %d, after %d; its controller is %d, after %d",
					v.of.ID(), topicPartition{*topic.Topic, p.Partition}, p.LeaderEpoch, last, told.ControllerID, v.controller)
				m.log.printf("!! %v", m.violations[len(m.violations)-1])
			}
			v.leaderEpochs[key] = p.LeaderEpoch
		}
	}
	v.controller = told.ControllerID
}

// watchViews asks each broker for its metadata once.
func (t *simRun) watchViews(ctx context.Context, views map[int32]*view) {
	for _, id := range t.cluster.IDs() {
		b := t.cluster.Broker(id)
		if told := metadataOf(ctx, b); told != nil {
			if views[id] == nil || views[id].of != b {
				views[id] = &view{of: b, leaderEpochs: map[partitionID]int32{}}
			}
			t.checkView(views[id], told)
		}
	}
}
