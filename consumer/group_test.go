package consumer_test

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/test/conntest"
)

var assignors = []consumer.Assignor{consumer.Range, consumer.RoundRobin, consumer.CooperativeSticky}

// brisk configures a new group whose members hear of changes soon.
func brisk(assignor consumer.Assignor, topics ...string) consumer.Config {
	return consumer.Config{
		Topics: topics, Group: conntest.Name(), Assignors: []consumer.Assignor{assignor},
		HeartbeatInterval: 20 * time.Millisecond, MetadataMaxAge: 50 * time.Millisecond,
	}
}

func seenBy(members ...*follower) (all []string) {
	for _, m := range members {
		all = append(all, m.seen()...)
	}
	return all
}

func TestBehaviourMembersShareATopicAndReadEachRecordOnce(t *testing.T) {
	for _, assignor := range assignors {
		t.Run(string(assignor), func(t *testing.T) {
			everywhere(t, func(t *testing.T, w *world) {
				topic, owners := w.topic(2), newOwnership(t)
				cfg := brisk(assignor, topic)
				var members []*follower
				var sent []string
				step := func(name string, shares []int, live ...*follower) {
					w.shares(shares, live...)
					w.send(topic, 0, name+"0")
					w.send(topic, 1, name+"1")
					sent = append(sent, name+"0", name+"1")
					w.eventually("reading "+name, func() bool { return len(seenBy(members...)) >= len(sent) })
				}
				for _, shares := range [][]int{{2}, {1, 1}, {0, 1, 1}} {
					name := string(rune('a' + len(members)))
					members = append(members, w.follow(w.consumer(owners.watch(name, cfg))))
					step(name, shares, members...)
				}
				require.NoError(t, members[0].Close(w.ctx))
				step("left", []int{1, 1}, members[1:]...)
				for _, m := range members {
					require.NoError(t, m.Close(w.ctx))
				}
				assert.ElementsMatch(t, sent, seenBy(members...))
				assert.Empty(t, owners.owned())
			})
		})
	}
}

func TestBehaviourCooperativeMembersKeepWhatNeedNotMove(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, owners := w.topic(4), newOwnership(t)
		cfg := brisk(consumer.CooperativeSticky, topic)
		a := w.follow(w.consumer(owners.watch("a", cfg)))
		w.shares([]int{4}, a)
		b := w.consumer(owners.watch("b", cfg))
		assert.Empty(t, w.catchUp(b))
		assert.Len(t, b.Assignment(), 2, "CatchUp waits for the partitions that are on their way")
		assert.Equal(t, []string{"a gains 4", "a gives 2", "b gains 2"}, owners.history())
	})
}

func TestBehaviourGroupFollowsNewTopicsAndPartitions(t *testing.T) {
	for _, assignor := range []consumer.Assignor{consumer.RoundRobin, consumer.CooperativeSticky} {
		t.Run(string(assignor), func(t *testing.T) {
			everywhere(t, func(t *testing.T, w *world) {
				prefix := conntest.Name()
				cfg := brisk(assignor)
				cfg.Match, cfg.Start = consumer.Pattern(regexp.MustCompile(prefix+".*")), consumer.Latest()
				a, b := w.follow(w.consumer(cfg)), w.follow(w.consumer(cfg))
				w.positions(a.Consumer)
				w.positions(b.Consumer)

				w.create(prefix+"-1", 2)
				w.send(prefix+"-1", 0, "new topic")
				w.shares([]int{1, 1}, a, b)
				require.NoError(t, w.admin.IncreasePartitions(w.ctx, prefix+"-1", 4))
				w.shares([]int{2, 2}, a, b)
				w.send(prefix+"-1", 3, "new partition")
				w.eventually("both are read", func() bool { return len(seenBy(a, b)) >= 2 })
				assert.ElementsMatch(t, []string{"new topic", "new partition"}, seenBy(a, b))
			})
		})
	}
}

func TestBehaviourStaticMemberRestartsWithoutARebalance(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, owners := w.topic(2), newOwnership(t)
		cfg := brisk(consumer.Range, topic)
		static := func(name string) *follower {
			cfg.InstanceID = name
			return w.follow(w.consumer(owners.watch(name, cfg)))
		}
		a := static("a")
		w.shares([]int{2}, a)
		b := static("b")
		w.eventually("both gain one", func() bool { return len(owners.history()) == 4 })
		for name, m := range map[string]*follower{"a": a, "b": b} {
			had, before := m.Assignment(), len(owners.history())
			require.NoError(t, m.Close(w.ctx))
			m = static(name)
			w.eventually("the restart", func() bool { return len(owners.history()) >= before+2 })
			assert.Equal(t, had, m.Assignment())
			assert.Equal(t, []string{name + " gives 1", name + " gains 1"}, owners.history()[before:])
		}
	})
}

func TestBehaviourStaticMemberIsFencedByItsTwin(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, owners := w.topic(1), newOwnership(t)
		cfg := brisk(consumer.Range, topic)
		cfg.InstanceID = "one"
		old := w.follow(w.consumer(owners.watch("old", cfg)))
		w.eventually("a join", func() bool { return slices.Contains(owners.history(), "old gains 1") })
		twin := w.consumer(cfg)
		w.positions(twin)

		require.ErrorIs(t, old.wait(), rillog.ErrFencedInstanceID)
		assert.Equal(t, []string{"old gains 1", "old loses 1"}, owners.history())
		w.send(topic, 0, "a")
		assert.Equal(t, []string{"a"}, w.catchUp(twin))
	})
}

func TestBehaviourARefusedJoinIsReported(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg := brisk(consumer.Range, w.topic(1))
		w.positions(w.consumer(cfg))
		cfg.Assignors = []consumer.Assignor{consumer.RoundRobin}
		c := w.consumer(cfg)
		for range 2 {
			_, err := c.Poll(w.ctx)
			require.ErrorContains(t, err, "share no protocol")
		}
		cfg.SessionTimeout = 100 * time.Millisecond
		_, err := w.consumer(cfg).Positions(w.ctx)
		assert.ErrorContains(t, err, "session timeout")
	})
}
