package interop

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
)

const (
	pythonPathVariable = "RILLOG_PYTHONPATH"

	// quickHeartbeats spares members on the consumer protocol 5 s at each step of a rebalance.
	quickHeartbeats = "group.consumer.heartbeat.interval.ms=200"
)

// uniform is the consumer protocol's default assignor.
var uniform = strategy{protocol: "uniform", ours: consumer.Uniform}

// python returns the command that runs one of the programs that use confluent-kafka.
func python(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	packages := os.Getenv(pythonPathVariable)
	require.NotEmpty(t, packages, "%s must be a directory with confluent-kafka; .ci/interop sets it", pythonPathVariable)
	cmd := exec.Command("python3", append([]string{"-u", "-X", "utf8", "python/" + program}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+packages)
	return cmd
}

func joinWithConfluent(t *testing.T, s *server, group, subscription string) member {
	cmd := python(t, "consume.py", subscription, "bootstrap.servers="+s.addr, "group.id="+group, "group.protocol=consumer", "auto.offset.reset=earliest")
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	p := start(t, "confluent-kafka", cmd)
	return member{&p.stdout, func() {
		require.NoError(t, input.Close())
		p.succeed(t)
	}}
}

func TestJavaConfluentKafkaAndOursShareAGroupThroughTheLossOfItsCoordinator(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	c := startBrokers(t, func(int32) []string { return []string{quickHeartbeats} })
	c.createTopic(topic, sharedPartitions)
	c.admin().FindGroupCoordinators(t.Context(), topic) // creates the offsets topic, which Kafka does not wait for
	c.settle("__consumer_offsets")
	victim := c.coordinator(c.admin().FindGroupCoordinators, topic)
	survivor := c.brokers[victim%3+1]
	g := &sharedTopic{T: t, s: survivor, name: topic}

	ours := g.add(joinWithRillog(t, survivor, topic, uniform))
	g.exchange()
	// Java warns of the broker's death, so it is judged by its exit status.
	p := startJavaConsumer(t, survivor, topic, []string{"^ord.*"}, "group.protocol=consumer")
	java := g.add(member{&p.stdout, func() { p.endInput().succeed(t) }})
	confluent := g.add(joinWithConfluent(t, survivor, topic, "^o.ders"))
	g.awaitShares(ours, java, confluent)
	g.exchange()

	revocations := func() [][]int32 {
		return [][]int32{ours.partitions(t, "revoked"), java.partitions(t, "revoked"), confluent.partitions(t, "revoked")}
	}
	before := revocations()
	require.Equal(t, victim, c.coordinator(c.admin().FindGroupCoordinators, topic))
	c.kill(victim)
	g.exchange()
	await(t, "each member's commit to the new coordinator", func() bool {
		return maps.Equal(nextOffsets(g.read(), topic), c.committed(topic, topic))
	})
	assert.Equal(t, before, revocations(), "a change of coordinator moves no partition")

	ours.leave()
	g.awaitShares(java, confluent)
	g.exchange()
	confluent.leave()
	g.awaitShares(java)
	g.exchange()
	java.leave()
	g.checkReadOnce()
}

func TestAGroupWithJavaChangesProtocolBothWaysWhileItRuns(t *testing.T) {
	t.Parallel()
	s := startBroker(t, quickHeartbeats)
	for _, c := range []struct {
		topic            string
		with             strategy
		classic, current joiner
	}{
		{"java-eager", strategies[0], joinWithJava, joinWithRillog},
		{"java-cooperative", strategies[2], joinWithJava, joinWithRillog},
		{"rillog-cooperative", strategies[2], joinWithRillog, joinWithJava},
	} {
		t.Run(c.topic, func(t *testing.T) {
			s.createTopic(t, c.topic, sharedPartitions, nil)
			g := &sharedTopic{T: t, s: s, name: c.topic}
			classic := g.add(c.classic(t, s, c.topic, c.with))
			g.exchange()

			current := g.add(c.current(t, s, c.topic, uniform))
			g.awaitShares(classic, current)
			g.exchange()
			assert.Regexp(t, `(?m)^`+c.topic+` Consumer`, s.tool(t, groupsTool, "--list --type consumer"))
			members := s.tool(t, groupsTool, "--describe --members --verbose --group", c.topic)
			for _, upgraded := range []string{"true", "false"} {
				assert.Regexp(t, `(?m)^`+c.topic+` .* 3 \d+ `+c.topic+`:\d,\d,\d .* `+upgraded, members)
			}

			current.leave()
			g.awaitShares(classic)
			g.exchange()
			await(t, "a classic group", func() bool {
				groups, err := s.admin(t).DescribeGroups(t.Context(), c.topic)
				return err == nil && groups[c.topic].State == "Stable" && groups[c.topic].Protocol == c.with.protocol
			})
			classic.leave()
			g.checkReadOnce()
		})
	}
}

func TestAStaticJavaMemberOnTheConsumerProtocolReturnsToItsPartitions(t *testing.T) {
	t.Parallel()
	const topic = "orders"
	// The member's session must last until its next JVM has started.
	s := startBroker(t, quickHeartbeats, fmt.Sprint("group.consumer.session.timeout.ms=", patience.Milliseconds()),
		fmt.Sprint("group.consumer.max.session.timeout.ms=", patience.Milliseconds()))
	s.createTopic(t, topic, sharedPartitions, nil)
	g := &sharedTopic{T: t, s: s, name: topic}
	startStatic := func() *program {
		return startJavaConsumer(t, s, topic, []string{topic}, "group.protocol=consumer", "group.instance.id=one", "group.remote.assignor=range")
	}
	join := func() member {
		p := startStatic()
		return g.add(member{&p.stdout, func() { p.finish(t) }})
	}
	first := join()
	g.awaitShares(first)
	other := g.add(joinWithConfluent(t, s, topic, topic))
	g.awaitShares(first, other)
	g.exchange()
	assert.Regexp(t, `(?m)^orders .* range \w+ 2`, s.tool(t, groupsTool, "--describe --state --group orders"))
	startStatic().awaitLog(t, "UnreleasedInstanceIdException")

	had, assigned := first.owned(t), other.partitions(t, "assigned")
	first.leave()
	second := join()
	g.awaitShares(second, other)
	g.exchange()
	assert.ElementsMatch(t, had, second.owned(t))
	assert.Equal(t, assigned, other.partitions(t, "assigned"))
	second.leave()
	other.leave()
	g.checkReadOnce()
}
