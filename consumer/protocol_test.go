package consumer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func onConsumerProtocol(group string, topics ...string) consumer.Config {
	return consumer.Config{Group: group, Topics: topics, Protocol: consumer.ConsumerProtocol, HeartbeatInterval: 20 * time.Millisecond}
}

// stable waits until the group is stable as this type.
func (w *world) stable(group, kind string) (info admin.GroupInfo) {
	w.t.Helper()
	w.eventually("a stable group of type "+kind, func() bool {
		var err error
		info, err = w.admin.DescribeGroup(w.ctx, group)
		return err == nil && info.Type == kind && info.State == "Stable"
	})
	return info
}

// exchange writes a record to each of four partitions, and wants the members to have read so many in all, none of them twice.
func (w *world) exchange(topic string, round int, members ...*follower) {
	w.t.Helper()
	const partitions = 4
	for p := range int32(partitions) {
		w.send(topic, p, fmt.Sprint(round, "/", p))
	}
	var seen []string
	w.eventually("the records", func() bool {
		seen = nil
		for _, m := range members {
			seen = append(seen, m.seen()...)
		}
		return len(seen) >= round*partitions
	})
	slices.Sort(seen)
	require.Len(w.t, slices.Compact(slices.Clone(seen)), round*partitions, seen)
	require.Len(w.t, seen, round*partitions)
}

func TestBehaviourOnTheConsumerProtocolOnlyWhatMovesIsGivenUp(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		group, topic, owners := conntest.Name(), w.topic(4), newOwnership(t)
		a := w.follow(w.consumer(owners.watch("a", onConsumerProtocol(group, topic))))
		w.exchange(topic, 1, a)
		b := w.follow(w.consumer(owners.watch("b", onConsumerProtocol(group, topic))))
		w.shares([]int{2, 2}, a, b)
		w.exchange(topic, 2, a, b)
		assert.Equal(t, []string{"a gains 4", "a gives 2", "b gains 2"}, owners.history())
		info := w.stable(group, "consumer")
		assert.Equal(t, "uniform", info.Assignor)
		assert.Equal(t, "consumer", info.Members[0].Type)
		assert.NotEmpty(t, info.Partitions[3].Member)
		require.ErrorIs(t, w.admin.DeleteGroup(w.ctx, group), rillog.ErrGroupNotEmpty)
		require.ErrorIs(t, w.admin.ResetOffsets(w.ctx, group, []admin.Offset{{Topic: topic}}), rillog.ErrGroupNotEmpty)

		require.NoError(t, a.Close(w.ctx))
		w.shares([]int{4}, b)
		require.NoError(t, b.Close(w.ctx))
		groups, err := w.admin.ListGroups(w.ctx)
		require.NoError(t, err)
		assert.Contains(t, groups, admin.GroupSummary{Name: group, State: "Empty", Type: "consumer"})
		require.NoError(t, w.admin.DeleteGroup(w.ctx, group))
	})
}

func TestBehaviourAGroupChangesProtocolBothWaysWhileItRuns(t *testing.T) {
	for _, assignor := range []consumer.Assignor{consumer.Range, consumer.CooperativeSticky} {
		t.Run(string(assignor), func(t *testing.T) {
			everywhere(t, func(t *testing.T, w *world) {
				group, topic, owners := conntest.Name(), w.topic(4), newOwnership(t)
				cfg := onConsumerProtocol(group, topic)
				cfg.Protocol, cfg.Assignors, cfg.InstanceID = consumer.ClassicProtocol, []consumer.Assignor{assignor}, "old"
				old := w.follow(w.consumer(owners.watch("old", cfg)))
				w.exchange(topic, 1, old)
				before := w.stable(group, "classic")

				next := w.follow(w.consumer(owners.watch("new", onConsumerProtocol(group, topic))))
				w.shares([]int{2, 2}, old, next)
				assert.Contains(t, w.stable(group, "consumer").Members, before.Members[0])
				w.exchange(topic, 2, old, next)

				require.NoError(t, next.Commit(w.ctx))
				require.NoError(t, next.Close(w.ctx))
				w.shares([]int{4}, old)
				assert.Equal(t, before.Members, w.stable(group, "classic").Members)
				w.exchange(topic, 3, old, next)
				assert.NotContains(t, strings.Join(owners.history(), ","), "loses")
			})
		})
	}
}

func TestBehaviourAStaticMemberOnTheConsumerProtocolKeepsItsPartitions(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		group, topic, owners := conntest.Name(), w.topic(2), newOwnership(t)
		static := onConsumerProtocol(group, topic)
		static.InstanceID = "static"
		a := w.follow(w.consumer(static))
		w.shares([]int{2}, a)
		b := w.follow(w.consumer(owners.watch("b", onConsumerProtocol(group, topic))))
		w.shares([]int{1, 1}, a, b)
		had := a.Assignment()
		require.NoError(t, a.Close(w.ctx))
		a = w.follow(w.consumer(static))
		w.shares([]int{1, 1}, a, b)
		assert.Equal(t, had, a.Assignment())
		assert.Equal(t, []string{"b gains 1"}, owners.history())
	})
}

func TestASecondMemberWithAnInstanceIDIsToldThatItIsTaken(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg := onConsumerProtocol("g", w.topic(1))
		cfg.InstanceID, cfg.HeartbeatInterval = "one", 0
		first := w.follow(w.consumer(cfg))
		w.shares([]int{1}, first)
		_, err := w.consumer(cfg).Poll(w.ctx)
		require.ErrorIs(t, err, rillog.ErrUnreleasedInstanceID)
		assert.Len(t, first.Assignment(), 1)
	})
}

func TestACatchUpOnTheConsumerProtocolWaitsForItsShare(t *testing.T) {
	for _, protocol := range []consumer.Protocol{consumer.ConsumerProtocol, consumer.ClassicProtocol} {
		t.Run(fmt.Sprint(protocol), func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				topic := w.topic(2)
				w.send(topic, 0, "a")
				w.send(topic, 1, "b")
				cfg := onConsumerProtocol("g", topic)
				cfg.Commit, cfg.HeartbeatInterval = consumer.CommitManual, 0
				w.shares([]int{2}, w.follow(w.consumer(cfg)))
				cfg.Protocol = protocol
				assert.Len(t, w.catchUp(w.consumer(cfg)), 1)
			})
		})
	}
}

func TestOnTheConsumerProtocolAMemberFollowsItsTopics(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg := onConsumerProtocol("g")
		cfg.Match, cfg.HeartbeatInterval = func(topic string) bool { return strings.HasPrefix(topic, "in.") }, 0
		c := w.consumer(cfg)
		assert.Empty(t, w.catchUp(c))
		w.create("in.a", 1)
		w.send("in.a", 0, "first")
		assert.Equal(t, []string{"first"}, w.catchUp(c))
		require.NoError(t, w.admin.DeleteTopic(w.ctx, "in.a"))
		w.create("in.a", 2)
		w.producer = w.newProducer(producer.Config{})
		w.send("in.a", 0, "second")
		w.send("in.a", 1, "third")
		assert.ElementsMatch(t, []string{"second", "third"}, w.catchUp(c))
	})
}

func TestAStalledMemberOnTheConsumerProtocolLosesItsPartitionsAndItsCommit(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a")
		cfg := onConsumerProtocol("g", topic)
		cfg.Commit, cfg.HeartbeatInterval, cfg.MaxPollInterval = consumer.CommitManual, 0, 5*time.Second
		stalled := w.consumer(cfg)
		_, err := stalled.Poll(w.ctx)
		require.NoError(t, err)
		other := w.follow(w.consumer(cfg))
		w.shares([]int{1}, other)
		require.ErrorIs(t, stalled.Commit(w.ctx), rillog.ErrRebalanced)
		require.NoError(t, other.Close(w.ctx))
		assert.Equal(t, []string{"a"}, w.catchUp(stalled), "it joins again at its next read")
	})
}

func TestACommitThatIsTooLargeIsSplit(t *testing.T) {
	const partitions = 8
	simulatedWith(t, broker.Groups{OffsetsPartitions: 1}, func(t *testing.T, w *world) {
		topic, commits := w.topic(partitions), 0
		c := w.consumer(consumer.Config{Group: strings.Repeat("g", 1000), Topics: []string{topic}, Commit: consumer.CommitManual,
			Interceptors: []consumer.Interceptor{{OnCommit: func(offsets) { commits++ }}}})
		all := w.positions(c)
		require.Len(t, all, partitions)
		require.NoError(t, w.admin.ReconfigureTopic(w.ctx, "__consumer_offsets", map[string]string{"max.message.bytes": "3000"}))
		require.NoError(t, c.CommitOffsets(w.ctx, all))
		assert.Equal(t, 4, commits)
		info, err := w.admin.DescribeGroup(w.ctx, strings.Repeat("g", 1000))
		require.NoError(t, err)
		for _, p := range info.Partitions {
			assert.Zero(t, p.Committed)
		}
	})
}
