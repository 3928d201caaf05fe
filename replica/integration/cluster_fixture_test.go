package integration_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/producer"
)

// orders is a topic of one partition, and all that it has acknowledged.
type orders struct {
	*brokertest.Cluster
	// a is the first leader. In withOrders it is the controller too, which no cut between brokers then keeps it from.
	a, b, c  int32
	t        *testing.T
	admin    *admin.Client
	producer *producer.Producer
	acked    []string
}

func withOrders(t *testing.T, cfg brokertest.Config, settings map[string]string, test func(*testing.T, *orders)) {
	brokertest.Each(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		a := c.Controller()
		test(t, newOrders(t, c, settings, a, c.Others(a)[0], c.Others(a)[1]))
	})
}

// withBystanders has five brokers. The controller holds no replica, so that a cut
// between replicas keeps no order from them, and Raft outlasts the loss of two.
func withBystanders(t *testing.T, settings map[string]string, test func(*testing.T, *orders)) {
	brokertest.Each(t, brokertest.Config{Brokers: 5}, func(t *testing.T, c *brokertest.Cluster) {
		ids := c.Others(c.Controller())
		test(t, newOrders(t, c, settings, ids[0], ids[1], ids[2]))
	})
}

func newOrders(t *testing.T, cluster *brokertest.Cluster, settings map[string]string, a, b, c int32) *orders {
	o := &orders{Cluster: cluster, a: a, b: b, c: c, t: t, admin: admin.New(cluster.Conn())}
	o.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{a, b, c}}, Settings: settings})
	o.producer = o.newProducer(producer.Config{RequestTimeout: 15 * time.Second})
	return o
}

func (o *orders) newProducer(cfg producer.Config) *producer.Producer {
	p, err := producer.New(o.Conn(), cfg)
	require.NoError(o.t, err)
	o.t.Cleanup(func() { require.NoError(o.t, p.Close(context.Background())) })
	return p
}

func (o *orders) send(n int) { o.t.Helper(); o.sendSized(n, 0) }

func (o *orders) sendSized(n, size int) {
	o.t.Helper()
	for range n {
		value := fmt.Sprint(len(o.acked), strings.Repeat(".", size))
		pos, err := o.producer.Send(o.t.Context(), rillog.Record{Topic: "orders", Value: []byte(value)})
		require.NoError(o.t, err)
		require.EqualValues(o.t, len(o.acked), pos.Offset)
		o.acked = append(o.acked, value)
	}
}

func (o *orders) on(id int32) *partition.Partition {
	o.t.Helper()
	p, err := o.Broker(id).Partition("orders", 0)
	require.NoError(o.t, err)
	return p
}

func (o *orders) leader() int32 { o.t.Helper(); return o.Leader("orders", 0) }

func (o *orders) awaitISR(leader int32, want ...int32) {
	o.t.Helper()
	slices.Sort(want)
	o.Await(fmt.Sprint("the ISR to be ", want), func() bool { return slices.Equal(want, slices.Sorted(slices.Values(o.on(leader).ISR()))) })
	synctest.Wait() // or the test's next fault may overtake the controller's answer
}

// verify settles the cluster, and reads every acknowledged record from the leader.
func (o *orders) verify() {
	o.t.Helper()
	o.Settle()
	p := o.on(o.leader())
	start := p.Offsets().Start
	got := slices.Clone(o.acked[:start])
	for e, err := range p.Read(o.t.Context(), start) {
		require.NoError(o.t, err)
		got = append(got, string(e.Value))
	}
	require.Equal(o.t, o.acked, got)
}

// verifyEach has each replica lead in turn.
func (o *orders) verifyEach() {
	o.t.Helper()
	for _, id := range o.on(o.leader()).Replicas() {
		o.Settle()
		o.elect(id)
		o.verify()
	}
}

// elect makes a replica that is in sync the leader.
func (o *orders) elect(id int32) {
	o.t.Helper()
	others := slices.DeleteFunc(o.on(id).Replicas(), func(other int32) bool { return other == id })
	require.NoError(o.t, o.admin.Reassign(o.t.Context(), []admin.Assignment{{Topic: "orders", Replicas: append([]int32{id}, others...)}}))
	_, err := o.admin.ElectAllLeaders(o.t.Context(), admin.Preferred)
	require.NoError(o.t, err)
	require.Equal(o.t, id, o.leader())
}

// sendToLeader waits for no follower, and leaves it to the caller whether the record counts.
func (o *orders) sendToLeader(value string) {
	o.t.Helper()
	_, err := o.newProducer(producer.Config{Acks: producer.AcksLeader, DisableIdempotence: true}).Send(o.t.Context(), rillog.Record{Topic: "orders", Value: []byte(value)})
	require.NoError(o.t, err)
}

// sendAsync returns a wait for the record to be acknowledged at the next offset.
func (o *orders) sendAsync() (wait func()) {
	offset := len(o.acked)
	o.acked = append(o.acked, fmt.Sprint(offset))
	require.NoError(o.t, o.producer.SendAsync(o.t.Context(), rillog.Record{Topic: "orders", Value: []byte(o.acked[offset])}, func(pos rillog.Position, err error) {
		assert.NoError(o.t, err)
		assert.EqualValues(o.t, offset, pos.Offset)
	}))
	return func() { require.NoError(o.t, o.producer.Flush(o.t.Context())) }
}

// holdDisk stalls a broker's data directory, and not its Raft node's.
func (o *orders) holdDisk(id int32) (release func()) {
	released := make(chan struct{})
	o.InterceptDisk(id, func(_, path string) error {
		if strings.HasPrefix(path, "/data") {
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	o.t.Cleanup(release)
	return release
}

// throttle lets a follower that is out of sync have one batch, and then next to nothing.
func (o *orders) throttle() (lift func()) {
	rate := func(bytes string) {
		require.NoError(o.t, o.admin.ReconfigureCluster(o.t.Context(), map[string]string{"leader.replication.throttled.rate": bytes}))
	}
	o.set("leader.replication.throttled.replicas", "*")
	rate("1")
	synctest.Wait() // the call returns once the rate is stored, and the brokers hear of it afterwards
	return func() { rate("1000000") }
}

func (o *orders) cutReplicasApart() {
	o.Cut(o.a, o.b)
	o.Cut(o.a, o.c)
	o.Cut(o.b, o.c)
}

func (o *orders) set(name, value string) {
	o.t.Helper()
	require.NoError(o.t, o.admin.ReconfigureTopic(o.t.Context(), "orders", map[string]string{name: value}))
}

func (o *orders) describe() admin.PartitionInfo {
	o.t.Helper()
	info, err := o.admin.DescribeTopic(o.t.Context(), "orders")
	require.NoError(o.t, err)
	return info.Partitions[0]
}

// staysOffline waits until no replica is eligible but these, and then gives elections time to happen.
func (o *orders) staysOffline(eligible ...int32) {
	o.t.Helper()
	o.Await("the partition to be offline", func() bool { p := o.describe(); return p.Leader < 0 && slices.Equal(p.Eligible, eligible) })
	time.Sleep(3 * time.Second)
	require.Negative(o.t, o.describe().Leader)
}

func (o *orders) setAside(id int32) bool {
	return slices.ContainsFunc(o.Files(id), func(name string) bool { return strings.Contains(name, ".aside/") })
}
