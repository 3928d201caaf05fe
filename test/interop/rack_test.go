package interop

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
)

var bytesWritten = regexp.MustCompile(`wchar: (\d+)`)

// written is all that the broker has written to sockets and files, as Linux counts it.
func (s *server) written(t *testing.T) int64 {
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.cmd.Process.Pid))
	require.NoError(t, err)
	return number(t, string(bytesWritten.FindSubmatch(counts)[1]))
}

func TestEveryClientReadsFromTheFollowerInItsRack(t *testing.T) {
	t.Parallel()
	const count, size = 200, 20_000
	racks := map[int32]string{1: "far", 2: "near", 3: "other"}
	c := startBrokers(t, func(id int32) []string { return []string{"broker.rack=" + racks[id]} })
	leader, follower := c.brokers[1], c.brokers[2]
	create := &kmsg.CreateTopicsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "orders", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2}}}}}}
	created, err := create.RequestWith(t.Context(), leader.franz(t))
	require.NoError(t, err)
	require.Zero(t, created.Topics[0].ErrorCode)
	c.settle("orders")
	writer := leader.franz(t, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DefaultProduceTopic("orders"))
	var records []*kgo.Record
	for range count {
		records = append(records, kgo.KeyStringRecord("k", strings.Repeat("x", size)))
	}
	require.NoError(t, writer.ProduceSync(t.Context(), records...).FirstErr())

	for name, read := range map[string]func(*testing.T) int{
		"Java": func(t *testing.T) int {
			p := startJavaConsumer(t, leader, "java", []string{"orders"}, "client.rack=near")
			p.await(t, "all the records", func() bool { return strings.Count(p.stdout.String(), "record\t") >= count })
			return strings.Count(p.finish(t), "record\t")
		},
		"kcat": func(t *testing.T) int {
			return len(runKcat(t, leader, "", "-C", "-t", "orders", "-c", strconv.Itoa(count), "-f", "%k", "-X", "client.rack=near"))
		},
		"franz-go": func(t *testing.T) (got int) {
			for client := leader.franz(t, kgo.ConsumeTopics("orders"), kgo.Rack("near")); got < count; {
				fetches := client.PollFetches(t.Context())
				require.NoError(t, fetches.Err())
				got += fetches.NumRecords()
			}
			return got
		},
		"Rillog": func(t *testing.T) (got int) {
			conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{leader.addr}})
			require.NoError(t, err)
			defer func() { assert.NoError(t, conn.Close(context.Background())) }()
			c, err := consumer.New(conn, consumer.Config{Topics: []string{"orders"}, Rack: "near"})
			require.NoError(t, err)
			defer func() { assert.NoError(t, c.Close(context.Background())) }()
			for _, err := range c.CatchUp(t.Context()) {
				require.NoError(t, err)
				got++
			}
			return got
		},
	} {
		t.Run(name, func(t *testing.T) {
			byLeader, byFollower := leader.written(t), follower.written(t)
			require.Equal(t, count, read(t))
			assert.Less(t, leader.written(t)-byLeader, int64(count*size/2))
			assert.GreaterOrEqual(t, follower.written(t)-byFollower, int64(count*size/2))
		})
	}
}
