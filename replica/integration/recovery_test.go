package integration_test

import (
	"bytes"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func optedOut() map[string]string  { return map[string]string{"flush.messages": "1000"} }
func oneEnough() map[string]string { return map[string]string{"min.insync.replicas": "1"} }

func TestTheLastReplicaInSyncDoesNotLeadAgainIfItMayHaveLostItsTail(t *testing.T) {
	withBystanders(t, optedOut(), func(t *testing.T, o *orders) {
		o.Stop(o.c)
		o.send(3)
		o.Stop(o.b)
		o.PowerOff(o.a)
		o.Restart(o.a, o.c)
		o.staysOffline(o.b)
		o.Restart(o.b)
		o.verifyEach()
	})
}

func TestAStaleTailOfALaterEpochDoesNotDisplaceCommittedRecords(t *testing.T) {
	withBystanders(t, optedOut(), func(t *testing.T, o *orders) {
		o.send(1)
		o.cutReplicasApart()
		o.sendToLeader("committed later")
		o.acked = append(o.acked, "committed later")
		o.elect(o.b)
		o.sendToLeader("stale")
		o.Kill(o.b)
		require.Equal(t, o.a, o.leader())
		o.Heal()
		o.verify()

		o.Kill(o.a, o.c)
		o.Restart(o.a, o.b, o.c)
		o.Settle()
		o.verifyEach()
	})
}

func TestALogThatWillNotOpenForNowIsWaitedFor(t *testing.T) {
	withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
		o.send(1)
		o.Stop(o.b, o.c)
		o.send(1)
		o.Kill(o.a)
		o.InterceptDisk(o.a, func(op, path string) error {
			if op == "list" && path == "/data/orders-0" {
				return syscall.EMFILE
			}
			return nil
		})
		o.Restart(o.b, o.c)
		o.staysOffline(o.a)
		o.Restart(o.a)
		o.staysOffline()
		o.HealDisk(o.a)
		o.verifyEach()
	})
}

// ruinA leaves a down, with damage that keeps its log from opening. Large writes have no copy in the journal.
func (o *orders) ruinA() {
	o.Kill(o.a)
	o.Damage(o.a, "orders", 0)
}

func TestALogDamagedAtOpeningGivesWayToOneThatHasAllItHad(t *testing.T) {
	withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
		o.sendSized(2, 300<<10)
		o.Stop(o.b, o.c)
		o.ruinA()
		o.Restart(o.a)
		o.staysOffline()
		o.Restart(o.b, o.c)
		o.verifyEach()
		require.True(t, o.setAside(o.a))
	})
}

func TestOnlyAnUncleanElectionGivesUpWhatADamagedLogAloneHas(t *testing.T) {
	withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
		o.sendSized(2, 300<<10)
		o.Stop(o.b, o.c)
		o.send(1)
		o.ruinA()
		o.Restart(o.a, o.b, o.c)
		o.staysOffline()
		require.False(t, o.setAside(o.a))

		o.set("unclean.leader.election.enable", "true")
		o.acked = o.acked[:2]
		o.verifyEach()
		require.True(t, o.setAside(o.a))
	})
}

func TestTheOnlyCompleteCopyServesWhatItCanUntilAnotherHasTheRest(t *testing.T) {
	withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
		o.send(3)
		o.Stop(o.b, o.c)
		o.send(2)
		o.Stop(o.a)
		o.Damage(o.a, "orders", 0)
		o.Restart(o.a)
		o.Settle()
		var failure error
		for _, failure = range o.on(o.a).Read(t.Context(), 0) {
		}
		require.ErrorIs(t, failure, rillog.ErrCorrupt)
		o.send(1)
		o.Restart(o.b, o.c)
		o.Await("the log to be set aside", func() bool { return o.setAside(o.a) })
		o.verifyEach()
	})
}

func TestAFollowerWhoseSyncFailedOnceCountsNoMoreUntilItRestarts(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.send(1)
		var failed atomic.Bool
		o.InterceptDisk(o.c, func(op, path string) error {
			if op == "sync" && strings.HasPrefix(path, "/data") && !failed.Swap(true) {
				return syscall.EIO
			}
			return nil
		})
		o.send(2)
		time.Sleep(30 * time.Second)
		require.Equal(t, []int32{o.c}, o.on(o.a).OutOfSync())
		o.Kill(o.c)
		o.Restart(o.c)
		o.Settle()
		o.PowerOff(o.IDs()...)
		o.Restart(o.IDs()...)
		o.verifyEach()
	})
}

func TestAnEmptyReplicaCopiesALogThatStartsInsideABatchTooLargeForTheTopic(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.Stop(o.c)
		o.producer = o.newProducer(producer.Config{Linger: time.Second})
		var wait func()
		for range 40 {
			wait = o.sendAsync()
		}
		wait()
		_, err := o.admin.DeleteRecords(t.Context(), "orders", 0, 7)
		require.NoError(t, err)
		o.set("max.message.bytes", "100")
		o.EmptyDisk(o.c)
		o.Restart(o.c)
		o.verifyEach()
		require.EqualValues(t, 7, o.on(o.c).Offsets().Start)
	})
}

func TestAKeyDeletedWhileAReplicaWasAwayDoesNotReturnWithIt(t *testing.T) {
	cfg := brokertest.Config{Configure: func(_ int32, cfg *broker.Config) { cfg.CompactionCheckInterval = time.Second }}
	settings := map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "100", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
	withOrders(t, cfg, settings, func(t *testing.T, o *orders) {
		put := func(key string, value []byte) {
			_, err := o.producer.Send(t.Context(), rillog.Record{Topic: "orders", Key: []byte(key), Value: value})
			require.NoError(t, err)
		}
		has := func(id int32) (found bool) {
			for e, err := range o.on(id).Read(t.Context(), 0) {
				require.NoError(t, err)
				found = found || bytes.Equal(e.Key, []byte("gone"))
			}
			return found
		}
		put("gone", []byte("value"))
		o.Stop(o.c)
		put("gone", nil)
		o.Await("the tombstone to go", func() bool {
			time.Sleep(time.Second)
			put("other", []byte("value"))
			return !has(o.a)
		})
		o.Restart(o.c)
		o.Settle()
		o.elect(o.c)
		o.Settle()
		require.False(t, has(o.c))
	})
}

func TestTopicsAndOffsetsOfOneBrokerGrowToThreeAndOutliveIt(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		o := &orders{Cluster: c, t: t, admin: admin.New(c.Conn())}
		c.CreateTopic(admin.Topic{Name: "orders"})
		o.producer = o.newProducer(producer.Config{})
		consume := func() (got []string) {
			member, err := consumer.New(c.Conn(), consumer.Config{Topics: []string{"orders"}, Group: "g"})
			require.NoError(t, err)
			for rec, err := range member.CatchUp(t.Context()) {
				require.NoError(t, err)
				got = append(got, string(rec.Value))
			}
			require.NoError(t, member.Close(t.Context()))
			return got
		}
		o.send(2)
		require.Len(t, consume(), 2)
		for range 2 {
			c.Add()
			o.send(1)
		}
		c.Settle()
		require.Len(t, o.describe().ISR, 3)
		c.PowerOff(1)
		o.producer = o.newProducer(producer.Config{}) // the first knows of no other broker
		o.send(1)
		require.Equal(t, o.acked[2:], consume())
	})
}

func TestASendWithoutAcknowledgementIsReplicatedAllTheSame(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		_, err := o.newProducer(producer.Config{Acks: producer.AcksNone, DisableIdempotence: true}).Send(t.Context(), rillog.Record{Topic: "orders", Value: []byte("0")})
		require.NoError(t, err)
		o.acked = append(o.acked, "0")
		o.Await("the commit", func() bool { return o.on(o.a).Offsets().HighWatermark == 1 })
		o.verifyEach()
	})
}
