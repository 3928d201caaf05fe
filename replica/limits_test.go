package replica

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

func TestAFetchIsBoundedWhateverIsAsked(t *testing.T) {
	m, r := start(t.Context(), t, simdisk.New(1)), role(t, 1, 0, map[string]string{"max.message.bytes": "9000000"})
	assign(t, m, r)
	p, err := m.Partition(r.TopicPartition)
	require.NoError(t, err)
	encode := func(value int) batch.Batch {
		var b batch.Builder
		batch.Add(&b, m.store.Clock()().UnixMilli(), nil, make([]byte, value), nil)
		encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
		require.NoError(t, err)
		return encoded
	}
	half := 16<<20 - len(encode(8<<20))
	for _, value := range []int{half, half, half + 1} {
		a, err := p.Append(t.Context(), partition.AppendRequest{Batch: encode(value), LeaderEpoch: partition.AnyEpoch})
		require.NoError(t, err)
		require.NoError(t, p.Await(t.Context(), a))
	}
	for offset, want := range []int{16 << 20, 8 << 20} {
		set := fetchSet(1, 1<<30, r)
		set.Parts[0].Offset, set.Parts[0].MaxBytes = int64(offset), 1<<30
		require.NoError(t, m.Fetch(t.Context(), set))
		size := len(set.Parts[0].Batches)
		require.Equal(t, want, size)
	}
}

// supplied gives a leader's partitions batches of these sizes, and returns how
// many bytes of each are in its first reply to a follower.
func replied(t *testing.T, partitions ...[]int) (sizes []int) {
	view := metadata.NewView()
	view.Apply(1, metadata.Delta{Full: true, Brokers: []metadata.Broker{{ID: 1}, {ID: 2}}})
	synctest.Test(t, func(t *testing.T) {
		leader := startAs(t.Context(), t, simdisk.New(1), Broker{ID: 1, View: view, Reports: &pair{proposals: make(chan []partition.Proposal, 100)}}, Config{})
		p, req := &pair{leader: leader}, fetchRequest{From: partition.BrokerSession{ID: 2}, Allowance: partition.Unlimited}
		zeros := make([]byte, 5<<20)
		for i, batches := range partitions {
			r := role(t, 1, int32(i), map[string]string{"max.message.bytes": "9000000"})
			r.Replicas, r.ISR = []int32{1, 2}, []int32{1, 2}
			assign(t, leader, r)
			for _, size := range batches {
				p.produce(t, 2*size-batch.SizeAlone(nil, zeros[:size], nil), r)
			}
			req.Reports = append(req.Reports, fetchReport{
				Slot: int32(i), Replica: partition.Ref{TopicPartition: r.TopicPartition, TopicID: r.TopicID}, Position: partition.Position{LastEpoch: -1},
			})
		}
		reply, err := leader.Replicate(req.AppendTo(nil))(t.Context())
		require.NoError(t, err)
		replies, err := decodeReply(nil, reply.(*wire.PrivateReply).Body)
		require.NoError(t, err)
		for _, s := range replies {
			require.NoError(t, s.Err)
			sizes = append(sizes, len(s.Data))
		}
	})
	return sizes
}

func TestAReplyToAFollowerMayFillItsLimitsAndTheRestWaits(t *testing.T) {
	const share, small = 4 << 20, 1000
	require.Equal(t, []int{share, share - small, share + 1},
		replied(t, []int{share - small, small}, []int{share - small, small + 1}, []int{share + 1}), "a partition's share")

	filled := func(last ...[]int) []int {
		return replied(t, append([][]int{{share}, {share}, {share}, {share - 2*small}}, last...)...)[4:]
	}
	require.Equal(t, []int{2 * small}, filled([]int{small, small}, []int{small}))
	require.Equal(t, []int{small, 2 * small}, filled([]int{small, small + 1}, []int{2 * small}, []int{small}), "a first batch is whole while there is any room")
}

func TestAThrottleLetsItsRatePassAndPausesForOneMoreByte(t *testing.T) {
	const setting, rate = "leader.replication.throttled.rate", 1000
	view, began := metadata.NewView(), time.Unix(1, 0)
	allowed, _ := new(throttle).allowance(view, began)
	require.Equal(t, partition.Unlimited, allowed)
	view.Apply(1, metadata.Delta{Shared: &metadata.Shared{Values: map[string][]byte{
		metadata.ClusterSettingsKey: fmt.Appendf(nil, `{"version":1,"config":{%q:"%d"}}`, setting, rate),
	}}})
	for _, idle := range []time.Duration{time.Second, time.Hour} {
		th, now := &throttle{setting: setting}, began.Add(idle)
		th.allowance(view, began)
		allowed, _ := th.allowance(view, now)
		require.Equal(t, rate, allowed, "it saves up for a second at most")
		th.spend(rate)
		_, pause := th.allowance(view, now)
		require.Zero(t, pause)
		th.spend(1)
		allowed, pause = th.allowance(view, now)
		require.Zero(t, allowed)
		allowed, _ = th.allowance(view, now.Add(pause))
		require.Positive(t, allowed)
	}
}
