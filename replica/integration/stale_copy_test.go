package integration_test

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/producer"
)

// staleCopy is orders with ten records, of which broker a, restored from a copy, has five.
// All three replicas are down, and a was the last in the ISR.
type staleCopy struct {
	*orders
	log *transcript
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// withStaleCopy ends the followers with down, c before b.
func withStaleCopy(t *testing.T, settings map[string]string, down func(*brokertest.Cluster, ...int32), test func(*testing.T, staleCopy)) {
	log := new(transcript)
	brokertest.Run(t, brokertest.Config{Brokers: 4, Log: log}, func(t *testing.T, c *brokertest.Cluster) {
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(log)
			}
		})
		ids := c.Others(c.Controller())
		o := newOrders(t, c, settings, ids[0], ids[1], ids[2])
		o.send(5)
		o.Stop(o.a)
		restore := o.CopyDisk(o.a)
		o.Restart(o.a)
		o.Settle()
		o.elect(o.a)
		o.send(5)
		o.Await("the followers to hear the watermark", func() bool {
			return o.on(o.b).Offsets().HighWatermark == 10 && o.on(o.c).Offsets().HighWatermark == 10
		})
		down(c, o.c)
		o.awaitISR(o.a, o.a, o.b)
		down(c, o.b)
		o.awaitISR(o.a, o.a)
		o.Stop(o.a)
		restore()
		test(t, staleCopy{o, log})
	})
}

var (
	producerWithoutIdempotence = producer.Config{DisableIdempotence: true}

	stop     = (*brokertest.Cluster).Stop
	minISR1  = map[string]string{"min.insync.replicas": "1"}
	orders0  = admin.TopicPartition{Topic: "orders"}
	lastFive = []string{"5", "6", "7", "8", "9"}
)

// leadAlone starts the stale broker by itself.
func (o staleCopy) leadAlone() {
	o.t.Helper()
	o.Restart(o.a)
	require.Equal(o.t, o.a, o.leader())
}

// commitOthers has the stale leader acknowledge two records at offsets that were taken, and returns its whole log.
func (o staleCopy) commitOthers() []string {
	o.t.Helper()
	o.leadAlone()
	p := o.newProducer(producerWithoutIdempotence)
	for _, value := range []string{"x", "y"} {
		_, err := p.Send(o.t.Context(), rillog.Record{Topic: "orders", Value: []byte(value)})
		require.NoError(o.t, err)
	}
	return append(slices.Clone(o.acked[:5]), "x", "y")
}

// keptAside lists the values in a broker's directories of records that were cut, either committed or not.
func (o *orders) keptAside(id int32, committed bool) (values []string) {
	o.t.Helper()
	for _, name := range o.Files(id) {
		dir := path.Dir(name)
		if !strings.HasSuffix(dir, ".aside") || strings.HasSuffix(dir, ".unconfirmed.aside") == committed {
			continue
		}
		require.Equal(o.t, ".log", path.Ext(name))
		for b := range batch.All(o.ReadFile(id, name)) {
			require.NoError(o.t, b.Verify())
			cursor, err := b.Records(new(batch.Coder), batch.MaxSize)
			require.NoError(o.t, err)
			for r := new(batch.Record); cursor.Next(r); {
				values = append(values, string(r.Value))
			}
		}
	}
	return values
}

func TestStaleLeaderIsReplacedByAnEligibleReplica(t *testing.T) {
	withStaleCopy(t, nil, stop, func(t *testing.T, o staleCopy) {
		o.leadAlone()
		o.Restart(o.c)
		o.staysOffline(o.b)
		require.EqualValues(t, 10, o.on(o.c).Offsets().End)
		require.Contains(t, o.log.String(), "refused to cut committed records")
		require.Contains(t, o.log.String(), "deposed a leader that lacks committed records")

		o.Restart(o.b)
		o.send(1)
		o.verifyEach()
		require.False(t, o.setAside(o.a) || o.setAside(o.b) || o.setAside(o.c))
	})
}

func TestStaleLeadersUncommittedRecordsDoNotMakeItTheBestLog(t *testing.T) {
	withStaleCopy(t, map[string]string{"min.insync.replicas": "3"}, stop, func(t *testing.T, o staleCopy) {
		o.set("min.insync.replicas", "1") // so that no other replica stays eligible
		o.leadAlone()
		o.set("min.insync.replicas", "2")
		synctest.Wait() // the call returns once the setting is stored, and the leader's role follows
		o.sendToLeader("uncommitted")
		require.EqualValues(t, 5, o.on(o.a).Offsets().HighWatermark)
		o.Restart(o.b)
		o.staysOffline()
		o.Restart(o.c)
		o.verifyEach()
		require.Equal(t, []string{"uncommitted"}, o.keptAside(o.a, true), "the best log may have given up committed records")
	})
}

func TestRefusedLeaderCommitsNothingWhileTheControllerIsOutOfReach(t *testing.T) {
	withStaleCopy(t, minISR1, stop, func(t *testing.T, o staleCopy) {
		o.leadAlone()
		o.Delay(o.b, o.a, time.Second)
		o.Restart(o.b)
		o.Await("the follower's role", func() bool {
			p, err := o.Broker(o.b).Partition("orders", 0)
			return err == nil && p.Leader() == o.a
		})
		synctest.Wait() // for the leader to hear of it too
		o.Cut(o.a, o.Controller())
		o.Await("the refusal", func() bool { return strings.Contains(o.log.String(), "refused to cut") })
		time.Sleep(2 * time.Second) // the delay
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		p := o.newProducer(producerWithoutIdempotence)
		_, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("10")})
		require.Error(t, err)
		require.EqualValues(t, 5, o.on(o.a).Offsets().End)
		expired, expire := context.WithCancel(t.Context())
		expire()
		_ = p.Close(expired) // which gives the record up

		o.Heal()
		o.Restart(o.c)
		o.verifyEach()
	})
}

func TestOperatorChoosesBetweenLogsThatHaveBothCommitted(t *testing.T) {
	for _, choice := range []string{"the stale leader", "the follower", "the best log"} {
		t.Run(choice, func(t *testing.T) {
			settings := map[string]string{"min.insync.replicas": "1", "unclean.leader.election.enable": "true"}
			withStaleCopy(t, settings, stop, func(t *testing.T, o staleCopy) {
				others := o.commitOthers()
				o.Restart(o.b, o.c)
				o.staysOffline()
				reason := o.describe().OfflineReason
				require.Contains(t, reason, fmt.Sprintf("%d lacks offsets 5 to 9", o.a))
				require.Contains(t, o.log.String(), reason)

				// Neither a restart nor a new controller settles it.
				o.Restart(o.IDs()...)
				o.staysOffline()
				require.Equal(t, reason, o.describe().OfflineReason)
				require.Greater(t, strings.Count(o.log.String(), reason), 1)

				leader, losers, lost := o.a, []int32{o.b, o.c}, lastFive
				if choice == "the follower" {
					leader, losers, lost = o.b, []int32{o.a}, []string{"x", "y"}
				} else {
					o.acked = others
				}
				if choice == "the best log" {
					_, err := o.admin.ElectLeaders(t.Context(), admin.Unclean, orders0)
					require.NoError(t, err)
				} else {
					result, err := o.admin.ElectReplica(t.Context(), orders0, leader)
					require.NoError(t, err)
					require.Equal(t, admin.ElectionResult{Topic: "orders", Elected: true}, result)
				}
				require.Equal(t, leader, o.leader())
				require.Empty(t, o.describe().OfflineReason)
				o.verifyEach()
				for _, id := range losers {
					require.Equal(t, lost, o.keptAside(id, true))
				}
				require.False(t, o.setAside(leader))
				require.Contains(t, o.log.String(), "set aside committed records")
			})
		})
	}
}

func TestChosenLeaderMustBeALiveReplicaOfAPartitionWithoutOne(t *testing.T) {
	withStaleCopy(t, minISR1, stop, func(t *testing.T, o staleCopy) {
		elect := func(id int32) admin.ElectionResult {
			result, err := o.admin.ElectReplica(t.Context(), orders0, id)
			require.NoError(t, err)
			return result
		}
		o.Restart(o.b)
		o.staysOffline(o.a)
		require.ErrorIs(t, elect(o.c).Err, rillog.ErrEligibleLeadersNotAvailable)
		require.ErrorContains(t, elect(o.Controller()).Err, "not among its replicas")
		require.True(t, elect(o.b).Elected)
		require.Equal(t, admin.ElectionResult{Topic: "orders"}, elect(o.b))
		o.Restart(o.a, o.c)
		o.Settle()
		require.ErrorContains(t, elect(o.a).Err, "only while there is none")
		o.verifyEach()
	})
}

func TestFollowerDoesNotBeginAgainForAStaleLeaderThatDeletedItsRecords(t *testing.T) {
	withStaleCopy(t, minISR1, stop, func(t *testing.T, o staleCopy) {
		o.commitOthers()
		_, err := o.admin.DeleteRecords(t.Context(), "orders", 0, 6)
		require.NoError(t, err)
		o.Restart(o.b)
		o.staysOffline()
		require.NotEmpty(t, o.describe().OfflineReason)
		require.EqualValues(t, 10, o.on(o.b).Offsets().End)

		_, err = o.admin.ElectReplica(t.Context(), orders0, o.a)
		require.NoError(t, err)
		o.awaitISR(o.a, o.a, o.b)
		require.Equal(t, lastFive, o.keptAside(o.b, true))
	})
}

func TestCommittedRecordsAreNotCutUntilThereIsRoomToSetThemAside(t *testing.T) {
	withStaleCopy(t, minISR1, stop, func(t *testing.T, o staleCopy) {
		others := o.commitOthers()
		o.Restart(o.b, o.c)
		o.staysOffline()
		o.InterceptDisk(o.b, func(op, path string) error {
			if op == "write" && strings.Contains(path, ".aside/") {
				return syscall.ENOSPC
			}
			return nil
		})
		_, err := o.admin.ElectReplica(t.Context(), orders0, o.a)
		require.NoError(t, err)
		o.Await("the cause to be logged", func() bool { return strings.Contains(o.log.String(), "set aside the committed records from offset 5") })
		require.EqualValues(t, 10, o.on(o.b).Offsets().End)

		o.HealDisk(o.b)
		o.acked = others
		o.verifyEach()
		require.Equal(t, lastFive, o.keptAside(o.b, true))
	})
}

// A follower stores its watermark only with a later write, so after a crash it cannot tell that its last record is committed.
func TestRecordsAboveAWatermarkThatACrashLoweredAreKept(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 4}, func(t *testing.T, c *brokertest.Cluster) {
		ids := c.Others(c.Controller())
		o := newOrders(t, c, minISR1, ids[0], ids[1], ids[2])
		o.send(5)
		o.Stop(o.a)
		restore := o.CopyDisk(o.a)
		o.Restart(o.a)
		o.Settle()
		o.elect(o.a)
		o.send(1)
		o.PowerOff(o.b, o.c)
		o.awaitISR(o.a, o.a)
		o.Stop(o.a)
		restore()
		o.Restart(o.a, o.b, o.c)
		o.Settle()
		require.Equal(t, []string{"5"}, o.keptAside(o.b, false))
	})
}

func TestUncleanElectionSetsAsideWhatItGivesUp(t *testing.T) {
	withBystanders(t, minISR1, func(t *testing.T, o *orders) {
		o.send(5)
		o.Stop(o.b, o.c)
		o.awaitISR(o.a, o.a)
		o.send(5)
		o.Stop(o.a)
		o.Restart(o.b)
		o.staysOffline(o.a)
		_, err := o.admin.ElectLeaders(t.Context(), admin.Unclean, orders0)
		require.NoError(t, err)
		o.acked = o.acked[:5]
		o.Restart(o.a, o.c)
		o.verifyEach()
		require.Equal(t, lastFive, o.keptAside(o.a, true))
	})
}
