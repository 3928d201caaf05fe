package interop

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// These tests run Java programs on three brokers, and kill one under them. The
// programs warn of that, so they are judged by their exit status and their records.

func TestSpringKafkaRunsThroughTheLossOfABroker(t *testing.T) {
	t.Parallel()
	const topic, group, partitions = "orders", "billing", 3
	c := startCluster(t, onRaft)
	c.settle()
	p := startJava(t, "", "SpringOrders", c.seeds())
	events := func(kind string) (found []string) {
		for _, line := range p.stdout.lines() {
			if event, ok := strings.CutPrefix(line, kind+" "); ok {
				found = append(found, event)
			}
		}
		return found
	}
	// It waits for more than the program leaves unanswered, so every partition must move.
	advance := func() {
		target := len(events("acknowledged")) + 300
		p.await(t, "more orders", func() bool { return len(events("acknowledged")) >= target && len(events("heard")) >= target })
	}
	advance()
	settings, err := c.admin().DescribeTopicConfigs(t.Context(), topic)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(settings[0].Configs, func(s kadm.Config) bool {
		return s.Key == "min.insync.replicas" && s.MaybeValue() == "2"
	}))

	view, victim := c.settle(topic), c.coordinator(c.admin().FindGroupCoordinators, group)
	require.True(t, slices.ContainsFunc(view.Topics[topic].Partitions.Sorted(), func(p kadm.PartitionDetail) bool {
		return p.Leader == victim && len(p.ISR) == 3
	}), "the group's coordinator leads a partition too")
	c.kill(victim)
	advance()
	c.start(victim)
	c.settle(topic)
	advance()
	p.endInput().succeed(t)

	// An event is a partition, an offset and a value, and the orders went to the partitions in turn.
	var want, stored []string
	for n := range events("acknowledged") {
		want = append(want, fmt.Sprint(n%partitions, n/partitions, n))
	}
	records := c.readAll(topic, kgo.ReadCommitted())
	for _, r := range records {
		stored = append(stored, fmt.Sprint(r.partition, r.offset, " ", r.value))
	}
	slices.Sort(want)
	requireSame(t, want, slices.Sorted(slices.Values(events("acknowledged"))))
	requireSame(t, want, slices.Sorted(slices.Values(stored)))
	// A listener may hear a record again if a commit was lost with the coordinator.
	requireSame(t, want, slices.Compact(slices.Sorted(slices.Values(events("heard")))))
	assert.Equal(t, nextOffsets(records, topic), c.committed(group, topic))
}

func TestKafkasTransactionalCopierCopiesEachRecordOnce(t *testing.T) {
	t.Parallel()
	const id = "copier"
	c := startCluster(t, onRaft)
	c.createTopic("in", 1)
	c.createTopic("out", 1)
	// A copier stops at the end that its input had when it began. One transaction in three aborts.
	startCopier := func(flags ...string) *program {
		p := startJava(t, "", "org.apache.kafka.tools.TransactionalMessageCopier", append([]string{
			"--broker-list", c.seeds(), "--input-topic", "in", "--input-partition", "0", "--output-topic", "out",
			"--consumer-group", id, "--transactional-id", id, "--transaction-size", "10", "--enable-random-aborts",
		}, flags...)...)
		p.await(t, "ten transactions", func() bool { return strings.Count(p.stdout.String(), "ProcessLoop") > 10 })
		return p
	}
	c.feed(0, 400)
	startCopier().kill()
	c.feed(400, 800)
	p := startCopier("--group-mode", "--use-group-metadata")
	c.kill(c.coordinator(c.admin().FindTxnCoordinators, id))
	p.succeed(t)

	in := c.readAll("in", kgo.ReadCommitted())
	require.Len(t, in, 800)
	requireSame(t, messagesOf(in), messagesOf(c.readAll("out", kgo.ReadCommitted())))
	assert.Greater(t, len(c.readAll("out", kgo.ReadUncommitted())), len(in), "records, with the aborted ones")
	assert.Equal(t, nextOffsets(in, "in"), c.committed(id, "in"))
}

func TestKafkaStreamsUpperCasesEachRecordOnce(t *testing.T) {
	t.Parallel()
	const id, hangAt = "upper", "key-750"
	c := startCluster(t, onRaft)
	c.createTopic("in", 3)
	c.createTopic("out", 3)
	startStream := func(hangAt string) *program {
		// With an instance id, the second run takes over without waiting for the first one's session to end.
		return startJava(t, "", "UpperCase", "in", "out", hangAt, "bootstrap.servers="+c.seeds(), "application.id="+id,
			"processing.guarantee=exactly_once_v2", "state.dir="+t.TempDir(), "group.instance.id=only")
	}
	awaitCommits := func(p *program) {
		ends := nextOffsets(c.readAll("in", kgo.ReadCommitted()), "in")
		p.await(t, "the commit of all its input", func() bool { return maps.Equal(ends, c.committed(id, "in")) })
	}
	p := startStream(hangAt)
	c.feed(0, 300)
	awaitCommits(p)

	victim := c.coordinator(c.admin().FindGroupCoordinators, id)
	c.feed(300, 500)
	c.kill(victim)
	c.feed(500, 700)
	c.start(victim)
	c.settle("in", "out")
	awaitCommits(p)

	// The first run dies in a transaction, which only its timeout can abort.
	c.feed(700, 1000)
	c.read("out", kgo.ReadUncommitted(), func(r *kgo.Record) bool { return string(r.Key) == hangAt })
	p.kill()
	p = startStream("none")
	awaitCommits(p)
	p.endInput().succeed(t)

	want := c.readAll("in", kgo.ReadCommitted())
	require.Len(t, want, 1000)
	for i := range want {
		want[i].value = strings.ToUpper(want[i].value)
	}
	// A key has the same partition in both topics, so the order is the same too.
	requireSame(t, messagesOf(want), messagesOf(c.readAll("out", kgo.ReadCommitted())))
	assert.Greater(t, len(c.readAll("out", kgo.ReadUncommitted())), len(want), "records, with the aborted ones")
}

// coordinator returns the broker that find names for a group or a transactional id.
func (c *cluster) coordinator(find func(context.Context, ...string) kadm.FindCoordinatorResponses, key string) int32 {
	c.Helper()
	found := find(c.Context(), key)
	require.NoError(c, found.Error())
	return found[key].NodeID
}

// committed returns a group's offsets in a topic, by partition.
func (c *cluster) committed(group, topic string) map[int32]int64 {
	c.Helper()
	client := c.franz()
	defer client.Close()
	fetched, err := kadm.NewClient(client).FetchOffsets(c.Context(), group)
	require.NoError(c, err)
	require.NoError(c, fetched.Error())
	offsets := map[int32]int64{}
	for partition, o := range fetched[topic] {
		offsets[partition] = o.At
	}
	return offsets
}

// feed sends numbered records to the topic "in", and waits until they are acknowledged.
func (c *cluster) feed(from, to int) {
	c.Helper()
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Topic: "in", Key: []byte("key-" + strconv.Itoa(n)), Value: fmt.Append(nil, "värde ", n)})
	}
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	require.NoError(c, c.franz().ProduceSync(ctx, records...).FirstErr())
}

// read hands over a topic's records, transaction markers included, until done is true of one.
func (c *cluster) read(topic string, level kgo.IsolationLevel, done func(*kgo.Record) bool) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	client := c.franz(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		require.NoError(c, fetches.Err())
		if slices.ContainsFunc(fetches.Records(), done) {
			return
		}
	}
}

// readAll returns, by partition, the records of a topic that nothing writes to any more and
// that has no empty partition. Reading committed records, it waits for open transactions to end.
func (c *cluster) readAll(topic string, level kgo.IsolationLevel) []record {
	c.Helper()
	c.settle(topic)
	ends, err := c.admin().ListEndOffsets(c.Context(), topic)
	require.NoError(c, err)
	require.NoError(c, ends.Error())
	var records []record
	left := ends[topic]
	c.read(topic, level, func(r *kgo.Record) bool {
		if !r.Attrs.IsControl() {
			records = append(records, record{topic: topic, partition: r.Partition, offset: r.Offset, message: messageOf(r.Key, r.Value)})
		}
		if r.Offset+1 >= left[r.Partition].Offset {
			delete(left, r.Partition)
		}
		return len(left) == 0
	})
	return byPartition(records)
}
