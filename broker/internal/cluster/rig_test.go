package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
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

// node is a member with a scripted engine and replicas.
type node struct {
	*Member

	mu       sync.Mutex
	calls    []string
	roles    []partition.Role
	enrolled []string
	// answer is what the engine says to any call.
	answer error
	// tokens, if set, holds each call to the engine until it gets one.
	tokens chan none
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

// engine is a node's scripted controller.
type engine struct{ n *node }

func (e engine) Attach(host controller.Host) error { host.View.Joined(epoch); return nil }
func (engine) Ready(context.Context) error         { return nil }
func (e engine) Leave(reason error)                { e.n.cfg.View.End(reason) }
func (e engine) Close(context.Context) error       { e.Leave(rillog.ErrClosed); return nil }

func (e engine) Call(_ context.Context, req controller.Request) error {
	call := req.Name()
	switch c := req.(type) {
	case *controller.Call[int32, none]:
		call = fmt.Sprint(call, " ", c.Args)
	case *controller.Call[controller.NewTopic, *metadata.Topic]:
		call, c.Result = call+" "+c.Args.Name, &metadata.Topic{Name: c.Args.Name}
	case *controller.Call[controller.Report[metadata.BrokerStatus], none]:
		call = fmt.Sprint(call, " ", c.Args.Body)
	}
	err := e.n.note(call)
	if e.n.tokens != nil {
		<-e.n.tokens
	}
	return err
}

func (n *node) Assign(_ context.Context, roles []partition.Role) []error {
	n.roles = append(n.roles, roles...)
	errs := make([]error, len(roles))
	errs[len(errs)-1] = n.note("Assign")
	return errs
}

func (n *node) Stop(_ context.Context, stops []partition.Stop) []error {
	_ = n.note("Stop")
	return make([]error, len(stops))
}
func (*node) Configure(string, *topicconfig.Config) {}

func (n *node) LogEnds(_ context.Context, refs []partition.Ref) ([]log.End, error) {
	return make([]log.End, len(refs)), n.note("LogEnds")
}

func brokerAt(id int32) metadata.Broker {
	return metadata.Broker{ID: id, Host: fmt.Sprint(id), Port: 1, Epoch: epoch, Directory: fmt.Sprint("dir", id)}
}

func stamp(id int32) controller.Stamp {
	return controller.Stamp{ClusterID: cluster, ControllerID: id, ControllerEpoch: id, BrokerEpoch: epoch}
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
	local := wire.NewLocal(ctx, host.Dial, rillog.Node{ID: self.ID})
	n.Member = New(Config{Engine: engine{n}, Self: self, View: view, Dialer: local, Enrol: func(id string) error {
		n.enrolled = append(n.enrolled, id)
		return nil
	}})
	require.NoError(t, n.Join(ctx, n))
	listener, err := host.Listen(describe(self))
	require.NoError(t, err)
	handler := api.NewServer(metadata.NewView(), []api.Route{api.Private(wire.KeyCommand, n.HandleCommand), api.Private(wire.KeyControllerRequest, n.HandleRequest)})
	server, err := wire.Serve(ctx, listener, handler, wire.Limits{}, logger)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, local.Close(ctx))
		assert.NoError(t, server.Close(ctx))
		assert.NoError(t, n.Close(ctx))
	})
	return n
}

// peer is a broker as broker 1 commands it.
func (r *rig) peer(b metadata.Broker) controller.Peer {
	p, err := r.nodes[1].reach(b)
	require.NoError(r.t, err)
	return p
}

// elect tells every broker that this one is the controller.
func (r *rig) elect(id int32) {
	d := metadata.Delta{Full: true, ClusterID: cluster, Brokers: []metadata.Broker{brokerAt(1), brokerAt(2), brokerAt(3)}}
	for _, n := range r.nodes {
		assert.NoError(r.t, n.fence.UpdateMetadata(r.t.Context(), stamp(id), d))
	}
}
