package interop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
)

// strategy is one way to assign partitions, by its names on each side.
type strategy struct {
	protocol, javaClass string
	ours                consumer.Assignor
}

var strategies = []strategy{
	{"range", "RangeAssignor", consumer.Range},
	{"roundrobin", "RoundRobinAssignor", consumer.RoundRobin},
	{"cooperative-sticky", "CooperativeStickyAssignor", consumer.CooperativeSticky},
}

// member is a consumer in a group, which reports in the lines that Consume.java prints.
type member struct {
	events *output
	leave  func()
}

// A joiner starts a member of the group that is named like its topic.
type joiner func(t *testing.T, s *server, topic string, with strategy) member

func TestAJavaConsumerAndOursShareAGroup(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	// The first to join leads the group, and so assigns the other's partitions.
	for _, with := range strategies {
		t.Run(with.protocol+"/java-leads", func(t *testing.T) {
			shareGroup(t, s, "java-"+with.protocol, with, joinWithJava, joinWithRillog)
		})
		t.Run(with.protocol+"/rillog-leads", func(t *testing.T) {
			shareGroup(t, s, "rillog-"+with.protocol, with, joinWithRillog, joinWithJava)
		})
	}
}

// shareGroup sends records while the first member is alone, while both are
// there, and when the second is alone. Each record must be read exactly once.
func shareGroup(t *testing.T, s *server, topic string, with strategy, joinFirst, joinSecond joiner) {
	s.createTopic(t, topic, sharedPartitions, nil)
	g := &sharedTopic{T: t, s: s, name: topic}
	first := g.add(joinFirst(t, s, topic, with))
	g.exchange()

	second := g.add(joinSecond(t, s, topic, with))
	g.awaitShares(first, second)
	if with.ours == consumer.CooperativeSticky {
		assert.ElementsMatch(t, second.owned(t), first.partitions(t, "revoked"), "only what moves is given up")
	}
	groups, err := s.admin(t).DescribeGroups(t.Context(), topic)
	require.NoError(t, err)
	assert.Equal(t, with.protocol, groups[topic].Protocol)
	assert.Len(t, groups[topic].Members, 2)
	g.exchange()
	require.NotEmpty(t, second.records(t))
	for _, r := range second.records(t) {
		require.Contains(t, second.owned(t), r.partition)
	}

	first.leave()
	g.awaitShares(second)
	g.exchange()
	second.leave()
	g.checkReadOnce()
}

// sharedTopic has six partitions, and is read by a group of its name.
type sharedTopic struct {
	*testing.T
	s    *server
	name string
	// members holds all that ever joined.
	members []member
	sent    []message
}

const sharedPartitions = 6

func (g *sharedTopic) add(m member) member {
	g.members = append(g.members, m)
	return m
}

// awaitShares waits until these members have equal shares of all the partitions.
func (g *sharedTopic) awaitShares(members ...member) {
	g.Helper()
	await(g.T, "even shares", func() bool {
		owned := map[int32]bool{}
		for _, m := range members {
			share := m.owned(g.T)
			if len(share) != sharedPartitions/len(members) {
				return false
			}
			for _, partition := range share {
				owned[partition] = true
			}
		}
		return len(owned) == sharedPartitions
	})
}

func (g *sharedTopic) read() (records []record) {
	for _, m := range g.members {
		records = append(records, m.records(g.T)...)
	}
	return records
}

// exchange sends records to every partition, and waits until they are read.
func (g *sharedTopic) exchange() {
	g.Helper()
	messages := numbered(len(g.sent), len(g.sent)+120)
	writeWithRillog(g.T, g.s, writing{g.name, "none", messages})
	g.sent = append(g.sent, messages...)
	await(g.T, "the records", func() bool { return len(g.read()) >= len(g.sent) })
}

// checkReadOnce is for when all members have left.
func (g *sharedTopic) checkReadOnce() {
	g.Helper()
	require.ElementsMatch(g, g.sent, messagesOf(g.read()))
	assert.Equal(g, nextOffsets(g.read(), g.name), g.s.committed(g.T, g.name, g.name))
}

func joinWithJava(t *testing.T, s *server, topic string, with strategy) member {
	settings := []string{"heartbeat.interval.ms=100", "partition.assignment.strategy=org.apache.kafka.clients.consumer." + with.javaClass}
	if with == uniform {
		settings = []string{"group.protocol=consumer"}
	}
	p := startJavaConsumer(t, s, topic, []string{topic}, settings...)
	return member{&p.stdout, func() { p.finish(t) }}
}

func joinWithRillog(t *testing.T, s *server, topic string, with strategy) member {
	events := new(output)
	report := func(event string) func(context.Context, []consumer.TopicPartition) error {
		return func(_ context.Context, partitions []consumer.TopicPartition) error {
			for _, p := range partitions {
				_, _ = fmt.Fprintf(events, "%s\t%d\n", event, p.Partition)
			}
			return nil
		}
	}
	cfg := consumer.Config{
		Topics: []string{topic}, Group: topic, Assignors: []consumer.Assignor{with.ours},
		HeartbeatInterval: 100 * time.Millisecond, OnAssign: report("assigned"), OnRevoke: report("revoked"), OnLost: report("revoked"),
	}
	if with == uniform {
		cfg.Protocol = consumer.ConsumerProtocol
	}
	c, err := consumer.New(s.dial(t), cfg)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	reader.Go(func() {
		for m, err := range c.Records(ctx) {
			if err != nil {
				assert.ErrorIs(t, err, context.Canceled)
				return
			}
			r := recordOf(m)
			_, _ = fmt.Fprintf(events, "record\t%s\t%d\t%d\t%d\t%s\t%s\t%s\n", r.topic, r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)
		}
	})
	leave := sync.OnceFunc(func() {
		cancel()
		reader.Wait()
		closing, done := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer done()
		assert.NoError(t, c.Close(closing))
	})
	t.Cleanup(leave)
	return member{events, leave}
}

func (m member) records(t *testing.T) []record { return parseRecords(t, m.events.lines()) }

// partitions lists those that the member has reported an event for.
func (m member) partitions(t *testing.T, event string) []int32 {
	var partitions []int32
	for _, line := range m.events.lines() {
		if partition, ok := strings.CutPrefix(line, event+"\t"); ok {
			partitions = append(partitions, int32(number(t, partition)))
		}
	}
	return partitions
}

// owned lists the partitions that were assigned more often than revoked.
func (m member) owned(t *testing.T) []int32 {
	owned := m.partitions(t, "assigned")
	for _, revoked := range m.partitions(t, "revoked") {
		if i := slices.Index(owned, revoked); i >= 0 {
			owned = slices.Delete(owned, i, i+1)
		}
	}
	return owned
}
