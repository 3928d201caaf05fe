package metrics_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/metrics"
	"github.com/rillog/rillog/controller/admin"
)

func TestSeriesMayFillTheirLimitsAndOneMoreIsOmitted(t *testing.T) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		b := c.Broker(1)
		defaults := metrics.Resolved(metrics.New(b, metrics.Config{}))
		require.Equal(t, 1000, defaults.MaxTopics)
		require.Equal(t, 200, defaults.MaxGroups)

		cfg := metrics.Config{MaxTopics: 11, MaxGroups: 1} // one topic holds the offsets
		add := func(topic string) {
			c.CreateTopic(admin.Topic{Name: topic})
			commit(t, c, "first", topic, 0)
		}
		for i := range 10 {
			add(fmt.Sprint("t", i))
		}
		scrape(t, cfg, b).has(t, samples{"omitted/topics": 0, "omitted/groups": 0, "omitted/lag": 0, "topic_log_bytes/t9": 0, "group_lag/first/t9": 0})

		add("u")
		commit(t, c, "second", "u", 0)
		got := scrape(t, cfg, b)
		got.has(t, samples{"omitted/topics": 1, "omitted/groups": 1, "omitted/lag": 1, "topic_log_bytes/t9": 0, "group_lag/first/t9": 0})
		for _, last := range []string{"topic_log_bytes/u", "group_lag/first/u", "group_members/second"} {
			require.NotContains(t, got, last)
		}
	})
}
