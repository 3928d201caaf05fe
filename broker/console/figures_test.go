package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func (s site) commit(group string, offsets ...admin.Offset) {
	require.NoError(s, admin.New(s.b).ResetOffsets(s.Context(), group, offsets))
}

// reopen gives a console that remembers nothing.
func (s site) reopen(id int32) site {
	c := New(s.cluster.Broker(id), Config{})
	s.Cleanup(func() { <-c.stopped })
	s.Cleanup(c.stop)
	return site{s.T, c, s.cluster}
}

func TestEveryGroupCountsAndTheLargestLagComesFirst(t *testing.T) {
	onCluster(t, 2, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders"})
		s.send(s.producer(producer.Config{}), make([]rillog.Record, 150)...)
		for i := range 150 {
			s.commit(fmt.Sprintf("Group-%03d", i), admin.Offset{Topic: "orders", Offset: int64(149 - i)})
		}
		time.Sleep(11 * time.Second)
		assert.Contains(s, s.text(""), "Group lag cluster 11,325")
		assert.Regexp(s, `all groups: 11,325 .* Lag Group-149 Empty classic \d 0 1 150 Group-148 `, s.text("view=groups"))
		assert.Regexp(s, `Groups 10 .* Lag Group-019 `, s.text("view=groups&q=+gROUP-01+"))
	})
}

func TestAGroupOnTheConsumerProtocolIsShownWithItsMembers(t *testing.T) {
	onCluster(t, 1, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders"})
		s.send(s.producer(producer.Config{}), make([]rillog.Record, 10)...)
		s.commit("billing", admin.Offset{Topic: "orders", Offset: 4})
		member, err := consumer.New(s.cluster.Conn(), consumer.Config{ClientID: "reader", Topics: []string{"orders"}, Group: "billing", Protocol: consumer.ConsumerProtocol})
		require.NoError(s, err)
		defer func() { assert.NoError(s, member.Close(s.Context())) }()
		_, err = member.Poll(s.Context())
		require.NoError(s, err)
		assert.Contains(s, s.reopen(1).text("view=groups"), "billing Stable consumer 1 1 1 6")
		assert.Regexp(s, `uniform .* reader `, s.text("view=group&name=billing"))
	})
}

func TestLagThatCannotBeMeasuredIsNotZero(t *testing.T) {
	onCluster(t, 3, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1}, {3}}})
		s.send(s.producer(producer.Config{}), rillog.Record{Route: rillog.ToPartition(0)}, rillog.Record{Route: rillog.ToPartition(1)})
		s.commit("whole", admin.Offset{Topic: "orders"})
		s.commit("some", admin.Offset{Topic: "orders"}, admin.Offset{Topic: "orders", Partition: 1})
		s.commit("none", admin.Offset{Topic: "orders", Partition: 1})
		s.cluster.PowerOff(3)
		assert.Regexp(s, `all groups: (≥ \d|unknown)`, s.text("view=groups"), "before the broker is known to be dead")
		s.cluster.Settle()
		time.Sleep(20 * time.Second)
		assert.Regexp(s, `all groups: ≥ 2 .* some Empty classic \d 0 2 ≥ 1 none Empty classic \d 0 1 unknown whole Empty classic \d 0 1 1$`, s.text("view=groups"))
		assert.Contains(s, s.text("view=group&name=none"), "Lag all partitions unknown")
		assert.Contains(s, s.text(""), "Group lag cluster ≥ 2")
		assert.Empty(s, s.lagChart("some").Latest, "the chart has a gap, not a fall")
	})
}

func TestGroupsWithoutACoordinatorMakeTheTotalUnknown(t *testing.T) {
	onCluster(t, 3, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1}}})
		s.commit("billing", admin.Offset{Topic: "orders"})
		spare := s.cluster.Add()
		s.cluster.Settle()
		s.cluster.Kill(1, 2, 3)
		s.cluster.Settle()
		assert.Regexp(s, "groups may be missing.*all groups: unknown", s.reopen(spare).text("view=groups"))
	})
}

func TestEveryTopicHasARateFromItsFirstRecord(t *testing.T) {
	onCluster(t, 1, func(s site) {
		for i := range 210 {
			require.NoError(s, admin.New(s.b).CreateTopic(s.Context(), admin.Topic{Name: fmt.Sprint("a", i)}))
		}
		time.Sleep(11 * time.Second)
		s.cluster.CreateTopic(admin.Topic{Name: "orders"})
		s.send(s.producer(producer.Config{}), make([]rillog.Record, 50)...)
		assert.Contains(s, s.text("view=topic&name=orders"), "Records in cluster –")
		time.Sleep(10 * time.Second)
		assert.Contains(s, s.text("view=topic&name=orders"), "Records in cluster 5/s")
	})
}

func TestOldSamplesKeepOnlyTheLargestFigures(t *testing.T) {
	all := figures{byName: map[string]float64{}, complete: true}
	for i := range keptFigures + 1 {
		all.byName[fmt.Sprint(i)] = float64(i)
	}
	_, known := all.largest().of("0")
	assert.True(t, known, "a zero takes no room")
	all.byName["busy"] = 1e6
	assert.Len(t, all.largest().byName, keptFigures)
	_, known = all.largest().of("1")
	assert.False(t, known, "what was dropped is not zero")
}

func TestTheConsolesReadsAreNotConsumerTraffic(t *testing.T) {
	onCluster(t, 2, func(s site) {
		s.cluster.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1}, {2}}})
		s.send(s.producer(producer.Config{}), rillog.Record{Route: rillog.ToPartition(0), Value: []byte("seen")}, rillog.Record{Route: rillog.ToPartition(1), Value: []byte("seen")})
		for id := range int32(2) {
			assert.Contains(s, s.text(fmt.Sprint("view=records&topic=orders&partition=", id)), "seen")
			assert.Zero(s, s.cluster.Broker(id+1).Stats().BytesOut)
		}
	})
}

func TestADeadBrokerWithoutReplicasIsShown(t *testing.T) {
	onCluster(t, 3, func(s site) {
		s.cluster.Kill(3)
		s.cluster.Settle()
		assert.Regexp(s, "Brokers up 2 of 3 .* 3 down", s.reopen(2).text(""))
	})
}

func TestALostQuorumIsNamedOnEveryPage(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Backend: brokertest.Raft}, func(t *testing.T, cluster *brokertest.Cluster) {
		s := site{T: t, cluster: cluster}.reopen(1)
		cluster.Kill(2, 3)
		cluster.Await("broker 1 has a problem", func() bool { return len(s.b.Problems()) > 0 })
		for _, view := range []string{"", "view=topics", "view=groups", "view=records"} {
			assert.Regexp(s, "has no quorum.*start a majority", s.text(view), view)
		}
		assert.Contains(s, s.text(""), "Brokers up ? of 3")
		assert.Zero(s, strings.Count(s.get("", http.StatusOK), ">up<"))
	})
}
