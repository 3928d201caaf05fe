package replica

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

// pair is broker 1 leading and broker 2 following, with itself as the network and the controller.
type pair struct {
	rillog.Dialer
	Reports
	leader, follower *Manager
	disks            [2]*simdisk.Disk
	roles            []partition.Role
	bytes, calls     atomic.Int64
	proposals        chan []partition.Proposal
}

func newPair(t *testing.T, partitions int32) *pair {
	p := &pair{proposals: make(chan []partition.Proposal, 100)}
	view := metadata.NewView()
	view.Apply(1, metadata.Delta{Full: true, Brokers: []metadata.Broker{{ID: 1}, {ID: 2}}})
	for i := range partitions {
		r := role(t, 1, i, nil)
		r.Replicas, r.ISR = []int32{1, 2}, []int32{1, 2}
		p.roles = append(p.roles, r)
	}
	for i, m := range []**Manager{&p.leader, &p.follower} {
		p.disks[i] = simdisk.New(1)
		*m = startAs(t.Context(), t, p.disks[i], Broker{ID: int32(i + 1), View: view, Dialer: p, Reports: p}, Config{DiskTimeout: time.Hour})
		assign(t, *m, p.roles...)
	}
	time.Sleep(time.Second)
	return p
}

func (p *pair) Dial(context.Context, rillog.Node, string) (rillog.Link, error) { return p, nil }
func (p *pair) Close() error                                                   { return nil }

func (p *pair) Send(_ context.Context, req kmsg.Request) (rillog.Reply, error) {
	body := req.AppendTo(nil)
	wait := p.leader.Replicate(body)
	return func(ctx context.Context) (kmsg.Response, error) {
		reply, err := wait(ctx)
		p.bytes.Add(int64(len(body) + len(reply.(*wire.PrivateReply).Body)))
		p.calls.Add(1)
		return reply, err
	}, nil
}

func (p *pair) AlterISR(_ context.Context, _ partition.BrokerSession, proposals []partition.Proposal) ([]partition.ProposalResult, error) {
	p.proposals <- proposals
	results := make([]partition.ProposalResult, len(proposals))
	for i := range results {
		results[i].Partition.PartitionEpoch = proposals[i].PartitionEpoch + 1
	}
	return results, nil
}

func (p *pair) SetBrokerStatus(context.Context, partition.BrokerSession, metadata.BrokerStatus) error {
	return nil
}

// produce appends to each partition as one request does, without waiting.
func (p *pair) produce(t *testing.T, size int, roles ...partition.Role) {
	for _, r := range roles {
		var b batch.Builder
		batch.Add(&b, time.Now().UnixMilli(), nil, make([]byte, size), nil)
		encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
		require.NoError(t, err)
		h, _ := p.leader.lookUp(r.TopicPartition)
		_, err = h.Append(t.Context(), partition.AppendRequest{Batch: encoded, LeaderEpoch: partition.AnyEpoch})
		require.NoError(t, err)
	}
	p.leader.StartSync()
	synctest.Wait()
}

func (p *pair) committed(r partition.Role) int64 {
	h, _ := p.leader.lookUp(r.TopicPartition)
	return h.Replica.Offsets().HighWatermark
}

func TestIdlePartitionsCostNoBytesAndStayInSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1000)
		p.bytes.Store(0)
		p.calls.Store(0)
		time.Sleep(time.Minute)
		require.InDelta(t, 120, p.calls.Load(), 1)
		require.Less(t, p.bytes.Load(), int64(120*20))
		due, more := p.leader.pending.take(true)
		require.False(t, more || len(due) > 0, "partitions are still being reviewed")

		p.bytes.Store(0)
		p.produce(t, 10, p.roles[500])
		require.EqualValues(t, 1, p.committed(p.roles[500]))
		require.Less(t, p.bytes.Load(), int64(200))
		time.Sleep(time.Minute)
		require.Empty(t, p.proposals)
	})
}

func TestAFollowerSyncsOnceForAllPartitionsOfAReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 16)
		p.produce(t, 10, p.roles...)
		var syncs atomic.Int64
		p.disks[1].Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync {
				syncs.Add(1)
			}
			return nil
		})
		p.produce(t, 10, p.roles...)
		require.EqualValues(t, 2, p.committed(p.roles[15]))
		require.EqualValues(t, 1, syncs.Load())
	})
}

func TestANewPartitionDoesNotWaitForAParkedFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		r := p.roles[0]
		r.Partition = 1
		assign(t, p.leader, r)
		assign(t, p.follower, r)
		p.produce(t, 10, r)
		require.EqualValues(t, 1, p.committed(r))
	})
}

func TestPartitionsThatFailStopNoOtherAndLeaveTheISRInOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 3)
		stop := func(r partition.Role) partition.Stop {
			return partition.Stop{TopicPartition: r.TopicPartition, TopicID: r.TopicID}
		}
		p.follower.Stop(t.Context(), []partition.Stop{stop(p.roles[0])})
		h, _ := p.follower.lookUp(p.roles[1].TopicPartition)
		h.Close(rillog.ErrCorrupt)
		p.produce(t, 10, p.roles...)
		require.EqualValues(t, 1, p.committed(p.roles[2]))
		require.Zero(t, p.committed(p.roles[1]))
		require.Len(t, <-p.proposals, 2)

		shrunk := p.roles[0]
		shrunk.ISR, shrunk.PartitionEpoch = []int32{1}, 1
		assign(t, p.leader, shrunk)
		require.Equal(t, Stats{Replicas: 3, Leaders: 3, UnderReplicated: 1, Shrinks: 1}, p.leader.Stats())
	})
}

func TestAFollowerThatWaitsOnTheLeadersDiskStaysInSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, gate := newPair(t, 2), make(chan struct{})
		p.disks[0].Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Read && strings.HasSuffix(op.Path, ".log") {
				<-gate
			}
			return nil
		})
		p.produce(t, 200<<10, p.roles[0])
		p.produce(t, 10, p.roles[1])
		time.Sleep(2 * time.Minute)
		close(gate)
		time.Sleep(time.Minute)
		require.EqualValues(t, 1, p.committed(p.roles[0]))
		require.Empty(t, p.proposals)
	})
}

func TestRequestsOutsideTheCurrentSessionAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		for want, req := range map[error]fetchRequest{
			rillog.ErrBrokerNotAvailable:       {From: partition.BrokerSession{ID: 9}},
			rillog.ErrStaleBrokerEpoch:         {From: partition.BrokerSession{ID: 2, Epoch: -1}, Session: 5},
			rillog.ErrFetchSessionNotFound:     {From: partition.BrokerSession{ID: 2}, Session: 5, Sequence: 1},
			rillog.ErrInvalidFetchSessionEpoch: {From: partition.BrokerSession{ID: 2}, Session: 1},
			rillog.ErrInvalidRequest:           {Allowance: -2},
		} {
			reply, err := p.leader.Replicate(req.AppendTo(nil))(t.Context())
			require.NoError(t, err)
			require.ErrorIs(t, reply.(*wire.PrivateReply).Err, want)
		}
		p.produce(t, 10, p.roles...)
		require.EqualValues(t, 1, p.committed(p.roles[0]))
	})
}

func TestNoReviewSeesAFollowersNewSessionWithoutItsLastDelay(t *testing.T) {
	view := metadata.NewView()
	view.Apply(1, metadata.Delta{Full: true, Brokers: []metadata.Broker{{ID: 1}, {ID: 2}}})
	m := startAs(t.Context(), t, simdisk.New(1), Broker{ID: 1, View: view}, Config{DiskTimeout: time.Hour})
	open := func(id int64) (*session, error) {
		return m.sessionFor(&fetchRequest{From: partition.BrokerSession{ID: 2}, Session: id})
	}
	first, err := open(1)
	require.NoError(t, err)
	delayed := time.Now()
	first.mu.Lock()
	first.times.LastDelayed = delayed
	first.mu.Unlock()

	done := make(chan error, 1)
	go func() {
		var err error
		for id := int64(2); id < 5000 && err == nil; id++ {
			_, err = open(id)
		}
		done <- err
	}()
	for len(done) == 0 {
		require.True(t, m.reviewInput(delayed).Followers[2].LastDelayed.Equal(delayed))
	}
	require.NoError(t, <-done)
}
