package peer

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/simnet"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

const (
	cluster = "ours"
	epoch   = 10
)

// node is a member with a scripted engine, replicas and coordinator.
type node struct {
	*Member
	metadata.Authority
	coordinator.Coordinator
	session coordinator.Session

	mu       sync.Mutex
	calls    []string
	roles    []partition.Role
	enrolled []string
	// answer is what the engine says to any call.
	answer error
}

func (n *node) note(call string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.calls = append(n.calls, call)
	return n.answer
}

func (n *node) heard() []string {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls
}

func (n *node) say(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answer = err
}

func (*node) Ready(context.Context) error { return nil }
func (*node) Close(context.Context) error { return nil }

func (n *node) Told(_ context.Context, id int32) error { return n.note(fmt.Sprint("Told ", id)) }

func (n *node) CreateTopic(_ context.Context, t metadata.NewTopic) (*metadata.Topic, error) {
	return &metadata.Topic{Name: t.Name}, n.note("CreateTopic " + t.Name)
}

func (n *node) SetStanding(_ context.Context, _ partition.BrokerSession, s metadata.Standing) error {
	return n.note(fmt.Sprint("SetStanding ", s))
}

func (n *node) Assign(_ context.Context, roles []partition.Role) []error {
	n.roles = append(n.roles, roles...)
	errs := make([]error, len(roles))
	errs[len(errs)-1] = n.note("Assign")
	return errs
}

func (*node) Stop(_ context.Context, stops []partition.Stop) []error {
	return make([]error, len(stops))
}
func (*node) Configure(string, *topicconfig.Config) {}

func (*node) Survey(_ context.Context, refs []partition.Ref) ([]log.End, error) {
	return make([]log.End, len(refs)), nil
}

func (*node) Join(context.Context, coordinator.Member) (coordinator.Session, error) {
	return quietSession{}, nil
}

type quietSession struct{}

func (quietSession) Epoch() int64                { return epoch }
func (quietSession) Close(context.Context) error { return nil }
func (quietSession) Updates(context.Context) iter.Seq2[coordinator.Update, error] {
	return func(func(coordinator.Update, error) bool) {}
}

func brokerAt(id int32) metadata.Broker {
	return metadata.Broker{ID: id, Host: fmt.Sprint(id), Port: 1, Epoch: epoch, Directory: fmt.Sprint("dir", id)}
}

func stamp(controller int32) metadata.Stamp {
	return metadata.Stamp{ClusterID: cluster, ControllerID: controller, ControllerEpoch: controller, BrokerEpoch: epoch}
}

// rig has brokers 1 to 3, each on a machine named by its id.
type rig struct {
	*simnet.Network
	t     *testing.T
	nodes map[int32]*node
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{simnet.New(), t, map[int32]*node{}}
		for id := range int32(3) {
			r.nodes[id+1] = r.start(brokerAt(id + 1))
		}
		test(t, r)
	})
}

func (r *rig) start(self metadata.Broker) *node {
	t, host, n := r.t, r.Boot(self.Host), new(node)
	ctx, view, logger := context.WithoutCancel(t.Context()), metadata.NewView(), slog.New(slog.DiscardHandler)
	local := wire.NewLocal(wire.WithDial(ctx, host.Dial), rillog.Node{ID: self.ID})
	n.Member = New(ctx, Config{Self: self, View: view, Dialer: local, Logger: logger, Enrol: func(id string) error {
		n.enrolled = append(n.enrolled, id)
		return nil
	}})
	n.Start(n, api.NewControl(view, n))
	var err error
	n.session, err = n.Member.Coordinator(n).Join(ctx, coordinator.Member{})
	require.NoError(t, err)
	listener, err := host.Listen(describe(self))
	require.NoError(t, err)
	handler := api.NewServer(metadata.NewView(), []api.Route{api.Private(wire.KeyCommand, n.HandleCommand), api.Private(wire.KeyControllerRequest, n.HandlePetition)})
	server, err := wire.Serve(ctx, listener, handler, wire.Limits{}, logger)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, local.Close(ctx))
		assert.NoError(t, server.Close(ctx))
		assert.NoError(t, n.Member.Close(ctx))
	})
	return n
}

// peer is a broker as broker 1 commands it.
func (r *rig) peer(b metadata.Broker) metadata.Peer {
	p, err := r.nodes[1].Reach(b)
	require.NoError(r.t, err)
	return p
}

// elect tells every broker that this one is the controller.
func (r *rig) elect(controller int32) {
	d := metadata.Delta{Full: true, ClusterID: cluster, Brokers: []metadata.Broker{brokerAt(1), brokerAt(2), brokerAt(3)}}
	for _, n := range r.nodes {
		assert.NoError(r.t, orders{n.Member}.UpdateMetadata(r.t.Context(), stamp(controller), d))
	}
}
