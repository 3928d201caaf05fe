package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/assign"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/test/exhaustive"
)

// mixedGroup is a script whose group "g" has members of both protocols.
type mixedGroup struct {
	*script
	rng  *rand.Rand
	view *metadata.View
	// held has the last epoch at which each member was seen to hold each partition.
	held map[holding]int32
}

type holding struct {
	member string
	partitionID
}

func newMixedGroup(t *testing.T, seed uint64) *mixedGroup {
	g := &mixedGroup{script: newScript(t, Config{MaxSize: 5}), rng: rand.New(rand.NewPCG(seed, 0)), view: metadata.NewView(), held: map[holding]int32{}}
	g.env.image = g.view.Image
	g.setTopic("orders", 6)
	g.setTopic("audit", 2)
	return g
}

func (g *mixedGroup) setTopic(name string, partitions int) {
	topic := &metadata.Topic{Name: name, ID: g.topics[name], Partitions: make([]partition.State, partitions)}
	g.view.Apply(1, metadata.Delta{Level: metadata.Level2, Topics: map[string]*metadata.Topic{name: topic}})
}

func (g *mixedGroup) consumers() []*consumer {
	if live := g.m.groups["g"]; live != nil && live.consumers != nil {
		return live.consumers.sortedMembers()
	}
	return nil
}

// report sends a member's heartbeat or, if it is classic, its join.
func (g *mixedGroup) report(mb *consumer, topics []string, owned partitionSet) *bool {
	if mb.Classic != nil {
		claims := kmsg.ConsumerMemberMetadata{Version: 3, Topics: topics}
		for _, t := range owned.byTopic() {
			claims.OwnedPartitions = append(claims.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: t.Topic, Partitions: t.Partitions})
		}
		return &g.join(mb.ID, func(j *Join) {
			j.InstanceID, j.Protocols = mb.identity().InstanceID, []Protocol{{Name: "range", Metadata: claims.AppendTo(nil)}}
		}).given
	}
	req, err := ConsumerHeartbeat{
		Membership: Membership{Group: "g", Identity: mb.identity(), Generation: mb.Epoch}, ClientHost: "192.0.2.1",
		RebalanceTimeout: rebalance, Topics: topics, Owned: append([]TopicPartitions{}, owned.byTopic()...),
	}.prepare(g.view.Image())
	require.NoError(g.t, err)
	return &ask(g.script, func(reply func(ConsumerAssignment, error)) { g.m.consumerHeartbeat(req, reply) }).given
}

func (mb *consumer) holds() partitionSet {
	all := partitionSet{}
	maps.Copy(all, mb.Assigned)
	maps.Copy(all, mb.Revoking)
	return all
}

// step returns where to look for the answer, if it made a request.
func (g *mixedGroup) step() *bool {
	topics := [][]string{{"orders"}, {"orders"}, {"audit"}, {"orders", "audit"}}[g.rng.IntN(4)]
	newcomer := &consumer{ID: fmt.Sprint("m", g.rng.IntN(5))}
	if g.rng.IntN(3) == 0 {
		newcomer.InstanceID = fmt.Sprint(g.rng.IntN(2))
	}
	members, choice := g.consumers(), g.rng.IntN(24)
	switch {
	case choice < 2:
		return g.report(newcomer, topics, nil)
	case choice == 2:
		newcomer.ID, newcomer.Classic = "", new(classicSettings)
		return g.report(newcomer, topics, nil)
	case choice == 3:
		g.stalled, g.refusal = g.rng.IntN(3) == 0, []error{nil, nil, nil, rillog.ErrDiskFull}[g.rng.IntN(4)]
		g.flush()
	case choice == 4 && len(g.queue) > 0:
		g.finishWrite()
	case choice == 5:
		g.pass(time.Duration(g.rng.IntN(15_000)) * time.Millisecond)
	case choice == 6:
		g.topics["audit"] = rillog.TopicID{2, byte(g.rng.IntN(2))}
		g.setTopic("audit", 1+g.rng.IntN(3))
	case len(members) > 0:
		return g.stepOf(*members[g.rng.IntN(len(members))], topics)
	case g.m.groups["g"] != nil && len(g.m.groups["g"].members) > 0:
		return g.stepOfClassicGroup(g.m.groups["g"])
	}
	return nil
}

func (g *mixedGroup) stepOf(mb consumer, topics []string) *bool {
	switch g.rng.IntN(12) {
	case 0:
		return &g.leave(mb.identity()).given
	case 1:
		mb.Epoch = staticLeaveEpoch
		return g.report(&mb, mb.Topics, nil)
	case 2:
		return g.report(&mb, topics, mb.holds())
	case 3, 4:
		return g.report(&mb, mb.Topics, mb.holds())
	}
	return g.report(&mb, mb.Topics, mb.Assigned)
}

func (g *mixedGroup) stepOfClassicGroup(live *group) *bool {
	mb := live.members[g.rng.IntN(len(live.members))]
	if live.state != CompletingRebalance {
		return &g.join(mb.MemberID, func(j *Join) { j.InstanceID = mb.InstanceID }).given
	}
	req := Sync{Membership: Membership{Group: "g", Identity: live.leader.Identity, Generation: live.generation},
		Assignments: map[string][]byte{mb.MemberID: assign.EncodeAssignment([]rillog.TopicPartition{orders}, nil)}}
	return &ask(g.script, func(reply func(Synced, error)) { g.m.sync(req, reply) }).given
}

// wantOneHolder checks that no partition has two, and that one who has lost it cannot commit it as of then.
func (g *mixedGroup) wantOneHolder() {
	holders := map[partitionID]*consumer{}
	for _, mb := range g.consumers() {
		for p := range mb.holds() {
			require.Nil(g.t, holders[p], "two members hold %v", p)
			holders[p], g.held[holding{mb.ID, p}] = mb, mb.Epoch
		}
	}
	if len(g.consumers()) == 0 {
		clear(g.held) // the epochs of a group that is made again begin anew
	}
	for was, epoch := range g.held {
		holder, topic := holders[was.partitionID], g.view.Image().TopicByID(was.topicID)
		if holder != nil && holder.ID != was.member && topic != nil {
			late := Membership{Group: "g", Identity: Identity{MemberID: was.member}, Generation: epoch}
			require.Error(g.t, g.m.checkCommitter(g.m.groups["g"], commitOf(late, rillog.TopicPartition{Topic: topic.Name, Partition: was.number}, 1)),
				"%s may commit what %s holds", was.member, holder.ID)
		}
	}
}

func (g *mixedGroup) wantConsumersAsInLog() {
	live := g.m.groups["g"]
	if live == nil || live.consumers == nil {
		return
	}
	require.Nil(g.t, live.stored)
	require.Equal(g.t, slices.Sorted(maps.Keys(live.consumers.members)), slices.Sorted(maps.Keys(live.sessions)))
	require.Equal(g.t, live.consumers.describe("g"), g.load(compact(g.log, g.rng.IntN(2) == 0)).groups["g"].consumers.describe("g"))
}

// wantToSettle has every member do as it is told, after which each partition of their topics must have a holder.
func (g *mixedGroup) wantToSettle() {
	for range 4 {
		for _, mb := range g.consumers() {
			if mb.Epoch == staticLeaveEpoch {
				g.leave(mb.identity())
			} else {
				g.report(mb, mb.Topics, mb.Assigned)
			}
			g.wantOneHolder()
		}
	}
	if len(g.consumers()) == 0 {
		return
	}
	cg := g.m.groups["g"].consumers
	require.Equal(g.t, Stable, cg.state())
	unassigned := 0
	for name := range cg.subscriptions() {
		unassigned += len(g.view.Image().Topic(name).Partitions)
	}
	for _, mb := range cg.members {
		unassigned -= len(mb.Assigned)
	}
	require.Zero(g.t, unassigned)
}

// TestAPartitionHasOneHolderThroughChangesOfProtocolAndCoordinator plays random members against a disk that stalls and fills.
func TestAPartitionHasOneHolderThroughChangesOfProtocolAndCoordinator(t *testing.T) {
	for seed := uint64(0); seed < 40; seed += exhaustive.Step[uint64](4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g := newMixedGroup(t, seed)
			var answered []*bool
			for range 200 {
				if g.rng.IntN(50) == 0 {
					g.reload()
					answered = nil
				}
				if given := g.step(); given != nil {
					answered = append(answered, given)
				}
				g.wantOneHolder()
				g.wantConsumersAsInLog()
			}

			g.refusal = nil
			g.resume()
			g.wantToSettle()
			g.pass(time.Hour)
			require.False(t, slices.ContainsFunc(answered, func(given *bool) bool { return !*given }), "a request was never answered")
			require.Empty(t, g.m.groups)
			require.Empty(t, compact(g.log, false))
		})
	}
}
