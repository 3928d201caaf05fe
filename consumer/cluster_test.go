package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const session = 3 * time.Second

var smallCluster = brokertest.Config{SessionTimeout: session, Configure: func(_ int32, cfg *broker.Config) { cfg.Groups.OffsetsPartitions = 1 }}

// outages each take a broker away, and return what brings it back.
var outages = []struct {
	name  string
	begin func(c *brokertest.Cluster, id int32) (end func())
}{
	{"stop", func(c *brokertest.Cluster, id int32) func() { c.Stop(id); return func() { c.Restart(id) } }},
	{"kill", func(c *brokertest.Cluster, id int32) func() { c.Kill(id); return func() { c.Restart(id) } }},
	{"power off", func(c *brokertest.Cluster, id int32) func() { c.PowerOff(id); return func() { c.Restart(id) } }},
	{"isolate", func(c *brokertest.Cluster, id int32) func() { c.Isolate(id); return c.Heal }},
	{"pause", func(c *brokertest.Cluster, id int32) func() { c.Pause(id); return func() { c.Resume(id) } }},
}

// trickle sends the numbers from 0 to partition 0 without waiting, until stop returns them.
func (w *world) trickle(topic string) (stop func() []string) {
	ctx, cancel := context.WithCancel(w.ctx)
	var sent []string
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := int64(0); ctx.Err() == nil; n++ {
			sent = append(sent, strconv.FormatInt(n, 10))
			assert.NoError(w.t, w.producer.SendAsync(w.ctx, rillog.Record{Topic: topic, Value: []byte(sent[n])}, func(pos rillog.Position, err error) {
				assert.NoError(w.t, err)
				assert.Equal(w.t, n, pos.Offset)
			}))
			time.Sleep(100 * time.Millisecond)
		}
	}()
	stop = func() []string {
		cancel()
		<-done
		assert.NoError(w.t, w.producer.Flush(w.ctx))
		return sent
	}
	w.t.Cleanup(func() { stop() })
	return stop
}

func TestRecordsFlowOnSoonAfterEveryKindOfLeaderChange(t *testing.T) {
	t.Parallel()
	brokertest.Each(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		w := newWorld(t, c.Conn(), time.Hour)
		f, stop := w.follow(w.consumer(consumer.Config{Topics: []string{"t"}})), w.trickle("t")
		for _, outage := range outages {
			time.Sleep(time.Second)
			end := outage.begin(c, c.Leader("t", 0))
			c.Leader("t", 0)
			elected, before := time.Now(), len(f.seen())
			c.Await("records after "+outage.name, func() bool { return len(f.seen()) > before+2 })
			assert.Less(t, time.Since(elected), 2*time.Second, outage.name)
			end()
			c.Settle()
		}
		sent := stop()
		c.Await("the last record", func() bool { return len(f.seen()) >= len(sent) })
		assert.Equal(t, sent, f.seen())
	})
}

func TestAGroupKeepsItsPlaceAndOffsetsThroughChangesOfCoordinator(t *testing.T) {
	t.Parallel()
	brokertest.Each(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		w, owners := newWorld(t, c.Conn(), time.Hour), newOwnership(t)
		member := w.consumer(owners.watch("a", consumer.Config{Topics: []string{"t"}, Group: "g", Commit: consumer.CommitManual}))
		require.Empty(t, w.catchUp(member))
		c.Settle()
		for i, outage := range outages {
			w.send("t", 0, outage.name)
			require.Equal(t, []string{outage.name}, w.catchUp(member))
			end := outage.begin(c, c.Leader("__consumer_offsets", 0))
			began := time.Now()
			require.NoError(t, member.Commit(w.ctx), outage.name)
			assert.Less(t, time.Since(began), 3*session, outage.name)
			end()
			c.Settle()
			assert.EqualValues(t, i+1, w.committed("g", "t"))
		}
		assert.Equal(t, []string{"a gains 1"}, owners.history())
	})
}

func TestClientsOfABrokerThatHasLostTheCoordinatorTurnToTheOthers(t *testing.T) {
	t.Parallel()
	brokertest.Each(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		own := c.Leader("t", 0)
		w := newWorld(t, c.Broker(own), time.Hour)
		f, stop := w.follow(w.consumer(consumer.Config{Topics: []string{"t"}, Group: "g"})), w.trickle("t")
		time.Sleep(time.Second)
		c.CutCoordinator(own)
		require.NotEqual(t, own, c.Leader("t", 0))
		time.Sleep(session)
		sent := stop()
		c.Await("the last record", func() bool { return len(f.seen()) >= len(sent) })
		assert.Equal(t, sent, f.seen())
		require.NoError(t, f.Commit(w.ctx))
		c.Heal()
	})
}

func TestRecordsLostToAnUncleanElectionAreReported(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		w := newWorld(t, c.Conn(), time.Hour)
		c.CreateTopic(admin.Topic{Name: "t", ReplicationFactor: 2, Settings: map[string]string{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}})
		info, err := w.admin.DescribeTopic(w.ctx, "t")
		require.NoError(t, err)
		leader, follower := info.Partitions[0].Replicas[0], info.Partitions[0].Replicas[1]
		grouped := consumer.Config{Topics: []string{"t"}, Group: "g"}
		member := w.consumer(grouped)
		w.send("t", 0, "kept")
		w.catchUp(member)
		c.Settle()

		c.Stop(follower)
		w.send("t", 0, "lost", "lost")
		strict := w.consumer(consumer.Config{Topics: []string{"t"}})
		lenient := w.consumer(consumer.Config{Topics: []string{"t"}, OutOfRange: consumer.ResetLatest})
		for _, reader := range []*consumer.Consumer{strict, lenient, member} {
			require.Contains(t, w.catchUp(reader), "lost")
		}
		require.NoError(t, member.Close(w.ctx))

		c.Stop(leader)
		c.Restart(follower)
		require.Equal(t, follower, c.Leader("t", 0))
		w.producer = w.newProducer(producer.Config{})
		fresh := []string{"a", "b", "c"} // enough to refill the log past the readers
		w.send("t", 0, fresh...)

		assert.Equal(t, fresh, w.take(lenient, 3))
		for _, reader := range []*consumer.Consumer{strict, w.consumer(grouped)} {
			for range 2 {
				_, err := reader.Poll(w.ctx)
				require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
				var cut *rillog.TruncationError
				require.ErrorAs(t, err, &cut)
				require.Equal(t, &rillog.TruncationError{Topic: "t", Offset: 1}, cut)
			}
			require.NoError(t, reader.Seek(w.ctx, partition{Topic: "t"}, consumer.AtOffset(1)))
			assert.Equal(t, fresh, w.catchUp(reader))
		}
	})
}

func TestAPositionThatOnlyADeadLeaderHadDeletedIsNotReset(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		leader := c.Leader("t", 0)
		w := newWorld(t, c.Conn(), time.Hour)
		w.send("t", 0, "a", "b")
		readers := []*consumer.Consumer{
			w.consumer(consumer.Config{Topics: []string{"t"}, OutOfRange: consumer.ResetEarliest, Group: "g", Commit: consumer.CommitManual}),
			w.consumer(consumer.Config{Topics: []string{"t"}, OutOfRange: consumer.ResetLatest}),
		}
		for _, reader := range readers {
			require.Equal(t, []string{"a", "b"}, w.take(reader, 2))
			require.NoError(t, reader.Pause(partition{Topic: "t"}))
		}
		w.send("t", 0, "c", "d")

		for _, follower := range c.Others(leader) {
			c.StallDisk(follower)
		}
		ctx, cancel := context.WithTimeout(w.ctx, time.Second)
		defer cancel()
		_, err := w.admin.DeleteRecords(ctx, "t", 0, 4)
		require.Error(t, err, "the followers cannot store the new start")
		for _, reader := range readers {
			require.NoError(t, reader.Resume(partition{Topic: "t"}))
		}
		time.Sleep(100 * time.Millisecond) // the leader refuses their next fetches
		c.PowerOff(c.IDs()...)
		for _, follower := range c.Others(leader) {
			c.HealDisk(follower)
		}
		c.Restart(c.Others(leader)...)
		require.NotEqual(t, leader, c.Leader("t", 0))
		for _, reader := range readers {
			assert.Equal(t, []string{"c", "d"}, w.take(reader, 2))
		}
		require.NoError(t, readers[0].Rewind(w.ctx))
		assert.Equal(t, []string{"a", "b", "c", "d"}, w.take(readers[0], 4), "it still knows where it began")
	})
}

func TestASendToTooFewReplicasWaitsForThemAndOtherwiseIsNotDone(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"min.insync.replicas": "3"}})
		w := newWorld(t, c.Conn(), time.Hour)
		w.send("t", 0, "first")
		away := c.Others(c.Leader("t", 0))[0]
		c.Stop(away)
		c.Settle()

		short, cancel := context.WithTimeout(w.ctx, 5*time.Second)
		defer cancel()
		_, byContext := w.producer.Send(short, rillog.Record{Topic: "t", Value: []byte("refused")})
		_, byTimeout := w.newProducer(producer.Config{DeliveryTimeout: 5 * time.Second}).Send(w.ctx, rillog.Record{Topic: "t", Value: []byte("refused")})
		require.ErrorIs(t, byContext, context.DeadlineExceeded)
		require.ErrorIs(t, byTimeout, rillog.ErrTimeout)
		for _, err := range []error{byContext, byTimeout} {
			require.ErrorIs(t, err, rillog.ErrNotEnoughReplicas)
			require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		}

		require.NoError(t, w.producer.SendAsync(w.ctx, rillog.Record{Topic: "t", Value: []byte("patient")}, nil))
		c.Restart(away)
		require.NoError(t, w.producer.Flush(w.ctx))
		assert.Equal(t, []string{"first", "patient"}, w.catchUp(w.consumer(consumer.Config{Topics: []string{"t"}})))
	})
}

func TestBatchesWhoseRepliesDieWithTheLeaderAreWrittenOnce(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		w, leader := newWorld(t, c.Conn(), time.Hour), c.Leader("t", 0)
		want := []string{"first"}
		w.send("t", 0, want...)
		c.LoseReplies(brokertest.Clients, leader)
		for i := range 7 { // each large enough for a request of its own
			want = append(want, fmt.Sprintf("%-*d", 260<<10, i))
			require.NoError(t, w.producer.SendAsync(w.ctx, rillog.Record{Topic: "t", Value: []byte(want[i+1])}, func(pos rillog.Position, err error) {
				assert.NoError(t, err)
				assert.EqualValues(t, i+1, pos.Offset)
			}))
			time.Sleep(10 * time.Millisecond)
		}
		inside := w.consumerOn(c.Broker(c.Others(leader)[0]), consumer.Config{Topics: []string{"t"}})
		got := w.catchUp(inside)
		require.Len(t, got, 6, "five batches are committed and unanswered")
		c.PowerOff(leader)
		require.NoError(t, w.producer.Flush(w.ctx))
		assert.True(t, slices.Equal(want, append(got, w.catchUp(inside)...)))
	})
}

func TestAJoinThatACoordinatorLostWithItsPowerIsSentAgain(t *testing.T) {
	t.Parallel()
	cfg := smallCluster
	cfg.Brokers = 1
	brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Partitions: 2})
		w := newWorld(t, c.Conn(), time.Hour)
		member := consumer.Config{Topics: []string{"t"}, Group: "g", SessionTimeout: 10 * time.Second}
		w.send("t", 0, "held")
		busy := w.consumer(member)
		_, err := busy.Poll(w.ctx)
		require.NoError(t, err)
		require.NoError(t, busy.Commit(w.ctx))
		other := w.follow(w.consumer(member))
		w.shares([]int{1}, other)

		// The group waits for the busy member, so the joins of the others are waiting when the power goes.
		w.send("t", 0, "held")
		w.send("t", 1, "held")
		_, err = busy.Poll(w.ctx)
		require.NoError(t, err)
		third := w.follow(w.consumer(member))
		time.Sleep(3 * time.Second)
		c.PowerOff(1)
		c.Restart(1)
		back := time.Now()
		w.shares([]int{0, 1, 1}, w.follow(busy), other, third)
		assert.Less(t, time.Since(back), 30*time.Second)
	})
}

func TestAProducersFirstBatchesKeepTheirOrderThoughTheLeaderHasChanged(t *testing.T) {
	t.Parallel()
	brokertest.Run(t, smallCluster, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Partitions: 2})
		w := newWorld(t, c.Conn(), time.Hour)
		w.send("t", 1, "now the producer knows the leaders")
		c.Isolate(c.Leader("t", 0))
		for i := range int64(5) { // each large enough for a request of its own
			rec := rillog.Record{Topic: "t", Route: rillog.ToPartition(0), Value: make([]byte, 260<<10)}
			require.NoError(t, w.producer.SendAsync(w.ctx, rec, func(pos rillog.Position, err error) {
				assert.NoError(t, err)
				assert.Equal(t, i, pos.Offset)
			}))
			time.Sleep(session / 2) // so that they straddle the election
		}
		require.NoError(t, w.producer.Flush(w.ctx))
		assert.Len(t, w.catchUp(w.consumer(consumer.Config{Partitions: []partition{{Topic: "t"}}})), 5)
	})
}
