package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// petition is one call that brokers make to the controller.
type petition[A, R any] struct {
	heading
	run func(metadata.Authority, context.Context, A) (R, error)
}

type heading struct {
	name   string
	traits trait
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
	// ordered calls each have a lane.
	ordered
)

type report[B any] struct {
	From partition.BrokerSession `json:"From"`
	Body B                       `json:"Body"`
}

type groupKeys struct {
	By     metadata.Ticket   `json:"By"`
	Values map[string][]byte `json:"Values"`
}

type authority = metadata.Authority

var (
	createTopic   = petition[metadata.NewTopic, *metadata.Topic]{heading{"CreateTopic", visible}, authority.CreateTopic}
	deleteTopic   = petition[metadata.TopicRef, metadata.TopicRef]{heading{"DeleteTopic", visible}, authority.DeleteTopic}
	addPartitions = petition[metadata.Growth, none]{heading{"AddPartitions", visible}, noResult(authority.AddPartitions)}
	alterSettings = petition[metadata.Alteration, none]{heading{"AlterSettings", visible}, noResult(authority.AlterSettings)}
	electLeaders  = petition[metadata.Election, []metadata.Outcome]{heading{"ElectLeaders", visible}, authority.ElectLeaders}
	reassign      = petition[[]metadata.Move, []metadata.Outcome]{heading{"Reassign", visible}, authority.Reassign}
	writeShared   = petition[[]metadata.SharedWrite, none]{heading{"WriteShared", visible}, noResult(authority.WriteShared)}
	ensureTopic   = petition[string, *metadata.Topic]{heading{"EnsureInternalTopic", visible | repeatable | harmless}, authority.EnsureInternalTopic}
	told          = petition[int32, none]{heading{"Told", repeatable | harmless}, noResult(authority.Told)}
	confirm       = petition[none, none]{heading{"Confirm", repeatable | harmless}, func(a authority, ctx context.Context, _ none) (none, error) { return none{}, a.Confirm(ctx) }}
	stats         = petition[none, metadata.Stats]{heading{"Stats", repeatable | harmless}, noArgs(authority.Stats)}
	producerIDs   = petition[none, metadata.ProducerIDBlock]{heading{"ProducerIDs", repeatable | harmless}, noArgs(authority.ProducerIDs)}
	readKeys      = petition[string, map[string][]byte]{heading{"ReadConsumerKeys", repeatable | harmless}, authority.ReadConsumerKeys}
	claimKeys     = petition[metadata.Tenure, metadata.Ticket]{heading{"ClaimGroupKeys", repeatable | harmless}, authority.ClaimGroupKeys}
	writeKeys     = petition[groupKeys, none]{heading{"WriteGroupKeys", 0}, func(a authority, ctx context.Context, k groupKeys) (none, error) {
		return none{}, a.WriteGroupKeys(ctx, k.By, k.Values)
	}}

	alterISR    = petition[report[[]partition.Proposal], []partition.Verdict]{heading{"AlterISR", repeatable | urgent}, reporting(authority.AlterISR)}
	forfeit     = petition[report[[]partition.Ref], []metadata.Forfeited]{heading{"Forfeit", repeatable | urgent | ordered}, reporting(authority.Forfeit)}
	setStanding = petition[report[metadata.Standing], none]{heading{"SetStanding", repeatable | urgent | ordered}, func(a authority, ctx context.Context, r report[metadata.Standing]) (none, error) {
		return none{}, a.SetStanding(ctx, r.From, r.Body)
	}}
	// ping shows that the controller's broker answers, however long its queue is.
	ping = petition[none, none]{heading{"Ping", repeatable | urgent | harmless}, func(authority, context.Context, none) (none, error) { return none{}, nil }}
)

// grant is the controller's side of a petition.
type grant struct {
	heading
	// prepare returns where to decode the arguments, and what then to run.
	prepare func() (args jsonValue, run func(authority, context.Context) (jsonValue, error))
}

func grantOf[A, R any](p petition[A, R]) grant {
	return grant{p.heading, func() (jsonValue, func(authority, context.Context) (jsonValue, error)) {
		var args A
		return &args, func(a authority, ctx context.Context) (jsonValue, error) { return p.run(a, ctx, args) }
	}}
}

var grants = []grant{
	grantOf(createTopic), grantOf(deleteTopic), grantOf(addPartitions), grantOf(alterSettings), grantOf(electLeaders),
	grantOf(reassign), grantOf(writeShared), grantOf(ensureTopic), grantOf(told), grantOf(confirm), grantOf(stats),
	grantOf(producerIDs), grantOf(readKeys), grantOf(claimKeys), grantOf(writeKeys), grantOf(alterISR), grantOf(forfeit),
	grantOf(setStanding), grantOf(ping),
}

func noResult[A any](run func(authority, context.Context, A) error) func(authority, context.Context, A) (none, error) {
	return func(a authority, ctx context.Context, args A) (none, error) { return none{}, run(a, ctx, args) }
}

func noArgs[R any](run func(authority, context.Context) (R, error)) func(authority, context.Context, none) (R, error) {
	return func(a authority, ctx context.Context, _ none) (R, error) { return run(a, ctx) }
}

func reporting[B, R any](run func(authority, context.Context, partition.BrokerSession, B) (R, error)) func(authority, context.Context, report[B]) (R, error) {
	return func(a authority, ctx context.Context, r report[B]) (R, error) { return run(a, ctx, r.From, r.Body) }
}

// grantLimit ends a petition whose sender has vanished without a sign.
const grantLimit = 2 * time.Minute

// HandlePetition serves wire.KeyControllerRequest.
func (m *Member) HandlePetition(ctx context.Context, body []byte) ([]byte, error) {
	h, payload, err := m.receive(body)
	if err != nil || h.More {
		return nil, err
	}
	if st, _ := m.look(); !st.enrolled || st.cluster != h.Cluster {
		return nil, fmt.Errorf("%w: it is not in cluster %.50s", rillog.ErrNotController, h.Cluster)
	}
	ctx, cancel := context.WithTimeout(ctx, grantLimit)
	defer cancel()
	for _, g := range grants {
		if g.name == h.Op {
			return g.serve(ctx, m, h, payload)
		}
	}
	return nil, fmt.Errorf("%w: petition %.50q", rillog.ErrUnsupportedVersion, h.Op)
}

func (g grant) serve(ctx context.Context, m *Member, h header, payload []byte) ([]byte, error) {
	args, run := g.prepare()
	if err := decodeArgs(h.Op, payload, args); err != nil {
		return nil, err
	}
	if g.traits&ordered != 0 {
		if err := m.keepOrder(h); err != nil {
			return nil, err
		}
	}
	return encodeAnswer(run(m.forwarder.engine, ctx))
}

// lane is a series of petitions of which the last must win. A copy that its
// sender gave up on can arrive after the next.
type lane struct {
	from int32
	op   string
}

// maxLanes bounds what is remembered. Forgetting is safe but for a copy in flight just then.
const maxLanes = 1 << 14

func (m *Member) keepOrder(h header) error {
	l := lane{from: h.From, op: h.Op}
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.latest[l]; last.Run == h.Run && last.Serial > h.Serial {
		return fmt.Errorf("%w: a later %s has overtaken this one", rillog.ErrNetwork, h.Op)
	}
	if len(m.latest) >= maxLanes {
		clear(m.latest)
	}
	h.Run = h.Run[:min(len(h.Run), 64)]
	m.latest[l] = h
	return nil
}
