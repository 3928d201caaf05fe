package integration_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func TestAcknowledgedRecordsOutliveEachBrokerInTurnAndAllAtOnce(t *testing.T) {
	for name, settings := range map[string]map[string]string{"synced": nil, "opted out": {"flush.messages": "1000"}} {
		t.Run(name, func(t *testing.T) {
			withOrders(t, brokertest.Config{}, settings, func(t *testing.T, o *orders) {
				for _, fault := range []func(...int32){o.Stop, o.Kill, o.PowerOff} {
					o.send(3)
					leader := o.leader()
					fault(leader)
					o.send(3)
					o.Restart(leader)
					o.verify()
				}
				if o.send(3); settings == nil {
					o.PowerOff(o.IDs()...)
				} else {
					o.Kill(o.IDs()...)
					o.PowerOff(o.Others(o.c)...) // the one that keeps its cache has the best log
				}
				o.Restart(o.IDs()...)
				o.send(3)
				o.verifyEach()
			})
		})
	}
}

func TestACommitTakesOneRoundTrip(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.send(1)
		synctest.Wait() // for the followers' next requests to be parked
		const delay = 10 * time.Millisecond
		for _, follower := range o.Others(o.a) {
			o.Delay(o.a, follower, delay)
			o.Delay(follower, o.a, delay)
		}
		began := time.Now()
		o.send(10)
		require.Equal(t, 10*2*delay, time.Since(began))
		require.Equal(t, map[int32]int64{1: 11, 2: 11, 3: 11}, o.on(o.a).ReplicaEnds())
	})
}

func TestBelowMinInsyncReplicasNothingIsCommitted(t *testing.T) {
	withBystanders(t, nil, func(t *testing.T, o *orders) {
		o.send(1)
		o.Cut(o.a, o.b)
		o.send(1)
		require.Equal(t, []int32{o.b}, o.on(o.a).OutOfSync())

		release := o.holdDisk(o.c) // a second cut would depose the leader
		o.sendToLeader("2")
		o.acked = append(o.acked, "2")
		o.awaitISR(o.a, o.a)
		_, err := o.newProducer(producer.Config{DeliveryTimeout: 5 * time.Second, RequestTimeout: time.Second}).Send(t.Context(), rillog.Record{Topic: "orders"})
		require.ErrorIs(t, err, rillog.ErrNotEnoughReplicas)
		require.NotErrorIs(t, err, rillog.ErrOutcomeUnknown)
		require.EqualValues(t, 2, o.on(o.a).Offsets().HighWatermark)

		o.set("min.insync.replicas", "1")
		o.send(1)
		release()
		o.Heal()
		o.verifyEach()
	})
}

func TestADeposedLeadersTailIsCutAndItsSendRetriedOnce(t *testing.T) {
	withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
		o.send(2)
		o.Isolate(o.a)
		o.sendToLeader("lost")
		require.EqualValues(t, 3, o.on(o.a).Offsets().End)
		o.send(2)
		o.Kill(o.a)
		o.Heal()
		o.Restart(o.a)
		o.verifyEach()
	})
}

func TestAReplicaWithoutSoundDataCopiesItselfBack(t *testing.T) {
	for name, harm := range map[string]func(*orders){
		"emptied disk": func(o *orders) { o.EmptyDisk(o.a) },
		"flipped bit":  func(o *orders) { o.Damage(o.a, "orders", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
				o.send(5)
				o.Stop(o.a)
				harm(o)
				o.Restart(o.a)
				o.Settle()
				_, err := o.admin.ElectAllLeaders(t.Context(), admin.Preferred)
				require.NoError(t, err)
				require.Equal(t, o.a, o.leader())
				if name == "flipped bit" {
					for _, err := range o.on(o.a).Read(t.Context(), 0) {
						require.ErrorIs(t, err, rillog.ErrNotLeader)
					}
					o.Await("the log to be set aside", func() bool { return o.setAside(o.a) })
				}
				o.send(1)
				o.verifyEach()
			})
		})
	}
}

func TestALeaderWhoseDiskGoesWrongHandsOver(t *testing.T) {
	for _, name := range []string{"stalls", "fails"} {
		t.Run(name, func(t *testing.T) {
			withOrders(t, brokertest.Config{}, nil, func(t *testing.T, o *orders) {
				o.send(2)
				if name == "stalls" {
					o.StallDisk(o.a)
				} else {
					o.FailDisk(o.a)
				}
				o.send(2)
				o.awaitISR(o.leader(), o.b, o.c)
				if o.HealDisk(o.a); name == "fails" {
					o.Restart(o.a)
				}
				o.verifyEach()
			})
		})
	}
}

func TestAFollowerWithAFullDiskIsNotWaitedForAndMakesRoom(t *testing.T) {
	withOrders(t, brokertest.Config{}, map[string]string{"segment.bytes": "300000"}, func(t *testing.T, o *orders) {
		o.sendSized(6, 200<<10)
		o.FillDisk(o.c)
		began := time.Now()
		o.sendSized(2, 200<<10)
		require.Less(t, time.Since(began), time.Second)
		o.awaitISR(o.a, o.a, o.b)
		_, err := o.admin.DeleteRecords(t.Context(), "orders", 0, 5)
		require.NoError(t, err)
		o.awaitISR(o.a, o.a, o.b, o.c)
		o.HealDisk(o.c)
		o.verifyEach()
	})
}

func TestAMoveKeepsToItsThrottle(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			brokertest.Each(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
				o := &orders{Cluster: c, t: t, admin: admin.New(c.Conn())}
				c.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1, 2}}, Settings: map[string]string{side + ".replication.throttled.replicas": "*"}})
				require.NoError(t, o.admin.ReconfigureCluster(t.Context(), map[string]string{side + ".replication.throttled.rate": "10000"}))
				o.producer = o.newProducer(producer.Config{})
				began := time.Now()
				o.sendSized(40, 5000)
				require.Less(t, time.Since(began), time.Second, "a follower in sync is not throttled")

				began = time.Now()
				require.NoError(t, o.admin.Reassign(t.Context(), []admin.Assignment{{Topic: "orders", Replicas: []int32{1, 2, 3}}}))
				o.awaitISR(1, 1, 2, 3)
				require.InDelta(t, 20, time.Since(began).Seconds(), 2)
				o.verifyEach()
			})
		})
	}
}

func TestAFollowerTooManyRecordsBehindLeavesAtOnce(t *testing.T) {
	cfg := brokertest.Config{Configure: func(_ int32, cfg *broker.Config) {
		cfg.Replication = broker.Replication{MaxLag: time.Hour, MaxLagRecords: 40}
	}}
	withOrders(t, cfg, nil, func(t *testing.T, o *orders) {
		o.send(30)
		o.Cut(o.a, o.c)
		fast := o.newProducer(producer.Config{Acks: producer.AcksLeader, DisableIdempotence: true})
		ahead := func(n int) {
			for range n {
				_, err := fast.Send(context.Background(), rillog.Record{Topic: "orders"})
				require.NoError(t, err)
			}
			time.Sleep(time.Second)
		}
		ahead(40)
		require.Empty(t, o.on(o.a).OutOfSync())
		ahead(1)
		require.Equal(t, []int32{o.c}, o.on(o.a).OutOfSync())
		o.Heal()
		o.awaitISR(o.a, o.a, o.b, o.c)
	})
}
