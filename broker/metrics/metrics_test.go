package metrics_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/metrics"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// samples holds each series summed over the brokers, as NAME or NAME/LABEL/LABEL. A histogram gives its count.
type samples map[string]float64

func scrape(t *testing.T, cfg metrics.Config, brokers ...*broker.Broker) samples {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	for _, b := range brokers {
		require.NoError(t, registry.Register(metrics.New(b, cfg)))
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	all := samples{}
	for _, f := range families {
		name, ours := strings.CutPrefix(f.GetName(), "rillog_")
		require.True(t, ours, name)
		for _, m := range f.GetMetric() {
			key := name
			for _, l := range m.GetLabel() {
				if l.GetName() != "broker" {
					key += "/" + l.GetValue()
				}
			}
			all[key] += m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return all
}

func (s samples) has(t *testing.T, want samples) {
	t.Helper()
	got := samples{}
	for key := range want {
		if value, ok := s[key]; ok {
			got[key] = value
		}
	}
	assert.Equal(t, want, got)
}

func running(c *brokertest.Cluster) (brokers []*broker.Broker) {
	for _, id := range c.IDs() {
		if b := c.Broker(id); b != nil {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

func send(t *testing.T, c *brokertest.Cluster, topic string, n int) {
	t.Helper()
	p, err := producer.New(c.Conn(), producer.Config{})
	require.NoError(t, err)
	for range n {
		_, err = p.Send(t.Context(), rillog.Record{Topic: topic, Value: []byte("value"), Route: rillog.ToPartition(0)})
		require.NoError(t, err)
	}
	require.NoError(t, p.Close(t.Context()))
}

func commit(t *testing.T, c *brokertest.Cluster, group, topic string, offset int64) {
	t.Helper()
	require.NoError(t, admin.New(c.Conn()).ResetOffsets(t.Context(), group, []admin.Offset{{Topic: topic, Offset: offset}}))
}

func TestSumsOverBrokersDescribeTheClusterThroughAFailure(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders"})
		victim := c.Others(c.Leader("orders", 0))[0]
		c.CreateTopic(admin.Topic{Name: "lone", Assignment: [][]int32{{victim}}})
		send(t, c, "orders", 10)
		commit(t, c, "billing", "orders", 4)
		c.Settle()
		got := scrape(t, metrics.Config{}, running(c)...)
		got.has(t, samples{
			"healthy": 3, "ready": 3, "records_in_total": 10, "topic_records_in_total/orders": 10, "request_duration_seconds/Produce": 10,
			"group_lag/billing/orders": 6, "group_members/billing": 0, "group_info/billing/classic": 1, "collection_failed/groups": 0, "collection_failed/controller": 0,
			"replicas": 13, "leaders": 5, "under_replicated_partitions": 0, "offline_partitions": 0,
			"controller_active": 1, "controller_epoch": 1, "controller_brokers": 3, "controller_partitions": 5,
		})
		assert.InDelta(t, 3*got["bytes_in_total"], got["topic_log_bytes/orders"], 0)
		assert.GreaterOrEqual(t, got["disk_used_bytes"], got["log_bytes"])
		assert.GreaterOrEqual(t, got["sync_duration_seconds"], 30.0)

		c.Kill(victim)
		c.Settle()
		scrape(t, metrics.Config{}, running(c)...).has(t, samples{
			"under_replicated_partitions": 4, "offline_partitions": 2, "controller_offline_partitions": 1,
			"controller_active": 1, "controller_brokers": 2, "group_lag/billing/orders": 6,
		})

		c.Restart(victim)
		c.Settle()
		scrape(t, metrics.Config{}, running(c)...).has(t, samples{"under_replicated_partitions": 0, "isr_expansions_total": 4})
	})
}

func TestAGroupOnTheConsumerProtocolIsReported(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders"})
		send(t, c, "orders", 10)
		commit(t, c, "billing", "orders", 4)
		member, err := consumer.New(c.Conn(), consumer.Config{Topics: []string{"orders"}, Group: "billing", Protocol: consumer.ConsumerProtocol})
		require.NoError(t, err)
		defer func() { assert.NoError(t, member.Close(t.Context())) }()
		_, err = member.Poll(t.Context())
		require.NoError(t, err)
		scrape(t, metrics.Config{}, running(c)...).has(t, samples{"group_info/billing/consumer": 1, "group_members/billing": 1, "group_lag/billing/orders": 6})
	})
}

func TestSeriesAreBoundedAndAnyGroupNameIsALabel(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		for i := range 25 {
			topic := fmt.Sprintf("t%02d", i)
			c.CreateTopic(admin.Topic{Name: topic})
			commit(t, c, "\xff", topic, 0)
		}
		commit(t, c, `"\xff"`, "t00", 0)
		commit(t, c, "\xff\xff", "t00", 0)
		got := scrape(t, metrics.Config{MaxTopics: 2, MaxGroups: 2}, c.Broker(1))
		got.has(t, samples{
			"omitted/topics": 24, "omitted/groups": 1, "omitted/lag": 6, "topic_log_bytes/t00": 0,
			`group_members/"\xff"`: 0, `group_members/"\"\\xff\""`: 0,
		})
		assert.NotContains(t, got, "topic_log_bytes/t01")
		for key := range scrape(t, metrics.Config{MaxTopics: -1, MaxGroups: -1}, c.Broker(1)) {
			assert.NotRegexp(t, "^(topic|group)_", key)
		}
	})
}

func TestAScrapeEndsInTimeOnABrokerThatIsCutOffOrClosed(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		id := c.Controller()
		b := c.Broker(id)
		c.Isolate(id)
		c.Await("it knows", func() bool { return !b.Stats().Ready })
		began := time.Now()
		scrape(t, metrics.Config{}, b).has(t, samples{"healthy": 1, "ready": 0, "controller_active": 0, "collection_failed/groups": 1})
		assert.LessOrEqual(t, time.Since(began), 3*time.Second)
		c.Heal()
		c.Stop(id)
		scrape(t, metrics.Config{}, b).has(t, samples{"healthy": 0, "ready": 0})
	})
}

func TestEveryMetricIsWellNamedAndDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		send(t, c, "orders", 1)
		commit(t, c, "billing", "orders", 0)
		openQueue(t, c.Conn(), "emails", "job")
		collector := metrics.New(c.Broker(1), metrics.Config{})
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)

		names := map[string]bool{}
		for key := range scrape(t, metrics.Config{}, c.Broker(1)) {
			name, _, _ := strings.Cut(key, "/")
			names[name] = true
			assert.Contains(t, string(docs), "`"+name+"`")
		}
		described := make(chan *prometheus.Desc, 1000)
		collector.Describe(described)
		assert.Len(t, names, len(described), "a metric is described but never collected")
	})
}

func TestAProblemShowsUnderItsKind(t *testing.T) {
	brokertest.Run(t, brokertest.Config{}, func(t *testing.T, c *brokertest.Cluster) {
		b := c.Broker(1)
		scrape(t, metrics.Config{}, b).has(t, samples{"problem/no_coordinator": 0})
		c.CutCoordinator(1)
		c.Await("the problem", func() bool { return len(b.Problems()) > 0 })
		scrape(t, metrics.Config{}, b).has(t, samples{"problem/no_coordinator": 1, "problem/disk_full": 0})
	})
}
