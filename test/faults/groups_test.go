package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// A seed with a group or a stream has one of the first three.
const (
	classicProtocol  feature = "classic-protocol"
	consumerProtocol feature = "consumer-protocol"
	// mixedProtocols lets each instance of a member choose, so that its group changes protocol while it runs.
	mixedProtocols feature = "mixed-protocols"
	// lateCommits delivers a copy of a member's commit after the partition's next owner has committed.
	lateCommits feature = "late-commits"
)

var groupFeatures = []feature{classicProtocol, consumerProtocol, mixedProtocols, lateCommits}

// planGroups draws from a source of its own, so that a change here leaves the rest of each seed as it is.
func (p *plan) planGroups() {
	r := rand.New(rand.NewPCG(p.seed, 3))
	if p.has(groups) || p.has(streams) {
		p.features = append(p.features, pick(r, classicProtocol, consumerProtocol, mixedProtocols))
	}
	if p.has(groups) && r.IntN(4) > 0 {
		p.features = append(p.features, lateCommits)
	}
}

func (a *actor) chooseProtocol(cfg *consumer.Config) {
	cfg.Assignors = []consumer.Assignor{a.plan.assignor}
	if a.plan.has(consumerProtocol) || a.plan.has(mixedProtocols) && a.IntN(2) == 0 {
		if cfg.Protocol = consumer.ConsumerProtocol; a.plan.assignor == consumer.CooperativeSticky {
			cfg.Assignors = []consumer.Assignor{consumer.Uniform}
		}
	}
}

// commitSource is a member in one generation, and a partition that it read.
type commitSource struct {
	memberID   string
	generation int32
	partition  int32
}

// heldCommit is the last commit from a source, as a network that is slow to give up a connection may still hold it.
type heldCommit struct {
	member     string
	instanceID *string
	offset     int64
	sent       tick
}

// holdCommits returns a Conn that keeps copies of the member's commits.
func (a *actor) holdCommits() rillog.Conn {
	member := a.name
	return watchRequests(a.conn, func(req kmsg.Request, reply rillog.Reply) rillog.Reply {
		if c, ok := req.(*kmsg.OffsetCommitRequest); ok {
			a.h.record(func(now tick) {
				for _, p := range c.Topics[0].Partitions {
					a.h.held[commitSource{c.MemberID, c.Generation, p.Partition}] = heldCommit{member, c.InstanceID, p.Offset, now}
				}
			})
		}
		return reply
	})
}

// supersededCommits returns the held commits that would undo a later one of another member.
func (h *history) supersededCommits() (found map[commitSource]heldCommit) {
	h.record(func(tick) {
		found = maps.Clone(h.held)
		maps.DeleteFunc(found, func(from commitSource, held heldCommit) bool {
			return !slices.ContainsFunc(h.commits, func(c *commit) bool {
				return c.partition == from.partition && c.member != held.member && c.began > held.sent && c.outcome == done && c.offset > held.offset
			})
		})
	})
	return found
}

// deliverLateCommits sends each such commit until it is answered. If the group takes one, the checker finds an offset that went back.
func (a *actor) deliverLateCommits() (finished bool) {
	c := client.New(a.outside.conn.Dialer(), client.Options{ClientID: a.name, RequestTimeout: 2 * time.Second})
	defer c.Close()
	for sleep(a.faultPhase, 100*time.Millisecond) {
		for from, held := range a.h.supersededCommits() {
			if !mayStillCommit(a.faultPhase, c, from) && a.deliver(c, from, held) {
				a.h.record(func(tick) { delete(a.h.held, from) })
			}
		}
	}
	return true
}

// mayStillCommit is for the consumer protocol. A member that gives up one partition after another stays
// at its epoch until the last has gone, and a commit at a member's own epoch is taken, as by Kafka.
func mayStillCommit(ctx context.Context, c *client.Client, from commitSource) bool {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Groups = []string{groupName}
	resp, err := client.Do(ctx, c, client.Group(groupName), req, func(resp *kmsg.ConsumerGroupDescribeResponse) error {
		return errcode.Decode(resp.Groups[0].ErrorCode, nil)
	})
	if err != nil {
		return !errors.Is(err, rillog.ErrGroupNotFound)
	}
	return slices.ContainsFunc(resp.Groups[0].Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return m.MemberID == from.memberID && m.MemberEpoch == from.generation
	})
}

func (a *actor) deliver(c *client.Client, from commitSource, held heldCommit) (answered bool) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.InstanceID, req.Generation = groupName, from.memberID, held.instanceID, from.generation
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: plainTopic,
		Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: from.partition, Offset: held.offset, LeaderEpoch: -1}}}}
	late := &commit{topicPartition: topicPartition{plainTopic, from.partition}, offset: held.offset,
		member: fmt.Sprintf("%s, late from generation %d,", held.member, from.generation)}
	a.h.record(func(now tick) { late.began, a.h.commits = now, append(a.h.commits, late) })
	_, err := client.Do(a.faultPhase, c, client.Group(groupName), req, func(resp *kmsg.OffsetCommitResponse) error {
		return errcode.Decode(resp.Topics[0].Partitions[0].ErrorCode, nil)
	})
	a.log.detailf("%s commits %v@%d: %v", late.member, late.topicPartition, late.offset, err)
	if err == nil {
		a.h.answer(&late.call, done)
	}
	return !client.Retriable(err)
}
