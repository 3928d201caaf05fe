package peer

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

type none = struct{}

// Config describes the broker.
type Config struct {
	Self metadata.Broker
	// Protocol is that of the listener.
	Protocol secure.Protocol
	// ClusterID is that of the data directory, or empty for a new one.
	ClusterID string
	// Enrol durably ties the directory to a cluster. It succeeds before the first order is obeyed.
	Enrol  func(clusterID string) error
	View   *metadata.View
	Dialer rillog.Dialer
	// Switchboard may be nil.
	Switchboard *wire.LocalNetwork
	Logger      *slog.Logger
}

// Member is one broker's place in its cluster. It is safe for concurrent use.
type Member struct {
	cfg                 Config
	commands, petitions *line
	pieces              assembler
	forwarder           *forwarder

	// control and the forwarder's engine are set before started is closed.
	control metadata.Peer
	started chan none
	// life ends at Close, or with the reason why the cluster refuses the broker.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	enrolling chan none

	mu      sync.Mutex
	state   state
	changed chan none
	// awaited names the topics that this session's first image still lacks. It is nil until that begins.
	awaited map[string]none
	// latest is the last message of each broker in each lane.
	latest map[lane]header
}

const noEpoch = math.MinInt64

type state struct {
	cluster  string
	enrolled bool
	// epoch is that of the latest session, which lasts while joined.
	epoch  int64
	joined bool
	// told says that this session has all its roles and an image, and served that some session had.
	told, served bool
	// company says that the broker has ever heard of another.
	company bool
	// prepared says that the controller's own wait for readiness has succeeded.
	prepared bool
	// trouble is what has kept the broker from being ready. It may pass.
	trouble error
}

// New makes a member that does nothing until Start.
func New(ctx context.Context, cfg Config) *Member {
	m := &Member{
		cfg: cfg, started: make(chan none), enrolling: make(chan none, 1), changed: make(chan none), latest: map[lane]header{},
		commands:  newLine(wire.KeyCommand, cfg.Self.ID, cfg.Dialer),
		petitions: newLine(wire.KeyControllerRequest, cfg.Self.ID, cfg.Dialer),
		state:     state{cluster: cfg.ClusterID, epoch: noEpoch},
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	m.forwarder = &forwarder{m: m, urgent: make(chan none, maxPetitions), ordinary: make(chan none, maxPetitions)}
	return m
}

// Authority reaches whichever broker is the controller. Its calls retry across
// a failover until their context ends, and a change that succeeds shows in this
// broker's View. Its Ready and Close are the member's.
func (m *Member) Authority() metadata.Authority { return m.forwarder }

// Start lets the broker join. The member takes over engine, which must have
// been started on the member's Coordinator. Call it once, before any Handle.
func (m *Member) Start(engine metadata.Authority, control metadata.Peer) {
	m.forwarder.engine, m.control = engine, control
	close(m.started)
	m.running.Go(func() {
		err := engine.Ready(m.life)
		if errcode.IsAny(err, rillog.ErrInconsistentClusterID, rillog.ErrDuplicateBrokerID) {
			// To keep trying would take the id from its owner at the owner's next restart.
			_ = m.refuse(err)
		}
		m.change(func(st *state) {
			if st.prepared = true; err != nil {
				st.trouble = err
			}
		})
	})
}

// Ready waits until the broker has a session, and that session's roles and image.
func (m *Member) Ready(ctx context.Context) error {
	st, err := m.await(ctx, func(st state) bool { return st.told && st.prepared || st.trouble != nil && !st.served })
	switch {
	case err == nil && !st.told:
		return st.trouble
	case err == nil || m.life.Err() != nil:
		return err
	case st.joined:
		return fmt.Errorf("broker %d has joined, but no controller has reached it at %s: %w", m.cfg.Self.ID, describe(m.cfg.Self), err)
	}
	return fmt.Errorf("broker %d is waiting for its coordinator: %w", m.cfg.Self.ID, err)
}

func describe(b metadata.Broker) string {
	if b.Host == "" {
		return "no address"
	}
	return fmt.Sprintf("%s:%d", b.Host, b.Port)
}

// Close stops the engine, and so leaves the cluster.
func (m *Member) Close(ctx context.Context) (err error) {
	if chans.Closed(m.started) {
		err = m.forwarder.engine.Close(ctx)
	}
	m.end(fmt.Errorf("broker: %w", rillog.ErrClosed))
	m.running.Wait()
	return err
}

// refuse takes the broker out of the cluster for good, and returns why.
func (m *Member) refuse(reason error) error {
	if m.life.Err() == nil {
		m.cfg.Logger.Error("broker cannot be part of this cluster, and takes no orders", "error", reason)
	}
	m.end(reason)
	return reason
}

// reaches reports whether a broker with this host, which may be empty, can be called.
func (m *Member) reaches(id int32, host string) bool {
	return host != "" || id == m.cfg.Self.ID || m.cfg.Switchboard != nil
}

func (m *Member) look() (state, <-chan none) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state, m.changed
}

func (m *Member) change(edit func(*state)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(&m.state)
	close(m.changed)
	m.changed = make(chan none)
}

// await returns the latest state, also with an error.
func (m *Member) await(ctx context.Context, done func(state) bool) (state, error) {
	for {
		st, changed := m.look()
		switch {
		case m.life.Err() != nil:
			return st, context.Cause(m.life)
		case done(st):
			return st, nil
		}
		select {
		case <-changed:
		case <-m.life.Done():
		case <-ctx.Done():
			return st, ctx.Err()
		}
	}
}
