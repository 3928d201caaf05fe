package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog/internal/base"
	"github.com/rillog/rillog/internal/metadata"
)

// petition is one call that brokers make to the controller.
type petition[A, R any] struct {
	name   string
	traits trait
	run    func(metadata.Authority, context.Context, A) (R, error)
}

type trait uint8

const (
	// repeatable calls are sent again when their outcome is unknown.
	repeatable trait = 1 << iota
	// visible calls return once their change shows on the caller's broker.
	visible
	// urgent calls never wait for a place behind the others.
	urgent
	// harmless calls change nothing that their caller could care about if they fail.
	harmless
)

type report[B any] struct {
	From metadata.Life
	Body B
}

type groupKeys struct {
	By     metadata.Ticket
	Values map[string][]byte
}

type authority = metadata.Authority

var (
	createTopic   = petition[metadata.NewTopic, *metadata.Topic]{"CreateTopic", visible, authority.CreateTopic}
	deleteTopic   = petition[metadata.TopicRef, metadata.TopicRef]{"DeleteTopic", visible, authority.DeleteTopic}
	addPartitions = petition[metadata.Growth, none]{"AddPartitions", visible, noResult(authority.AddPartitions)}
	alterSettings = petition[metadata.Alteration, none]{"AlterSettings", visible, noResult(authority.AlterSettings)}
	electLeaders  = petition[metadata.Election, []metadata.Outcome]{"ElectLeaders", visible, authority.ElectLeaders}
	reassign      = petition[[]metadata.Move, []metadata.Outcome]{"Reassign", visible, authority.Reassign}
	writeShared   = petition[[]metadata.SharedWrite, none]{"WriteShared", visible, noResult(authority.WriteShared)}
	ensureTopic   = petition[string, *metadata.Topic]{"EnsureInternalTopic", visible | repeatable | harmless, authority.EnsureInternalTopic}
	told          = petition[int32, none]{"Told", repeatable | harmless, noResult(authority.Told)}
	confirm       = petition[none, none]{"Confirm", repeatable | harmless, func(a authority, ctx context.Context, _ none) (none, error) { return none{}, a.Confirm(ctx) }}
	stats         = petition[none, metadata.Stats]{"Stats", repeatable | harmless, noArgs(authority.Stats)}
	producerIDs   = petition[none, metadata.ProducerIDBlock]{"ProducerIDs", repeatable | harmless, noArgs(authority.ProducerIDs)}
	readKeys      = petition[string, map[string][]byte]{"ReadConsumerKeys", repeatable | harmless, authority.ReadConsumerKeys}
	claimKeys     = petition[metadata.Tenure, metadata.Ticket]{"ClaimGroupKeys", repeatable | harmless, authority.ClaimGroupKeys}
	writeKeys     = petition[groupKeys, none]{"WriteGroupKeys", 0, func(a authority, ctx context.Context, k groupKeys) (none, error) {
		return none{}, a.WriteGroupKeys(ctx, k.By, k.Values)
	}}

	alterISR    = petition[report[[]metadata.Proposal], []metadata.Verdict]{"AlterISR", repeatable | urgent, reporting(authority.AlterISR)}
	forfeit     = petition[report[[]metadata.ReplicaRef], []metadata.Forfeited]{"Forfeit", repeatable | urgent, reporting(authority.Forfeit)}
	setStanding = petition[report[metadata.Standing], none]{"SetStanding", repeatable | urgent, func(a authority, ctx context.Context, r report[metadata.Standing]) (none, error) {
		return none{}, a.SetStanding(ctx, r.From, r.Body)
	}}
	// ping shows that the controller's broker answers, however long its queue is.
	ping = petition[none, none]{"Ping", repeatable | urgent | harmless, func(authority, context.Context, none) (none, error) { return none{}, nil }}
)

var petitions = []interface {
	op() string
	grant(ctx context.Context, m *Member, h header, payload []byte) ([]byte, error)
}{
	createTopic, deleteTopic, addPartitions, alterSettings, electLeaders, reassign, writeShared, ensureTopic,
	told, confirm, stats, producerIDs, readKeys, claimKeys, writeKeys, alterISR, forfeit, setStanding, ping,
}

func noResult[A any](run func(authority, context.Context, A) error) func(authority, context.Context, A) (none, error) {
	return func(a authority, ctx context.Context, args A) (none, error) { return none{}, run(a, ctx, args) }
}

func noArgs[R any](run func(authority, context.Context) (R, error)) func(authority, context.Context, none) (R, error) {
	return func(a authority, ctx context.Context, _ none) (R, error) { return run(a, ctx) }
}

func reporting[B, R any](run func(authority, context.Context, metadata.Life, B) (R, error)) func(authority, context.Context, report[B]) (R, error) {
	return func(a authority, ctx context.Context, r report[B]) (R, error) { return run(a, ctx, r.From, r.Body) }
}

// grantLimit ends a petition whose sender has vanished without a sign.
const grantLimit = 2 * time.Minute

// HandlePetition serves base.KeyPetition.
func (m *Member) HandlePetition(ctx context.Context, body []byte) ([]byte, error) {
	h, payload, err := m.receive(body)
	if err != nil || h.More {
		return nil, err
	}
	if st, _ := m.look(); !st.enrolled || st.cluster != h.Cluster {
		return nil, fmt.Errorf("%w: it is not in cluster %.50s", base.ErrNotController, h.Cluster)
	}
	ctx, cancel := context.WithTimeout(ctx, grantLimit)
	defer cancel()
	for _, p := range petitions {
		if p.op() == h.Op {
			return p.grant(ctx, m, h, payload)
		}
	}
	return nil, fmt.Errorf("%w: petition %.50q", base.ErrUnsupportedVersion, h.Op)
}

func (p petition[A, R]) op() string { return p.name }

func (p petition[A, R]) grant(ctx context.Context, m *Member, h header, payload []byte) ([]byte, error) {
	args, err := decodeArgs[A](h.Op, payload)
	if err != nil {
		return nil, err
	}
	if l, ordered := laneOf(h, args); ordered && m.overtaken(l, h) {
		return nil, fmt.Errorf("%w: a later %s has overtaken this one", base.ErrNetwork, h.Op)
	}
	return encodeAnswer(p.run(m.forwarder.engine, ctx, args))
}

// lane is a series of petitions of which the last must win. A copy that its
// sender gave up on can arrive after the next.
type lane struct {
	from int32
	op   string
}

// maxLanes bounds what is remembered. Forgetting is safe but for a copy in flight just then.
const maxLanes = 1 << 14

func laneOf[A any](h header, args A) (lane, bool) {
	switch any(args).(type) {
	case report[metadata.Standing], report[[]metadata.ReplicaRef]:
		return lane{from: h.From, op: h.Op}, true
	}
	return lane{}, false
}

func (m *Member) overtaken(l lane, h header) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.latest[l]; last.Run == h.Run && last.Serial > h.Serial {
		return true
	}
	if len(m.latest) >= maxLanes {
		clear(m.latest)
	}
	h.Run = h.Run[:min(len(h.Run), 64)]
	m.latest[l] = h
	return false
}
