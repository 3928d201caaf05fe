package partition

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// node is one of three replicas whose messages the test carries by hand.
type node struct {
	*fixture
	id         int32
	session    *SessionPartition
	purgeToken int64
}

type trio struct {
	t       *testing.T
	role    Role
	a, b, c *node
}

func withTrio(t *testing.T, settings map[string]string, test func(*testing.T, *trio)) {
	synctest.Test(t, func(t *testing.T) {
		cfg, err := topicconfig.Parse(settings)
		require.NoError(t, err)
		r := &trio{t: t, role: Role{
			TopicPartition: rillog.TopicPartition{Topic: "t"}, TopicID: rillog.TopicID{1},
			Leader: NoLeader, Replicas: []int32{1, 2, 3}, MinISR: 1, Config: cfg,
		}}
		for i, n := range []**node{&r.a, &r.b, &r.c} {
			*n = &node{fixture: &fixture{t: t}, id: int32(i + 1)}
			(*n).boot(simdisk.New(uint64(i)), r.role)
		}
		test(t, r)
	})
}

func (n *node) boot(disk *simdisk.Disk, role Role) {
	store, err := log.Open(n.t.Context(), "/data", log.StoreConfig{FS: disk})
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = store.Close(context.Background()) }) // its disk may be dead
	role.Leader, n.disk, n.session = NoLeader, disk, nil
	opened, err := Open(n.t.Context(), newHost(store, n.id), role)
	require.NoError(n.t, err)
	n.Replica = opened
}

func (n *node) powerCycle() { n.boot(n.disk.PowerOff(), n.Role()) }

// elect starts an epoch, in which the first of the ISR leads.
func (r *trio) elect(isr ...*node) {
	r.role.Leader, r.role.ISR = isr[0].id, nil
	r.role.LeaderEpoch++
	r.role.PartitionEpoch++
	for _, n := range isr {
		r.role.ISR = append(r.role.ISR, n.id)
	}
	for _, n := range []*node{r.a, r.b, r.c} {
		require.NoError(r.t, n.SetRole(r.t.Context(), r.role))
		n.session, n.purgeToken = nil, 0
	}
}

// write appends a batch of the keys, and waits for the leader's own disk.
func (n *node) write(keys ...string) Appended {
	n.t.Helper()
	return n.writeBatch(n.encode(batch.NoProducer(), time.Now().UnixMilli(), keys...))
}

func (n *node) writeBatch(b []byte) Appended {
	n.t.Helper()
	a, err := n.append(b)
	require.NoError(n.t, err)
	require.NoError(n.t, n.log.Sync(n.t.Context()))
	return a
}

// ask reports to the leader, and returns its answer without applying it.
func (n *node) ask(leader *node, bytes int) (FollowerReply, bool) {
	n.t.Helper()
	if n.session == nil {
		n.session = &SessionPartition{Follower: BrokerSession{ID: n.id}, Queue: NewSessionQueue()}
	}
	at, err := n.SyncedPosition(n.t.Context())
	require.NoError(n.t, err)
	at.PurgeToken = n.purgeToken
	n.session.Position = at
	leader.UpdateFollower(n.session, time.Now())
	s, status := leader.ReadForFollower(n.t.Context(), n.session, ReadLimits{Bytes: bytes, Leader: Unlimited, Follower: Unlimited})
	return s, status == HasReply
}

// fetch is one round, and reports whether the leader had anything to say.
func (n *node) fetch(leader *node, bytes int) bool {
	n.t.Helper()
	s, replied := n.ask(leader, bytes)
	if replied {
		require.NoError(n.t, n.Apply(n.t.Context(), n.Role().LeaderEpoch, s))
		if s.Action == ActionRestart {
			n.purgeToken = s.PurgeToken
		}
	}
	return replied
}

func (n *node) catchUp(leader *node) {
	n.t.Helper()
	for rounds := 0; n.fetch(leader, 1<<20); rounds++ {
		require.Less(n.t, rounds, 100)
	}
	require.Equal(n.t, leader.Offsets(), n.Offsets())
}

// keys lists the whole log, as OFFSET:KEY.
func (n *node) keys() (keys []string) {
	for e, err := range n.log.Entries(n.t.Context(), n.Offsets().Start) {
		require.NoError(n.t, err)
		keys = append(keys, fmt.Sprint(e.Offset, ":", string(e.Key)))
	}
	return keys
}
