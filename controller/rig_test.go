package controller_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/test/coordinators"
)

// node is one broker's controller, with a recorder for the rest of the broker.
type node struct {
	*controller.Engine // nil while it is down
	cfg                controller.Config
	host               controller.Host
	coord              *interceptedCoordinator
	peer               *recorder
}

// rig is nodes on one real coordinator. The embedded one is broker 1, or after settle the controller.
type rig struct {
	*node
	coordinators.Store
	t      *testing.T
	handle coordinator.Coordinator
	nodes  map[int32]*node
	peers  sync.Map
}

// withRig runs a test on each backend, with a lone controller that is ready.
func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	withBrokers(t, 1, test)
}

// withBrokers has brokers 1 to n, of which 1 is the controller.
func withBrokers(t *testing.T, n int32, test func(t *testing.T, r *rig)) {
	t.Helper()
	coordinators.OnEachBackend(t, func(t *testing.T, b coordinators.Backend) { test(t, startRig(t, b, n)) })
}

func startRig(t *testing.T, b coordinators.Backend, n int32) *rig {
	r := newRig(t, b, 1)
	require.NoError(t, r.start())
	for id := range n - 1 {
		r.up(id + 2)
	}
	return r
}

func newRig(t *testing.T, b coordinators.Backend, seed uint64) *rig {
	r := &rig{t: t, Store: b.NewStore(seed), nodes: map[int32]*node{}}
	r.node = r.broker(1)
	t.Cleanup(r.stop)
	return r
}

// broker makes one that is down if there is none.
func (r *rig) broker(id int32) *node {
	if r.nodes[id] == nil {
		n := &node{coord: new(interceptedCoordinator), peer: newRecorder()}
		n.host = controller.Host{Self: metadata.Broker{ID: id, Directory: fmt.Sprint("disk-", id)}, Reach: func(b metadata.Broker) (controller.Peer, error) {
			peer, _ := r.peers.Load(b.ID)
			return peer.(*recorder), nil
		}}
		r.nodes[id] = n
		r.peers.Store(id, n.peer)
	}
	return r.nodes[id]
}

func (r *rig) launch(n *node) {
	if r.handle == nil {
		r.handle = r.Open(r.t)
	}
	n.coord.Coordinator, n.host.View = r.handle, n.peer.boot()
	var err error
	n.Engine, err = controller.Start(r.t.Context(), n.coord, n.cfg)
	require.NoError(r.t, err)
	require.NoError(r.t, n.Attach(n.host))
}

func (r *rig) start() error {
	r.launch(r.node)
	return r.Ready(r.t.Context())
}

// halt ignores errors, since the disk may be dead.
func (n *node) halt() {
	if n.Engine != nil {
		_ = n.Close(context.Background())
		n.Engine = nil
	}
}

// stop ends the whole cluster as one: a broker that is elected meanwhile records no deaths.
func (r *rig) stop() {
	refuse := func(func() error) error { return rillog.ErrNotController }
	for _, n := range r.nodes {
		if n != r.node {
			defer n.coord.onCommit.Store(n.coord.onCommit.Swap(&refuse))
		}
	}
	r.halt()
	for _, n := range r.nodes {
		n.halt()
	}
	if r.handle != nil {
		_ = r.handle.Close(context.Background())
		r.handle = nil
	}
}

func (r *rig) restart() {
	r.stop()
	require.NoError(r.t, r.start())
}

// up starts brokers one after another.
func (r *rig) up(ids ...int32) {
	r.t.Helper()
	for _, id := range ids {
		r.launch(r.broker(id))
		r.settle()
	}
}

// down ends brokers one after another, with no handover.
func (r *rig) down(ids ...int32) {
	r.t.Helper()
	for _, id := range ids {
		r.nodes[id].halt()
		r.settle()
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (r *rig) untilRoles(n int) {
	r.t.Helper()
	r.until(fmt.Sprint("there are ", n, " roles"), func() bool { return len(r.peer.roles()) == n })
}

// letRetriesRun is for showing that something does not happen.
func (r *rig) letRetriesRun() { time.Sleep(1200 * time.Millisecond) }

// settle waits until a controller knows of just the running brokers, and has told them everything.
func (r *rig) settle() {
	r.t.Helper()
	r.until("the cluster settles", func() bool {
		var sessions []partition.BrokerSession
		for id, n := range r.nodes {
			if n.Engine != nil {
				sessions = append(sessions, r.session(id))
			}
		}
		return slices.ContainsFunc(sessions, func(l partition.BrokerSession) bool {
			r.node = r.nodes[l.ID]
			return controller.Settled(r.t.Context(), r.Engine, sessions)
		})
	})
}

func (r *rig) session(id int32) partition.BrokerSession {
	return partition.BrokerSession{ID: id, Epoch: r.nodes[id].host.View.BrokerEpoch()}
}

// holdCommits stalls the controller in its next commit, until resume is closed.
// It first lets earlier work end, so that the held commit and the queued events are the test's own.
func (r *rig) holdCommits() (held *atomic.Bool, resume chan struct{}) {
	r.echoed()
	if !r.Backend.External {
		synctest.Wait()
	}
	held, resume = new(atomic.Bool), make(chan struct{})
	r.coord.intercept(func(commit func() error) error {
		held.Store(true)
		<-resume
		return commit()
	})
	return held, resume
}

func (r *rig) create(name string, partitions int32) *metadata.Topic {
	r.t.Helper()
	topic, err := controller.OpCreateTopic.Call(r.t.Context(), r, spec(name, partitions))
	require.NoError(r.t, err)
	return topic
}

func spec(name string, partitions int32) controller.NewTopic {
	return controller.NewTopic{Name: name, Partitions: partitions, ReplicationFactor: controller.Default}
}

func (r *rig) delete(name string) error {
	_, err := controller.OpDeleteTopic.Call(r.t.Context(), r, controller.TopicRef{Name: name})
	return err
}

func (r *rig) topic(name string) *metadata.Topic { return r.host.View.Image().Topic(name) }

// orders is the partition that most tests of a cluster are about.
var orders = rillog.TopicPartition{Topic: "orders"}

// assign creates orders, with one partition on these brokers.
func (r *rig) assign(replicas ...int32) {
	r.t.Helper()
	s := spec(orders.Topic, controller.Default)
	s.Assignment = [][]int32{replicas}
	_, err := controller.OpCreateTopic.Call(r.t.Context(), r, s)
	require.NoError(r.t, err)
	r.settle()
}

func (r *rig) set(name, value string) {
	r.t.Helper()
	require.NoError(r.t, errOf(controller.OpAlterSettings.Call(r.t.Context(), r, controller.SettingsChange{Topic: orders.Topic, Edits: []topicconfig.Edit{{Name: name, Value: value}}})))
}

func (r *rig) orders() partition.State {
	r.t.Helper()
	r.settle()
	return r.topic(orders.Topic).Partitions[0]
}

// want checks orders as every live broker sees it, and the role of each live replica.
func (r *rig) want(text string) {
	r.t.Helper()
	p := r.orders()
	require.Equal(r.t, text, spell(p))
	for id, n := range r.nodes {
		if n.Engine == nil {
			continue
		}
		seen, _ := n.host.View.Image().Partition(orders)
		require.Equal(r.t, p, seen, "on broker %d", id)
		roles := n.peer.roles()
		i := slices.IndexFunc(roles, func(role partition.Role) bool { return role.TopicPartition == orders })
		require.Equal(r.t, slices.Contains(p.Replicas, id), i >= 0, "whether broker %d has a replica", id)
		if i >= 0 {
			role := roles[i]
			applied := partition.State{Leader: role.Leader, LeaderEpoch: role.LeaderEpoch, PartitionEpoch: role.PartitionEpoch,
				Replicas: role.Replicas, ISR: role.ISR, ELR: role.ELR, MinISR: role.MinISR, Adding: role.Adding, Removing: role.Removing}
			require.Equal(r.t, p, applied)
		}
	}
}

func spell(p partition.State) string {
	text := fmt.Sprintf("leader %d replicas %v isr %v min %d", p.Leader, p.Replicas, slices.Sorted(slices.Values(p.ISR)), p.MinISR)
	lists := map[string][]int32{"elr": p.ELR, "adding": p.Adding, "removing": p.Removing}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		if len(lists[name]) > 0 {
			text += fmt.Sprint(" ", name, " ", slices.Sorted(slices.Values(lists[name])))
		}
	}
	return text
}

// proposal is what the leader of a partition would send now.
func (r *rig) proposal(tp rillog.TopicPartition, isr ...int32) (partition.BrokerSession, partition.Proposal) {
	t := r.topic(tp.Topic)
	p := t.Partitions[tp.Partition]
	proposal := partition.Proposal{Ref: partition.Ref{TopicPartition: tp, TopicID: t.ID}, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range isr {
		proposal.ISR = append(proposal.ISR, r.session(id))
	}
	return r.session(p.Leader), proposal
}

func (r *rig) send(from partition.BrokerSession, p partition.Proposal) error {
	verdicts, err := controller.OpAlterISR.Call(r.t.Context(), r, controller.Report[[]partition.Proposal]{From: from, Body: []partition.Proposal{p}})
	if err != nil {
		return err
	}
	return errcode.Decode(verdicts[0].Code, nil)
}

// alter has the leader of orders propose an ISR.
func (r *rig) alter(isr ...int32) {
	r.t.Helper()
	r.settle()
	require.NoError(r.t, r.send(r.proposal(orders, isr...)))
}

func (r *rig) stats() controller.Stats {
	r.t.Helper()
	r.settle()
	s, err := controller.OpStats.Call(r.t.Context(), r, struct{}{})
	require.NoError(r.t, err)
	return s
}

// offline stops the cluster, hands the stored keys and a term to visit, and leaves it stopped.
func (r *rig) offline(visit func(keys map[string]string, term coordinator.Term)) {
	r.stop()
	ctx, backend := r.t.Context(), r.Open(r.t)
	defer func() { require.NoError(r.t, backend.Close(ctx)) }()
	session, err := backend.Join(ctx, coordinator.Member{ID: metadata.ToolMemberID, Directory: "operator"})
	require.NoError(r.t, err)
	keys := map[string]string{}
	for update, err := range session.Updates(ctx) {
		require.NoError(r.t, err)
		for _, e := range update.Entries {
			if keys[e.Key] = string(e.Value); e.Version == 0 {
				delete(keys, e.Key)
			}
		}
		if update.Elected != nil {
			visit(keys, update.Elected)
			return
		}
	}
}

func (r *rig) storedKeys() (stored map[string]string) {
	r.offline(func(keys map[string]string, _ coordinator.Term) { stored = keys })
	return stored
}

func (r *rig) overwrite(key, value string) {
	r.offline(func(_ map[string]string, term coordinator.Term) {
		require.NoError(r.t, term.Commit(r.t.Context(), []coordinator.Change{{Key: key, Value: []byte(value), Version: coordinator.AnyVersion}}))
	})
}

func errOf[R any](_ R, err error) error { return err }
