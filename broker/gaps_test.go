package broker_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// timeFetch gives how long a read-committed fetch from t waits, of the 20 seconds that it allows.
func timeFetch(t *testing.T, conn rillog.Conn, offset int64) time.Duration {
	c := client.New(conn.Dialer(), client.Options{})
	defer c.Close()
	topic, err := c.Topic(t.Context(), "t")
	require.NoError(t, err)
	part, req := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
	part.FetchOffset, part.PartitionMaxBytes = offset, 1<<20
	req.MinBytes, req.MaxWaitMillis, req.IsolationLevel = 1, 20_000, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "t", TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	began := time.Now()
	_, err = client.Do[*kmsg.FetchResponse](t.Context(), c, client.Leader("t", 0), req, nil)
	require.NoError(t, err)
	return time.Since(began)
}

func TestCatchUpGetsToAnEndThatLiesBehindAGap(t *testing.T) {
	for name, c := range map[string]struct {
		kept            []string
		openTransaction bool
	}{
		"high watermark":     {kept: []string{"a", "b"}},
		"last stable offset": {kept: []string{"a", "b"}, openTransaction: true},
		"nothing but a gap":  {},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := open(t, simdisk.New(1), broker.Config{CompactionCheckInterval: time.Second})
				createTopic(t, b, "t", map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "1000", "delete.retention.ms": "0"})
				p := newProducer(t, b)
				put := func(p *producer.Producer, key string, value []byte) {
					_, err := p.Send(t.Context(), rillog.Record{Topic: "t", Key: []byte(key), Value: value})
					require.NoError(t, err)
				}
				for _, key := range c.kept {
					put(p, key, []byte(key))
				}
				for range 10 {
					put(p, "gone", nil)
				}
				time.Sleep(10 * time.Second)
				if c.openTransaction {
					tx, err := producer.New(b, producer.Config{TransactionalID: "tx"})
					require.NoError(t, err)
					closeAtEnd(t, tx)
					require.NoError(t, tx.Begin(t.Context()))
					put(tx, "undecided", []byte("undecided"))
				}

				// A client that crosses the gap an offset at a time must neither spin nor wait in full.
				require.Equal(t, 100*time.Millisecond, timeFetch(t, b, int64(len(c.kept))))

				reader, began := newConsumer(t, b, consumer.Config{Topics: []string{"t"}, Group: "g"}), time.Now()
				var keys []string
				for rec, err := range reader.CatchUp(t.Context()) {
					require.NoError(t, err)
					keys = append(keys, string(rec.Key))
				}
				require.Equal(t, strings.Join(c.kept, ","), strings.Join(keys, ","))
				require.Less(t, time.Since(began), 500*time.Millisecond)
				require.NoError(t, reader.Close(t.Context()))
				g, err := admin.New(b).DescribeGroup(t.Context(), "g")
				require.NoError(t, err)
				require.EqualValues(t, len(c.kept)+10, g.Partitions[0].Committed)
			})
		})
	}
}
