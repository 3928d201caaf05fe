package brokertest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ledger sends numbered records to topic t, and checks that they are all there.
type ledger struct {
	t    *testing.T
	conn rillog.Conn
	p    *producer.Producer
	sent []string
}

func newLedger(t *testing.T, c *brokertest.Cluster, conn rillog.Conn) *ledger {
	c.CreateTopic(admin.Topic{Name: "t"})
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return &ledger{t: t, conn: conn, p: p}
}

func (l *ledger) send() {
	l.t.Helper()
	l.sent = append(l.sent, fmt.Sprint(len(l.sent)))
	_, err := l.p.Send(l.t.Context(), rillog.Record{Topic: "t", Value: []byte(l.sent[len(l.sent)-1])})
	require.NoError(l.t, err)
}

func (l *ledger) check() {
	l.t.Helper()
	c, err := consumer.New(l.conn, consumer.Config{Topics: []string{"t"}})
	require.NoError(l.t, err)
	defer func() { assert.NoError(l.t, c.Close(l.t.Context())) }()
	var got []string
	for rec, err := range c.CatchUp(l.t.Context()) {
		require.NoError(l.t, err)
		got = append(got, string(rec.Value))
	}
	assert.Equal(l.t, l.sent, got)
}

func TestEachFaultUnseatsALeaderAndCanBeUndone(t *testing.T) {
	type cluster = *brokertest.Cluster
	restart, heal := func(c cluster, id int32) { c.Restart(id) }, func(c cluster, _ int32) { c.Heal() }
	for name, fault := range map[string]struct{ do, undo func(cluster, int32) }{
		"stop":      {func(c cluster, id int32) { c.Stop(id) }, restart},
		"kill":      {func(c cluster, id int32) { c.Kill(id) }, restart},
		"power off": {func(c cluster, id int32) { c.PowerOff(id) }, restart},
		"empty":     {func(c cluster, id int32) { c.PowerOff(id); c.EmptyDisk(id) }, restart},
		"damage":    {func(c cluster, id int32) { c.Stop(id); c.Damage(id, "t", 0) }, restart},
		"isolate":   {cluster.Isolate, heal},
		"pause":     {cluster.Pause, cluster.Resume},
		"stall":     {cluster.StallDisk, cluster.HealDisk},
		"fail":      {cluster.FailDisk, func(c cluster, id int32) { c.HealDisk(id); c.Restart(id) }},
	} {
		t.Run(name, func(t *testing.T) {
			brokertest.Each(t, brokertest.Config{}, func(t *testing.T, c cluster) {
				l := newLedger(t, c, c.Conn())
				l.send()
				id := c.Leader("t", 0)
				fault.do(c, id)
				l.send()
				assert.NotEqual(t, id, c.Leader("t", 0))
				fault.undo(c, id)
				c.Settle()
				l.send()
				l.check()
			})
		})
	}
}

func TestAFullDiskRefusesWritesUntilItIsHealed(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		l := newLedger(t, c, c.Conn())
		l.send()
		c.FillDisk(1)
		_, err := l.p.Send(t.Context(), rillog.Record{Topic: "t", Value: make([]byte, 900<<10)})
		require.ErrorIs(t, err, rillog.ErrDiskFull)
		c.HealDisk(1)
		time.Sleep(time.Minute)
		l.send()
		l.check()
	})
}

func TestOnlyAPowerCutLosesWhatWasNotSynced(t *testing.T) {
	lostAny := false
	for seed := range uint64(4) {
		brokertest.Run(t, brokertest.Config{Brokers: 1, Seed: seed}, func(t *testing.T, c *brokertest.Cluster) {
			c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"flush.messages": "1000"}})
			p, err := producer.New(c.Conn(), producer.Config{})
			require.NoError(t, err)
			_, err = p.Send(t.Context(), rillog.Record{Topic: "t", Value: []byte(strings.Repeat("x", 50<<10))})
			require.NoError(t, err)
			require.NoError(t, p.Close(t.Context()))
			const segment = "/data/t-0/00000000000000000000.log"
			written := c.ReadFile(1, segment)
			c.Kill(1)
			require.Equal(t, written, c.ReadFile(1, segment))
			c.PowerOff(1)
			lostAny = lostAny || !assert.ObjectsAreEqual(written, c.ReadFile(1, segment))
		})
	}
	assert.True(t, lostAny)
}

func TestFaultsOfOnePathReachClientsToo(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		l := newLedger(t, c, c.Conn())
		l.send()
		c.Delay(brokertest.Clients, 1, time.Second)
		began := time.Now()
		l.send()
		assert.Equal(t, time.Second, time.Since(began))
		c.Heal()

		part, err := c.Broker(1).Partition("t", 0)
		require.NoError(t, err)
		for fault, arrives := range map[*func(a, b int32)]int64{new(c.LoseReplies): 1, new(c.Cut): 0} {
			before, done := part.Offsets().HighWatermark, make(chan struct{})
			(*fault)(brokertest.Clients, 1)
			go func() { defer close(done); l.send() }()
			time.Sleep(5 * time.Second)
			assert.Equal(t, before+arrives, part.Offsets().HighWatermark)
			c.Heal()
			<-done
		}
		c.Disconnect(brokertest.Clients, 1)
		l.send()
		l.check()
	})
}

func TestABrokerCanBeAddedAndConfigured(t *testing.T) {
	cfg := brokertest.Config{Brokers: 2, Configure: func(id int32, cfg *broker.Config) { cfg.Partitions = 4 }}
	brokertest.Each(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		l := newLedger(t, c, c.Conn())
		id := c.Add()
		var syncs atomic.Int64
		c.InterceptDisk(id, func(op, path string) error {
			if op == "sync" && strings.HasPrefix(path, "/data/") {
				syncs.Add(1)
			}
			return nil
		})
		c.Await("the topic to grow onto the new broker", func() bool { _, err := c.Broker(id).Partition("t", 3); return err == nil })
		c.Settle()
		l.send()
		assert.Equal(t, []int32{1, 2}, c.Others(id))
		assert.Positive(t, syncs.Load())
	})
}

func TestALoopbackClusterOnACoordinatorOfOnesOwn(t *testing.T) {
	tree, err := watch.Open(t.Context(), watch.Config{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tree.Close(context.WithoutCancel(t.Context()))) })
	c := brokertest.New(t, brokertest.Config{Loopback: true, SessionTimeout: 200 * time.Millisecond,
		NewCoordinator: func(context.Context, int32) (coordinator.Coordinator, error) { return tree.Share() }})
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: c.Addrs()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close(context.WithoutCancel(t.Context()))) })

	l := newLedger(t, c, conn)
	l.send()
	id := c.Leader("t", 0)
	c.Kill(id)
	l.send()
	c.Restart(id)
	c.Settle()
	l.check()
}

// failing is a test that is expected to fail.
type failing struct {
	testing.TB
	said strings.Builder
}

func (f *failing) Failed() bool                    { return f.said.Len() > 0 }
func (f *failing) Logf(format string, args ...any) { fmt.Fprintf(&f.said, format, args...) }
func (f *failing) Fatalf(format string, args ...any) {
	f.Logf(format, args...)
	runtime.Goexit()
}

func TestMisuseFailsTheTestByNameAndPrintsTheLog(t *testing.T) {
	for want, misuse := range map[string]func(*brokertest.Cluster){
		"Kill: there is no broker 2":     func(c *brokertest.Cluster) { c.Kill(2) },
		"Stop: broker 1 is down":         func(c *brokertest.Cluster) { c.Kill(1); c.Stop(1) },
		"EmptyDisk: broker 1 is running": func(c *brokertest.Cluster) { c.EmptyDisk(1) },
		"has no records in /data/t-0":    func(c *brokertest.Cluster) { c.Damage(1, "t", 0) },
	} {
		f := new(failing)
		t.Run(want, func(t *testing.T) {
			f.TB = t
			c, done := brokertest.New(f, brokertest.Config{Brokers: 1}), make(chan struct{})
			go func() { defer close(done); misuse(c) }()
			<-done
		})
		assert.Contains(t, f.said.String(), want)
		assert.Contains(t, f.said.String(), "became the controller")
	}
}

func TestAClusterSettlesUnderSteadyWrites(t *testing.T) {
	var log strings.Builder
	brokertest.Run(t, brokertest.Config{Latency: 10 * time.Millisecond, Log: &log}, func(t *testing.T, c *brokertest.Cluster) {
		l := newLedger(t, c, c.Conn())
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			for ctx.Err() == nil {
				_, _ = l.p.Send(ctx, rillog.Record{Topic: "t"}) // only the load matters
			}
		}()
		c.Restart(c.Leader("t", 0))
		c.Settle()
	})
	assert.Contains(t, log.String(), "-- Restart")
}

func TestStartReportsWhyABrokerRefuses(t *testing.T) {
	brokertest.Each(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		c.Kill(2)
		c.FailDisk(2)
		require.Error(t, c.Start(2))
		require.Nil(t, c.Broker(2))
		c.HealDisk(2)
		require.NoError(t, c.Start(2))
		c.Settle()
	})
}

func TestOnceSettledANewLeaderKnowsAllThatWasAcknowledged(t *testing.T) {
	brokertest.Each(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		l := newLedger(t, c, c.Conn())
		l.send()
		c.Settle()
		old := c.Leader("t", 0)
		others := c.Others(old)
		// The followers never hear that the next record is committed, and are slow to tell each other that they have it.
		c.Delay(old, others[0], 100*time.Millisecond)
		c.Delay(old, others[1], 100*time.Millisecond)
		c.Delay(others[0], others[1], 100*time.Millisecond)
		c.Delay(others[1], others[0], 100*time.Millisecond)
		l.send()
		c.Kill(old)
		c.Settle()

		leader, err := c.Broker(c.Leader("t", 0)).Partition("t", 0)
		require.NoError(t, err)
		assert.EqualValues(t, 2, leader.Offsets().HighWatermark)
	})
}
