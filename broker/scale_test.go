//go:build unix

package broker_test

import (
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

// BenchmarkTenfold runs each workload at a size and at ten times that, and reports
// the ratios of CPU time for each phase, and of live memory. Run it with -benchtime 1x.
func BenchmarkTenfold(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for _, w := range []struct {
		name string
		n    int
		run  func(*meter, int)
	}{
		{"data", 200_000, storeData},
		{"partitions", 1000, usePartitions},
		{"topics", 1000, useTopics},
		{"groups", 3000, runGroups},
		{"connections", 400, holdConnections},
	} {
		b.Run(w.name, func(b *testing.B) {
			measure(b, w.run, w.n/10) // so that neither size pays for what a process does once
			small, large := measure(b, w.run, w.n), measure(b, w.run, 10*w.n)
			b.ReportMetric(0, "ns/op")
			for phase, cpu := range small.cpu {
				b.ReportMetric(float64(large.cpu[phase])/float64(cpu), "x-"+phase)
			}
			b.ReportMetric(float64(large.held)/float64(small.held), "x-memory")
			b.Logf("%d: %d KiB, %v\n%d: %d KiB, %v", w.n, small.held>>10, small.cpu, 10*w.n, large.held>>10, large.cpu)
		})
	}
}

// BenchmarkPartitions times one broker, and the loss of one of three, at each
// tenfold step. Run it with -benchtime 1x.
func BenchmarkPartitions(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	for _, w := range []struct {
		name string
		run  func(*meter, int)
	}{{"alone", usePartitions}, {"three", loseABroker}} {
		for _, n := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprint(w.name, "/", n), func(b *testing.B) {
				m := measure(b, w.run, n)
				b.ReportMetric(0, "ns/op")
				for phase, wall := range m.wall {
					b.ReportMetric(wall.Seconds()*1000, "ms-"+phase)
				}
				b.ReportMetric(float64(m.held)/(1<<20), "MiB")
				b.Log("CPU time:", m.cpu)
			})
		}
	}
}

func (m *meter) open(cfg broker.Config) *broker.Broker {
	b, err := broker.Open(m.Context(), cfg)
	require.NoError(m, err)
	require.NoError(m, b.Ready(m.Context()))
	return b
}

func (m *meter) shut(c closer) { require.NoError(m, c.Close(m.Context())) }

func (m *meter) createTopics(b *broker.Broker, count, partitions int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("topic-", i))
		require.NoError(m, b.Controller().CreateTopic(m.Context(), controller.Topic{Name: names[i], Partitions: partitions}))
	}
	return names
}

// fill writes a number of records to every partition.
func (m *meter) fill(b *broker.Broker, topics []string, partitions, records int) {
	p, err := producer.New(b, producer.Config{DeliveryTimeout: time.Hour, MaxBlock: time.Hour})
	require.NoError(m, err)
	value := make([]byte, 100)
	for _, topic := range topics {
		for i := range partitions * records {
			if err := p.SendAsync(m.Context(), rillog.Record{Topic: topic, Route: rillog.ToPartition(int32(i % partitions)), Value: value}, nil); err != nil {
				m.Fatal(err)
			}
		}
	}
	m.shut(p)
}

func (m *meter) readBack(conn rillog.Conn, topics []string, want int) {
	c, err := consumer.New(conn, consumer.Config{Topics: topics})
	require.NoError(m, err)
	got := 0
	for _, err := range c.CatchUp(m.Context()) {
		if got++; err != nil {
			m.Fatal(err)
		}
	}
	require.Equal(m, want, got)
	m.shut(c)
}

func storeData(m *meter, records int) { useLogs(m, 1, 4, records/4) }
func useTopics(m *meter, topics int)  { useLogs(m, topics, 1, 1) }
func usePartitions(m *meter, partitions int) {
	useLogs(m, max(partitions/1000, 1), min(partitions, 1000), 1)
}

func useLogs(m *meter, topics, partitions, records int) {
	cfg := broker.Config{Dir: m.TempDir()}
	b := m.open(cfg)
	var names []string
	m.phase("create", func() { names = m.createTopics(b, topics, partitions) })
	m.phase("write", func() { m.fill(b, names, partitions, records) })
	m.phase("close", func() { m.shut(b) })
	m.phase("open", func() { b = m.open(cfg) })
	m.phase("read", func() { m.readBack(b, names, topics*partitions*records) })
	m.shut(b)
}

// inParallel makes n calls, 16 at a time.
func (m *meter) inParallel(n int, call func(i int) error) {
	var callers sync.WaitGroup
	errs := make([]error, 16)
	for c := range errs {
		callers.Go(func() {
			for i := c; i < n && errs[c] == nil; i += len(errs) {
				errs[c] = call(i)
			}
		})
	}
	callers.Wait()
	require.NoError(m, errors.Join(errs...))
}

// runGroups gives each group one member. It sends the requests itself, since the
// timers of consumers would add a cost that grows with the length of the run.
func runGroups(m *meter, groups int) {
	cfg := broker.Config{Dir: m.TempDir()}
	b, ctx := m.open(cfg), m.Context()
	topic := m.createTopics(b, 1, 1)[0]
	c := client.New(b.Dialer(), client.Options{})
	defer c.Close()
	members := make([]*kmsg.JoinGroupResponse, groups)
	each := func(call func(i int, group string, to client.Target) error) func() {
		return func() {
			m.inParallel(groups, func(i int) error {
				group := fmt.Sprint("group-", i)
				return call(i, group, client.Group(group))
			})
		}
	}
	m.phase("join", each(func(i int, group string, to client.Target) (err error) {
		members[i], err = client.Call(ctx, c, to, &kmsg.JoinGroupRequest{Group: group, InstanceID: &group, ProtocolType: "scale",
			SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
		}, func(r *kmsg.JoinGroupResponse) error { return errcode.Decode(r.ErrorCode, nil) })
		if err == nil {
			_, err = client.Call(ctx, c, to, &kmsg.SyncGroupRequest{Group: group, InstanceID: &group, MemberID: members[i].MemberID, Generation: members[i].Generation},
				func(r *kmsg.SyncGroupResponse) error { return errcode.Decode(r.ErrorCode, nil) })
		}
		return err
	}))
	m.phase("commit", each(func(i int, group string, to client.Target) error {
		_, err := client.Call(ctx, c, to, &kmsg.OffsetCommitRequest{Group: group, InstanceID: &group, MemberID: members[i].MemberID, Generation: members[i].Generation,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}},
		}, func(r *kmsg.OffsetCommitResponse) error {
			return errcode.Decode(r.Topics[0].Partitions[0].ErrorCode, nil)
		})
		return err
	}))
	m.shut(b)
	m.phase("open", func() {
		b = m.open(cfg)
		listed, err := b.Controller().ListGroups(ctx)
		require.NoError(m, err)
		require.Equal(m, groups, len(listed)) //nolint:testifylint // Len would print them all
	})
	m.shut(b)
}

func holdConnections(m *meter, connections int) {
	ctx := m.Context()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m, err)
	b := m.open(broker.Config{Dir: m.TempDir(), Listener: listener})
	defer m.shut(b)
	m.createTopics(b, 1, 1)
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}})
	require.NoError(m, err)
	defer m.shut(conn)
	dialer, links := conn.Dialer(), make([]rillog.Link, connections)
	m.phase("connect", func() {
		m.inParallel(connections, func(i int) (err error) {
			links[i], err = dialer.Dial(ctx, dialer.Seeds()[0], "scale")
			return err
		})
	})
	m.phase("ask", func() {
		m.inParallel(20*connections, func(i int) error {
			reply, err := links[i%connections].Send(ctx, kmsg.NewPtrMetadataRequest())
			if err == nil {
				_, err = reply(ctx)
			}
			return err
		})
	})
}

// loseABroker has three brokers hold every partition, empty, and ends the controller without a hand-over.
func loseABroker(m *meter, partitions int) {
	tree, err := watch.Open(m.Context(), watch.Config{Dir: m.TempDir()})
	require.NoError(m, err)
	var brokers []*broker.Broker
	for id := range int32(3) {
		handle, err := tree.Share()
		require.NoError(m, err)
		brokers = append(brokers, m.open(broker.Config{ID: id + 1, Dir: m.TempDir(), Coordinator: handle, DisableHandOver: true}))
	}
	m.shut(tree)
	var topics []string
	awaitLeaders := func() {
		for _, topic := range topics {
			for i := range int32(1000) {
				leads := func(b *broker.Broker) bool {
					p, err := b.Partition(topic, i)
					return err == nil && p.Leader() == b.ID()
				}
				for deadline := time.Now().Add(5 * time.Minute); !slices.ContainsFunc(brokers, leads); time.Sleep(time.Millisecond) {
					require.True(m, time.Now().Before(deadline), "%s-%d has no leader", topic, i)
				}
			}
		}
	}
	m.phase("create", func() {
		topics = m.createTopics(brokers[0], partitions/1000, 1000)
		awaitLeaders()
	})
	m.phase("failover", func() {
		m.shut(brokers[0])
		brokers = brokers[1:]
		awaitLeaders()
	})
	for _, b := range slices.Backward(brokers) {
		m.shut(b)
	}
}
