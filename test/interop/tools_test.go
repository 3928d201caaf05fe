package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The main classes behind Kafka's kafka-*.sh scripts, under org.apache.kafka.tools.
const (
	topicsTool        = "TopicCommand"
	configsTool       = "ConfigCommand"
	groupsTool        = "consumer.group.ConsumerGroupCommand"
	producerTool      = "ConsoleProducer"
	consumerTool      = "consumer.ConsoleConsumer"
	offsetsTool       = "GetOffsetShell"
	deleteRecordsTool = "DeleteRecordsCommand"
	logDirsTool       = "LogDirsCommand"
	transactionsTool  = "TransactionsCommand"
)

// startTool splits flags at spaces, and takes the words after them as they are.
func (s *server) startTool(t *testing.T, input, class, flags string, words ...string) *program {
	t.Helper()
	args := slices.Concat([]string{"--bootstrap-server", s.addr}, strings.Fields(flags), words)
	return startJava(t, input, "org.apache.kafka.tools."+class, args...).endInput()
}

var blanks = regexp.MustCompile(`[ \t]+`)

// tool runs a tool that must succeed. The columns of its output are one space apart.
func (s *server) tool(t *testing.T, class, flags string, words ...string) string {
	t.Helper()
	return blanks.ReplaceAllString(s.startTool(t, "", class, flags, words...).finish(t), " ")
}

// refusal runs a tool whose request must be refused, and returns all that it printed.
func (s *server) refusal(t *testing.T, class, flags string) string {
	t.Helper()
	p := s.startTool(t, "", class, flags)
	_ = p.wait(t, patience) // some tools print the error and exit with 0
	return p.stdout.String() + p.stderr.String()
}

func TestKafkasTopicsTool(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.tool(t, topicsTool, "--create --topic orders --partitions 2 --replication-factor 1 --config retention.ms=3600000")
	assert.Contains(t, s.refusal(t, topicsTool, "--create --topic orders"), "TopicExistsException")
	s.tool(t, topicsTool, "--alter --topic orders --partitions 3")
	out := s.tool(t, topicsTool, "--describe --topic orders")
	assert.Regexp(t, `Topic: orders TopicId: [\w-]{22} PartitionCount: 3 ReplicationFactor: 1 Configs: .*retention.ms=3600000`, out)
	assert.Contains(t, out, "Partition: 2 Leader: 1 Replicas: 1 Isr: 1")

	s.createTopic(t, "payments", 1, nil)
	s.tool(t, topicsTool, "--delete --topic orders")
	assert.Equal(t, "payments\n", s.tool(t, topicsTool, "--list --exclude-internal"))
}

func TestKafkasConfigsTool(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, map[string]string{"retention.ms": "3600000"})
	const orders = "--entity-type topics --entity-name orders "
	s.tool(t, configsTool, orders+"--alter --add-config cleanup.policy=[compact,delete],max.message.bytes=5000 --delete-config retention.ms")
	assert.Contains(t, s.refusal(t, configsTool, orders+"--alter --add-config retention.ms=soon"), "retention.ms")

	out := s.tool(t, configsTool, orders+"--describe")
	assert.Contains(t, out, " cleanup.policy=compact,delete sensitive=false")
	assert.Contains(t, out, " max.message.bytes=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:max.message.bytes=5000")
	assert.NotContains(t, out, "retention.ms")
	assert.Contains(t, s.tool(t, configsTool, orders+"--describe --all"), " segment.ms=604800000 ")
	assert.Contains(t, s.tool(t, configsTool, "--entity-type brokers --describe --all"), " num.partitions=1 ")
}

func TestKafkasConsoleProducerAndConsumer(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	const lines = "a\tone\nb\ttvå\na\tthree\n"
	// The topic is made by the first send, and Java warns while it waits for that.
	s.startTool(t, lines, producerTool, "--topic lines --reader-property parse.key=true").succeed(t)
	read := func(flags string) string {
		return s.startTool(t, "", consumerTool, "--topic lines "+flags).finish(t)
	}
	assert.Equal(t, lines, read("--group console --from-beginning --max-messages 3 --formatter-property print.key=true"))
	assert.Equal(t, map[int32]int64{0: 3}, s.committed(t, "console", "lines"))
	assert.Equal(t, "två\nthree\n", read("--partition 0 --offset 1 --max-messages 2"))
}

func TestKafkasConsumerGroupsTool(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, nil)
	writeWithRillog(t, s, writing{"orders", "none", numbered(0, 10)})
	m := joinWithRillog(t, s, "orders", strategies[0])
	await(t, "the records", func() bool { return len(m.records(t)) == 10 })

	const group = "--group orders "
	assert.Regexp(t, `(?m)^orders Classic Stable`, s.tool(t, groupsTool, "--list --state --type classic"))
	assert.Regexp(t, `(?m)^orders \S+ /127\.0\.0\.1 \S+ 1 .*orders:0`, s.tool(t, groupsTool, group+"--describe --members --verbose"))
	assert.Contains(t, s.refusal(t, groupsTool, group+"--delete"), "GroupNotEmptyException")
	m.leave()

	s.tool(t, groupsTool, group+"--reset-offsets --topic orders --shift-by -4 --execute")
	assert.Contains(t, s.tool(t, groupsTool, group+"--describe"), "orders orders 0 6 10 4 ")
	resumed := readWithRillog(t, s, reading{group: "orders", topics: []string{"orders"}, count: 4})
	assert.Equal(t, numbered(6, 10), messagesOf(resumed))

	s.tool(t, groupsTool, group+"--delete-offsets --topic orders")
	assert.Empty(t, s.committed(t, "orders", "orders"))

	readWithRillog(t, s, reading{group: "other", topics: []string{"orders"}, count: 10})
	assert.Contains(t, s.tool(t, groupsTool, "--group other --delete"), "was successful")
	groups, err := s.admin(t).ListGroups(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, groups.Groups(), "other")
}

func TestKafkasDeleteRecordsAndOffsetsTools(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, nil)
	writeWithRillog(t, s, writing{"orders", "none", numbered(0, 10)})
	request := filepath.Join(t.TempDir(), "offsets.json")
	require.NoError(t, os.WriteFile(request, []byte(`{"version":1,"partitions":[{"topic":"orders","partition":0,"offset":4}]}`), 0o600))

	assert.Contains(t, s.tool(t, deleteRecordsTool, "--offset-json-file", request), "partition: orders-0 low_watermark: 4")
	assert.Equal(t, "orders:0:4\n", s.tool(t, offsetsTool, "--topic orders --time earliest"))
	left := readWithFranz(t, s, reading{group: "after", topics: []string{"orders"}, count: 6})
	assert.Equal(t, numbered(4, 10), messagesOf(left))
}

func TestKafkasLogDirsTool(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, nil)
	writeWithRillog(t, s, writing{"orders", "none", numbered(0, 10)})
	out := s.tool(t, logDirsTool, "--describe --topic-list orders")
	s.stop(t)

	type partition struct {
		Partition string
		Size      int64
	}
	var report struct {
		Brokers []struct {
			LogDirs []struct {
				LogDir     string
				Partitions []partition
			}
		}
	}
	_, object, _ := strings.Cut(out, "{")
	require.NoError(t, json.Unmarshal([]byte("{"+object), &report), out)
	require.Len(t, report.Brokers, 1)
	require.Len(t, report.Brokers[0].LogDirs, 1)
	segment, err := os.Stat(s.files(t, "orders", ".log")[0])
	require.NoError(t, err)
	assert.Equal(t, s.dir, report.Brokers[0].LogDirs[0].LogDir)
	assert.Equal(t, []partition{{"orders-0", segment.Size()}}, report.Brokers[0].LogDirs[0].Partitions)
}

func TestKafkasTransactionsTool(t *testing.T) {
	t.Parallel()
	s := startBroker(t)
	s.createTopic(t, "orders", 1, nil)
	open := s.franz(t, kgo.TransactionalID("billing"), kgo.TransactionTimeout(10*time.Minute), kgo.DefaultProduceTopic("orders"))
	require.NoError(t, open.BeginTransaction())
	require.NoError(t, open.ProduceSync(t.Context(), kgo.StringRecord("never committed")).FirstErr())

	assert.Regexp(t, `(?m)^billing 1 \d+ Ongoing`, s.tool(t, transactionsTool, "list"))
	assert.Regexp(t, `(?m)^1 billing \d+ 0 Ongoing 600000 \d+ \d+ orders-0`, s.tool(t, transactionsTool, "describe --transactional-id billing"))
	// The last column is the offset at which the open transaction starts.
	const producers = "describe-producers --topic orders --partition 0"
	assert.Regexp(t, `(?m)^\d+ 0 -?\d+ 0 \d+ 0 ?$`, s.tool(t, transactionsTool, producers))
	s.tool(t, transactionsTool, "forceTerminateTransaction --transactionalId billing")
	assert.Regexp(t, `(?m)^\d+ [1-9] -?\d+ -?\d+ \d+ None ?$`, s.tool(t, transactionsTool, producers))
	assert.Error(t, open.EndTransaction(t.Context(), kgo.TryCommit))
}
