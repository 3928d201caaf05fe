package interop

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// load sends numbered records with acks=all to each partition of a topic.
// A record's number is its place in its partition, and so must be its offset.
type load struct {
	c       *cluster
	topic   string
	stop    context.CancelFunc
	senders sync.WaitGroup

	mu     sync.Mutex
	acked  []int64
	faults []string
}

// startLoad keeps up to window records unanswered in each partition, and pauses after each that it sends.
func (c *cluster) startLoad(topic string, partitions int32, window int, pause time.Duration) *load {
	c.createTopic(topic, partitions)
	options := []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(),
	}
	if c.program == firstRelease { // it hangs up on new connections as it stops, as docs/upgrading.md says
		options = append(options, kgo.AlwaysRetryEOF())
	}
	client := c.franz(options...)
	ctx, stop := context.WithCancel(c.Context())
	l := &load{c: c, topic: topic, stop: stop, acked: make([]int64, partitions)}
	for partition := range partitions {
		l.senders.Go(func() {
			var unanswered sync.WaitGroup
			defer unanswered.Wait()
			slots := make(chan struct{}, window)
			for n := int64(0); ; n++ {
				select {
				case slots <- struct{}{}:
				case <-ctx.Done():
					return
				}
				unanswered.Add(1)
				record := &kgo.Record{Topic: topic, Partition: partition, Value: binary.BigEndian.AppendUint64(nil, uint64(n))}
				client.Produce(context.Background(), record, func(r *kgo.Record, err error) {
					l.answer(n, r, err)
					<-slots
					unanswered.Done()
				})
				time.Sleep(pause)
			}
		})
	}
	return l
}

func (l *load) answer(n int64, r *kgo.Record, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.acked[r.Partition]++; (err != nil || r.Offset != n) && len(l.faults) < 10 {
		l.faults = append(l.faults, fmt.Sprintf("record %d of partition %d: offset %d, error %v", n, r.Partition, r.Offset, err))
	}
}

func (l *load) counts() []int64 {
	l.c.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	require.Empty(l.c, l.faults)
	return append([]int64(nil), l.acked...)
}

// advance waits until each partition has acknowledged more records than can have been on their way.
func (l *load) advance(window int) {
	l.c.Helper()
	before := l.counts()
	await(l.c.T, "records to be acknowledged in every partition", func() bool {
		for partition, n := range l.counts() {
			if n <= before[partition]+int64(window) {
				return false
			}
		}
		return true
	})
}

// finish stops sending, and checks that the topic holds each record once and in order.
func (l *load) finish() {
	c := l.c
	c.Helper()
	l.stop()
	done := make(chan struct{})
	go func() { l.senders.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(patience):
		c.Fatalf("records are unanswered after %v", patience)
	}
	acked := l.counts()
	c.settle(l.topic)
	ends, err := c.admin().ListEndOffsets(c.Context(), l.topic)
	require.NoError(c, err)
	var left int64
	for partition, n := range acked {
		require.NoError(c, ends[l.topic][int32(partition)].Err)
		require.Equal(c, n, ends[l.topic][int32(partition)].Offset, "the end of partition %d", partition)
		left += n
	}
	c.Logf("%d records were acknowledged", left)

	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	next := make([]int64, len(acked))
	for reader := c.franz(kgo.ConsumeTopics(l.topic)); left > 0; {
		fetches := reader.PollFetches(ctx)
		require.NoError(c, fetches.Err())
		for r := range fetches.RecordsAll() {
			if n := int64(binary.BigEndian.Uint64(r.Value)); n != next[r.Partition] || r.Offset != n {
				c.Fatalf("partition %d has record %d at offset %d, where record %d belongs", r.Partition, n, r.Offset, next[r.Partition])
			}
			next[r.Partition]++
			left--
		}
	}
}

// requireEqualReplicas compares the bytes of a topic's segments. The brokers must be stopped.
func (c *cluster) requireEqualReplicas(topic string, partitions int32) {
	c.Helper()
	for partition := range partitions {
		logs := map[int32]string{}
		for _, id := range brokerIDs {
			files, err := filepath.Glob(filepath.Join(c.dirs[id], fmt.Sprint(topic, "-", partition), "*.log"))
			require.NoError(c, err)
			for _, file := range files {
				data, err := os.ReadFile(file)
				require.NoError(c, err)
				logs[id] += string(data)
			}
			require.NotEmpty(c, logs[id])
			if logs[id] != logs[1] {
				c.Fatalf("partition %d differs between broker 1 (%d bytes) and broker %d (%d bytes)", partition, len(logs[1]), id, len(logs[id]))
			}
		}
	}
}

func TestClusterLosesAndRepeatsNothingWhenBrokersAreKilled(t *testing.T) {
	const topic, partitions, window = "orders", 6, 20
	eachBackend(t, func(c *cluster) {
		l := c.startLoad(topic, partitions, window, time.Millisecond)
		for _, id := range brokerIDs {
			controller := c.settle(topic).Controller
			l.advance(window)
			killed := time.Now()
			c.kill(id)
			l.advance(window)
			c.Logf("sends resumed %v after broker %d was killed; the controller was %d", time.Since(killed).Round(time.Millisecond), id, controller)
			c.start(id)
		}
		// A broker that is back before anyone has missed it.
		controller := c.settle(topic).Controller
		c.kill(controller)
		c.start(controller)
		l.advance(window)

		c.kill(brokerIDs...)
		c.start(brokerIDs...)
		l.advance(window)
		l.finish()
		c.stop(brokerIDs...)
		c.requireEqualReplicas(topic, partitions)
	})
}

// soakVariable makes the next test last that long, as in 10m.
const soakVariable = "RILLOG_SOAK"

func TestClusterHoldsNoElectionUnderFullLoad(t *testing.T) {
	const topic, partitions, window = "orders", 6, 64
	length := 3 * time.Second
	if text := os.Getenv(soakVariable); text != "" {
		var err error
		length, err = time.ParseDuration(text)
		require.NoError(t, err)
	}
	t.Parallel()
	c := startCluster(t, onRaft)
	l := c.startLoad(topic, partitions, window, 0)
	before := c.settle(topic)
	for end := time.Now().Add(length); time.Now().Before(end); l.advance(window) {
		now, err := c.viewOf(1, []string{topic})
		require.NoError(t, err)
		require.Equal(t, before.Controller, now.Controller)
		now.Topics.EachPartition(func(p kadm.PartitionDetail) {
			require.Equal(t, before.Topics[topic].Partitions[p.Partition].LeaderEpoch, p.LeaderEpoch)
		})
	}
	l.finish()
	for _, s := range c.brokers {
		assert.NotRegexp(t, "WARN|ERROR", s.stderr.String())
	}
}
