//go:build unix

package broker_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/remote"
	shareddir "github.com/rillog/rillog/broker/shared"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/producer"
)

const (
	eventsTopic      = "events"
	eventsPartitions = 8
)

// firstEvent is the first record's timestamp. Each later one is a millisecond on.
var firstEvent = time.Now().Add(-time.Hour).Truncate(time.Second)

// BenchmarkOperations times what has no peer in test/bench, on a small topic and a large one. Each
// workload begins by writing the topic, which is the measure for the rest. Run it with -benchtime 1x.
func BenchmarkOperations(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for _, w := range []struct {
		name string
		run  func(*meter, int)
	}{
		{"local", consumeOn(func(m *meter) closingConn { return m.open(broker.Config{Dir: m.TempDir()}) })},
		{"tcp", consumeOn(overTCP)},
		{"shared", consumeOn(throughSharedDirectory)},
		{"disk", backUpAndCompact},
		{"follower", catchUp},
	} {
		for _, n := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprint(w.name, "/", n), func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				for phase, wall := range measure(b, w.run, n).wall {
					b.ReportMetric(wall.Seconds()*1000, "ms-"+phase)
				}
			})
		}
	}
}

// BenchmarkStartATestCluster runs in real time, where a test's bubble would skip the waits for timers.
func BenchmarkStartATestCluster(b *testing.B) {
	for name, cfg := range map[string]brokertest.Config{"embedded": {Backend: brokertest.Embedded, Brokers: 1}, "watch": {}, "raft": {Backend: brokertest.Raft}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				brokertest.New(b, cfg)
			}
		})
	}
}

type closingConn interface {
	rillog.Conn
	closer
}

func (m *meter) shutLater(c closer) {
	m.Cleanup(func() { require.NoError(m, c.Close(context.WithoutCancel(m.Context()))) })
}

func overTCP(m *meter) closingConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m, err)
	b := m.open(broker.Config{Dir: m.TempDir(), Listener: listener})
	m.shutLater(b)
	conn, err := remote.Dial(m.Context(), remote.Config{Brokers: []string{b.Addr()}})
	require.NoError(m, err)
	return conn
}

func throughSharedDirectory(m *meter) closingConn {
	cfg := broker.Config{Dir: m.TempDir()}
	holder, err := shareddir.Open(m.Context(), cfg)
	require.NoError(m, err)
	m.shutLater(holder)
	conn, err := shareddir.Open(m.Context(), cfg)
	require.NoError(m, err)
	return conn
}

// writeEvents writes records of 200 to 700 bytes, ten for each key.
func (m *meter) writeEvents(conn rillog.Conn, records int) {
	require.NoError(m, admin.New(conn).CreateTopic(m.Context(), admin.Topic{Name: eventsTopic, Partitions: eventsPartitions, ReplicationFactor: 1}))
	p, err := producer.New(conn, producer.Config{})
	require.NoError(m, err)
	value := make([]byte, 700)
	m.phase("write", func() {
		for i := range records {
			if err := p.SendAsync(m.Context(), rillog.Record{
				Topic: eventsTopic, Key: strconv.AppendInt(nil, int64(i%(records/10)), 10), Value: value[:200+i*7%500],
				Timestamp: firstEvent.Add(time.Duration(i) * time.Millisecond),
			}, nil); err != nil {
				m.Fatal(err)
			}
		}
		m.shut(p)
	})
}

// each divides a phase's time among its repeats.
func (m *meter) each(name string, repeats int, work func(i int)) {
	m.phase(name, func() {
		for i := range repeats {
			work(i)
		}
	})
	m.wall[name] /= time.Duration(repeats)
}

func consumeOn(open func(*meter) closingConn) func(*meter, int) {
	return func(m *meter, records int) {
		conn := open(m)
		defer m.shut(conn)
		m.writeEvents(conn, records)
		m.phase("read", func() { m.readBack(conn, []string{eventsTopic}, records) })
		m.each("replay", 50, func(i int) {
			from := firstEvent.Add(time.Duration(i*records/50) * time.Millisecond)
			c, err := consumer.New(conn, consumer.Config{Topics: []string{eventsTopic}, Start: consumer.AtTime(from)})
			require.NoError(m, err)
			first, err := c.Poll(m.Context())
			require.NoError(m, err)
			require.False(m, first[0].Timestamp.Before(from))
			m.shut(c)
		})
		rebalance(m, conn)
	}
}

// rebalance times each new member of a group until it has partitions.
func rebalance(m *meter, conn rillog.Conn) {
	ctx, cancel := context.WithCancel(m.Context())
	var members sync.WaitGroup
	defer members.Wait()
	defer cancel()
	join := func(int) {
		assigned := make(chan struct{})
		once := sync.OnceFunc(func() { close(assigned) })
		c, err := consumer.New(conn, consumer.Config{Topics: []string{eventsTopic}, Group: "readers", Start: consumer.Latest(),
			OnAssign: func(_ context.Context, partitions []consumer.TopicPartition) error {
				if len(partitions) > 0 {
					once()
				}
				return nil
			},
		})
		require.NoError(m, err)
		members.Go(func() {
			_, _ = c.Poll(ctx) // it ends with ctx, since nothing is written
			_ = c.Close(m.Context())
		})
		<-assigned
	}
	m.each("first-member", 1, join)
	m.each("next-member", 3, join)
}

func backUpAndCompact(m *meter, records int) {
	ctx := m.Context()
	b := m.open(broker.Config{Dir: m.TempDir(), CompactionCheckInterval: time.Millisecond})
	defer m.shut(b)
	m.writeEvents(b, records)
	archive, err := os.Create(filepath.Join(m.TempDir(), "backup"))
	require.NoError(m, err)
	defer func() { require.NoError(m, archive.Close()) }()
	m.phase("backup", func() { require.NoError(m, b.Backup(ctx, archive)) })
	_, err = archive.Seek(0, 0)
	require.NoError(m, err)
	m.phase("restore", func() { require.NoError(m, broker.Restore(ctx, archive, m.TempDir())) })

	size := func() (total int64) {
		for i := range int32(eventsPartitions) {
			p, err := b.Partition(eventsTopic, i)
			require.NoError(m, err)
			total += p.Size()
		}
		return total
	}
	before := size()
	m.phase("compact", func() {
		require.NoError(m, b.Controller().ReconfigureTopic(ctx, eventsTopic, map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}))
		require.Eventually(m, func() bool { return size() < before/5 }, time.Minute, time.Millisecond)
	})
}

// catchUp gives each partition a second replica, over TCP.
func catchUp(m *meter, records int) {
	ctx := m.Context()
	tree, err := watch.Open(ctx, watch.Config{Dir: m.TempDir()})
	require.NoError(m, err)
	defer m.shut(tree)
	start := func(id int32) *broker.Broker {
		handle, err := tree.Share()
		require.NoError(m, err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(m, err)
		return m.open(broker.Config{ID: id, Dir: m.TempDir(), Coordinator: handle, Listener: listener, DisableHandOver: true})
	}
	leader := start(1)
	defer m.shut(leader)
	m.writeEvents(leader, records)
	defer m.shut(start(2))
	var plan []admin.Assignment
	for i := range int32(eventsPartitions) {
		plan = append(plan, admin.Assignment{Topic: eventsTopic, Partition: i, Replicas: []int32{1, 2}})
	}
	m.phase("catch-up", func() {
		client := admin.New(leader)
		require.NoError(m, client.Reassign(ctx, plan))
		require.Eventually(m, func() bool {
			moving, err := client.ListReassignments(ctx)
			return err == nil && len(moving) == 0
		}, time.Minute, time.Millisecond)
	})
}
