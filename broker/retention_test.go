package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/kafka"
)

// logLines collects what a cluster logs.
type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logLines) with(parts ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func retaining(brokers, replicas int, said *logLines) brokertest.Config {
	return brokertest.Config{Brokers: brokers, Log: said, Configure: func(_ int32, cfg *broker.Config) {
		cfg.RetentionCheckInterval, cfg.ReplicationFactor = 10*time.Second, replicas
	}}
}

func commitAt(t *testing.T, c *brokertest.Cluster, group string, offset int64) {
	require.NoError(t, admin.New(c.Conn()).ResetOffsets(t.Context(), group, []admin.Offset{{Topic: "t", Offset: offset}}))
}

// groupAwayFrom names a group that another broker coordinates.
func groupAwayFrom(c *brokertest.Cluster, id int32) (group string, coordinator int32) {
	for n := 0; ; n++ {
		group = fmt.Sprint("far-", n)
		if coordinator = c.Leader(kafka.OffsetsTopic, statelog.PartitionOf(group, 3)); coordinator != id {
			return group, coordinator
		}
	}
}

func TestRetentionLogsWhatItRemovesAndWhichSettingAskedForIt(t *testing.T) {
	var said logLines
	brokertest.Run(t, retaining(1, 1, &said), func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"retention.ms": "60000", "retention.bytes": "2000", "segment.bytes": "1024"}})
		send(t, newProducer(t, c.Conn()), "t", 5, 1000)
		time.Sleep(2 * time.Minute)
		require.Len(t, said.with("retention"), 2)
		require.Len(t, said.with(`partition=t-0 first_offset=0 last_offset=2 bytes=3216 setting="retention.bytes=2000"`), 1, said.with("retention"))
		require.Len(t, said.with(`partition=t-0 first_offset=3 last_offset=4 bytes=2144 setting="retention.ms=60000"`), 1)
	})
}

func TestRetentionWarnsOnceOfEachGroupThatHadNotReadWhatItRemoved(t *testing.T) {
	var said logLines
	brokertest.Run(t, retaining(3, 3, &said), func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"retention.ms": "30000"}})
		send(t, newProducer(t, c.Conn()), "t", 5, 10)
		commitAt(t, c, "done", 5)
		far, _ := groupAwayFrom(c, c.Leader("t", 0))
		commitAt(t, c, far, 2)
		time.Sleep(time.Minute)
		require.Len(t, said.with("had not read"), 1)
		require.Len(t, said.with("WARN", "group="+far+" partition=t-0 committed=2 first_offset=2 last_offset=4"), 1)
	})
}

func TestRetentionDoesNotWaitForACoordinatorThatCannotBeReached(t *testing.T) {
	var said logLines
	brokertest.Run(t, retaining(3, 1, &said), func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t", Settings: map[string]string{"retention.ms": "20000"}})
		p, leader := newProducer(t, c.Conn()), c.Leader("t", 0)
		commitAt(t, c, "first", 0)
		far, coordinator := groupAwayFrom(c, leader)
		commitAt(t, c, far, 0)
		// No other broker may take the group over.
		alone := admin.Assignment{Topic: kafka.OffsetsTopic, Partition: statelog.PartitionOf(far, 3), Replicas: []int32{coordinator}}
		require.NoError(t, admin.New(c.Conn()).Reassign(t.Context(), []admin.Assignment{alone}))
		c.Settle()
		c.PowerOff(coordinator)
		for removals := range 2 {
			send(t, p, "t", 1, 10)
			time.Sleep(35 * time.Second)
			require.Len(t, said.with("retention removed records\""), removals+1)
		}
		require.Empty(t, said.with("group="+far, "had not read"))
		c.Restart(coordinator)
		c.Await("the warnings", func() bool { return len(said.with("group="+far, "had not read")) == 2 })
	})
}
