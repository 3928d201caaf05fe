package consumer_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

// latest returns a new group that starts at Latest in the topics that have its name and a dash in front.
func latest(mode consumer.CommitMode) consumer.Config {
	cfg := brisk(consumer.Range)
	cfg.Match, cfg.Start, cfg.Commit = consumer.Pattern(regexp.MustCompile(cfg.Group+"-.*")), consumer.Latest(), mode
	return cfg
}

// runOnce is a member that catches up and closes.
func (w *world) runOnce(cfg consumer.Config) (values []string) {
	w.t.Helper()
	c := w.consumer(cfg)
	for _, rec := range w.collect(c) {
		values = append(values, string(rec.Value))
		rec.Done()
	}
	require.NoError(w.t, c.Close(w.ctx))
	return values
}

// topicsWithOffsets includes the placeholder's, which the admin client leaves out.
func (w *world) topicsWithOffsets(group string) (topics []string) {
	w.t.Helper()
	c := client.New(w.conn.Dialer(), client.Options{})
	defer c.Close()
	var resp *kmsg.OffsetFetchResponse
	require.NoError(w.t, c.Retry(w.ctx, func() (err error) {
		resp, err = client.Do(w.ctx, c, client.Group(group), &kmsg.OffsetFetchRequest{Group: group}, func(resp *kmsg.OffsetFetchResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
		return err
	}))
	for _, t := range resp.Topics {
		topics = append(topics, t.Topic)
	}
	return topics
}

// sendOld writes a record whose date says nothing of when it was written.
func (w *world) sendOld(topic string, p int32, value string) {
	w.t.Helper()
	_, err := w.producer.Send(w.ctx, rillog.Record{Topic: topic, Value: []byte(value), Route: rillog.ToPartition(p), Timestamp: time.Now().Add(-time.Hour)})
	require.NoError(w.t, err)
}

func TestBehaviourALatestGroupReadsAllThatIsNewerThanItAndNothingOlder(t *testing.T) {
	for _, mode := range []consumer.CommitMode{consumer.CommitAuto, consumer.CommitManual, consumer.CommitBefore, consumer.CommitDone} {
		t.Run(fmt.Sprint("mode ", mode), func(t *testing.T) {
			everywhere(t, func(t *testing.T, w *world) {
				cfg := latest(mode)
				first, second, older := cfg.Group+"-1", cfg.Group+"-2", w.topic(1)
				w.create(first, 1)
				w.send(first, 0, "before the group")
				assert.Empty(t, w.runOnce(cfg))

				require.NoError(t, w.admin.IncreasePartitions(w.ctx, first, 2))
				w.create(second, 1)
				w.send(first, 0, "old partition")
				w.sendOld(first, 1, "new partition")
				w.sendOld(second, 0, "new topic")
				w.send(older, 0, "before the subscription")
				cfg.Topics = []string{older}
				assert.ElementsMatch(t, []string{"old partition", "new partition", "new topic"}, w.runOnce(cfg))
			})
		})
	}
}

func TestBehaviourALatestGroupThatBeganWithoutATopicReadsItWhole(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitAuto)
		assert.Empty(t, w.runOnce(cfg))
		info, err := w.admin.DescribeGroup(w.ctx, cfg.Group)
		require.NoError(t, err)
		assert.Empty(t, info.Partitions, "the placeholder has no lag")
		w.create(cfg.Group+"-1", 1)
		w.send(cfg.Group+"-1", 0, "first")
		assert.Equal(t, []string{"first"}, w.runOnce(cfg))
		assert.Equal(t, []string{cfg.Group + "-1"}, w.topicsWithOffsets(cfg.Group), "the placeholder is gone")
	})
}

func TestBehaviourALatestGroupWhoseOffsetsHaveNoMetadataSkipsNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitManual)
		first, second, third, older := cfg.Group+"-1", cfg.Group+"-2", conntest.Name(), w.topic(1)
		w.create(first, 2)
		w.create(second, 1)
		w.send(first, 0, "read", "unread")
		require.NoError(t, w.admin.ResetOffsets(w.ctx, cfg.Group, []admin.Offset{{Topic: first, Offset: 1}}))
		w.send(first, 1, "new partition")
		w.send(second, 0, "new topic")
		w.send(older, 0, "before the subscription")
		cfg.Topics = []string{older}
		want := []string{"unread", "new partition", "new topic"}
		assert.ElementsMatch(t, want, w.runOnce(cfg))

		w.create(third, 1)
		w.send(third, 0, "named and new")
		cfg.Topics = []string{older, third}
		assert.ElementsMatch(t, append(want, "named and new"), w.runOnce(cfg))
	})
}

func TestBehaviourOffsetsInATransactionKeepWhenTheGroupBegan(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitManual)
		w.create(cfg.Group+"-1", 1)
		c := w.consumer(cfg)
		w.positions(c)
		w.send(cfg.Group+"-1", 0, "read")
		w.next(c)
		p := w.newProducer(producer.Config{TransactionalID: conntest.Name()})
		require.NoError(t, p.Transact(w.ctx, func(ctx context.Context) error { return p.AddOffsets(ctx, c) }))
		require.NoError(t, c.Close(w.ctx))

		cfg.Topics = []string{w.topic(1)}
		w.sendOld(cfg.Topics[0], 0, "named and new")
		assert.Equal(t, []string{"named and new"}, w.runOnce(cfg))
	})
}

// refuse returns a connection on which every request of a kind fails while refusing holds.
func refuse(conn rillog.Conn, kind kmsg.Key, refusing *atomic.Bool, err error) *tap {
	t := newTap(conn)
	t.before = func(req kmsg.Request) error {
		if req.Key() == kind.Int16() && refusing.Load() {
			return err
		}
		return nil
	}
	return t
}

func TestAMemberThatDiesBeforeItCommitsItsStartCostsNoRecord(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		// The metadata says that both partitions started at their end, but only one has an offset.
		topic := conntest.Name()
		chosen := consumer.Config{Group: conntest.Name(), Partitions: []partition{{Topic: topic}}, Start: consumer.Latest()}
		w.create(topic, 2)
		w.send(topic, 1, "before")
		assert.Empty(t, w.runOnce(chosen))
		time.Sleep(time.Second)
		w.send(topic, 1, "after")
		assert.Equal(t, []string{"after"}, w.runOnce(consumer.Config{Group: chosen.Group, Topics: []string{topic}, Start: consumer.Latest()}))
	})
}

func TestNothingIsReadUntilTheStartIsCommitted(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitManual)
		w.create(cfg.Group+"-1", 1)
		var refusing atomic.Bool
		refusing.Store(true)
		c := w.consumerOn(refuse(w.conn, kmsg.OffsetCommit, &refusing, rillog.ErrNetwork), cfg)
		time.AfterFunc(10*time.Second, func() { refusing.Store(false) })
		w.positions(c)
		assert.Equal(t, int64(0), w.committed(cfg.Group, cfg.Group+"-1"))
	})
}

func TestAPartitionWhoseEndCannotBeFoundAtFirstSkipsNothing(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.send("t", 0, "before")
		var down atomic.Bool
		down.Store(true)
		conn := refuse(w.conn, kmsg.ListOffsets, &down, rillog.ErrNetwork)
		f := w.follow(w.consumerOn(conn, consumer.Config{Group: "g", Topics: []string{"t"}, Start: consumer.Latest()}))
		w.shares([]int{1}, f)
		w.send("t", 0, "after")
		down.Store(false)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"after"}, f.seen())
	})
}

func TestFewOffsetsOfAWideCommitHaveMetadata(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.create("t", 50)
		var noted atomic.Int32
		conn := newTap(w.conn)
		conn.before = func(req kmsg.Request) error {
			if commit, ok := req.(*kmsg.OffsetCommitRequest); ok {
				for _, p := range commit.Topics[0].Partitions {
					if *p.Metadata != "" {
						noted.Add(1)
					}
				}
			}
			return nil
		}
		w.positions(w.consumerOn(conn, consumer.Config{Group: "g", Topics: []string{"t"}, Start: consumer.Latest()}))
		assert.Equal(t, int32(4), noted.Load())
	})
}

func TestALeaderTellsANewMemberWhenTheGroupBegan(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitAuto)
		leading := cfg
		leading.Match, leading.Topics = nil, []string{"never"}
		var refusing atomic.Bool
		refusing.Store(true)
		log := logInto(&leading)
		leader := w.follow(w.consumerOn(refuse(w.conn, kmsg.OffsetCommit, &refusing, rillog.ErrInvalidRequest), leading))
		w.positions(leader.Consumer)
		assert.Contains(t, log.String(), "cannot store when it began")

		w.create(cfg.Group+"-1", 1)
		w.sendOld(cfg.Group+"-1", 0, "first")
		assert.Equal(t, []string{"first"}, w.runOnce(cfg))
	})
}

func TestABrokerWithLittleRoomForMetadataStillServesALatestGroup(t *testing.T) {
	for room, want := range map[int][]string{100: {"added", "new topic"}, 10: {"added"}} {
		t.Run(fmt.Sprint(room, " bytes"), func(t *testing.T) {
			simulatedWith(t, broker.Groups{OffsetsPartitions: 1, OffsetMetadataBytes: room}, func(t *testing.T, w *world) {
				cfg := consumer.Config{Group: "g", Topics: []string{"first"}, Start: consumer.Latest()}
				log := logInto(&cfg)
				w.create("first", 1)
				w.send("older", 0, "before the group")
				time.Sleep(time.Second)
				assert.Empty(t, w.runOnce(cfg))
				assert.Contains(t, log.String(), "offset.metadata.max.bytes")

				require.NoError(t, w.admin.IncreasePartitions(w.ctx, "first", 2))
				w.send("first", 1, "added")
				w.send("newer", 0, "new topic")
				cfg.Topics = []string{"first", "older", "newer"}
				assert.Equal(t, want, slices.Sorted(slices.Values(w.runOnce(cfg))))
			})
		})
	}
}

func TestAChosenPartitionOfAnOlderTopicStartsAtLatestBesideTheGroupsOffsets(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.create("t", 2)
		w.send("t", 1, "old")
		require.NoError(t, w.admin.ResetOffsets(w.ctx, "g", []admin.Offset{{Topic: "t"}}))
		assert.Empty(t, w.runOnce(consumer.Config{Group: "g", Partitions: []partition{{Topic: "t", Partition: 1}}, Start: consumer.Latest()}))
	})
}

func TestARunningLatestGroupOutlastsItsLastTopic(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		cfg := latest(consumer.CommitAuto)
		w.create(cfg.Group+"-1", 1)
		c := w.consumer(cfg)
		w.positions(c)
		require.NoError(t, w.admin.DeleteTopic(w.ctx, cfg.Group+"-1"))
		time.Sleep(time.Minute)
		require.NoError(t, c.Close(w.ctx))

		w.send(cfg.Group+"-2", 0, "first")
		assert.Equal(t, []string{"first"}, w.runOnce(cfg))
	})
}
