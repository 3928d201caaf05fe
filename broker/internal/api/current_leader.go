package api

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// currentLeader returns the leader to name beside a partition's error code (KIP-951), so that
// the client can turn to it without asking for metadata. A zero id matches any topic.
func (d Data) currentLeader(from wire.Caller, tp rillog.TopicPartition, id rillog.TopicID, code int16) (leader metadata.Broker, epoch int32, ok bool) {
	if code != errcode.Of(rillog.ErrNotLeader) && code != errcode.Of(rillog.ErrFencedLeaderEpoch) {
		return leader, -1, false
	}
	image := d.View.Image()
	state, ok := image.Partition(tp)
	if !ok || id != (rillog.TopicID{}) && id != image.Topic(tp.Topic).ID {
		return leader, -1, false
	}
	// A broker hears of its roles before its image changes.
	if p, err := d.Replicas.Partition(tp); err == nil {
		if role := p.Role(); role.TopicID == image.Topic(tp.Topic).ID && role.LeaderEpoch > state.LeaderEpoch {
			state.Leader, state.LeaderEpoch = role.Leader, role.LeaderEpoch
		}
	}
	leader, ok = image.Broker(state.Leader)
	return leader, state.LeaderEpoch, ok && (from.Host == "" || leader.Port != 0)
}
