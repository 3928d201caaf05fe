package interop

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/test/zkserver"
)

// brokerID is the id of either kind of broker.
const brokerID = "1"

// server is a broker in a process of its own, listening on loopback.
type server struct {
	*process
	addr, dir string
	killed    bool
	// franzOptions apply to every franz-go client of this server.
	franzOptions []kgo.Opt
}

// startBroker starts the broker that clients and tools face.
func startBroker(t *testing.T, overrides ...string) *server {
	t.Helper()
	if *brokerKind == "kafka" {
		return startKafka(t, overrides...)
	}
	require.Equal(t, "rillog", *brokerKind, "-broker is rillog or kafka")
	return startRillog(t, overrides...)
}

var buildRillog = buildOnce(func() *exec.Cmd {
	return exec.Command("go", "build", "-C", repository, "-buildvcs=false", "-o", filepath.Join(built, "rillog"), "./cmd/rillog")
})

func startRillog(t *testing.T, overrides ...string) *server {
	t.Helper()
	return serve(t, t.TempDir(), zkserver.OwnLoopback()+":0", overrides...)
}

func serve(t *testing.T, dir, listen string, overrides ...string) *server {
	t.Helper()
	buildRillog(t)
	s := &server{dir: dir}
	args := []string{"serve", "--data-dir", dir, "--listen", listen, "--id", brokerID, "--override", "log.cleaner.backoff.ms=200"}
	for _, override := range overrides {
		args = append(args, "--override", override)
	}
	s.process = start(t, "rillog serve", exec.Command(filepath.Join(built, "rillog"), args...))
	s.addr = strings.TrimPrefix(s.awaitLog(t, `listening on \S+`), "listening on ")
	t.Cleanup(func() { s.stop(t) })
	return s
}

const kafkaSettings = `process.roles=broker,controller
node.id=%[1]s
listeners=PLAINTEXT://%[2]s,CONTROLLER://%[3]s
controller.listener.names=CONTROLLER
controller.quorum.voters=%[1]s@%[3]s
log.dirs=%[4]s
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.heartbeat.interval.ms=100
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
log.initial.task.delay.ms=0
`

func startKafka(t *testing.T, overrides ...string) *server {
	t.Helper()
	addrs := freeAddresses(t, 2)
	s := launchKafka(t, brokerID, addrs[0], addrs[1], overrides)
	s.awaitLog(t, kafkaStarted)
	return s
}

const kafkaStarted = "Kafka Server started"

// launchKafka does not wait for the broker. Of two values for a setting, the later holds.
func launchKafka(t *testing.T, id, addr, controllerAddr string, overrides []string) *server {
	t.Helper()
	s := &server{addr: addr, dir: t.TempDir()}
	settings := propertiesFile(t, kafkaSettings+"%[5]s\n", id, addr, controllerAddr, s.dir, strings.Join(overrides, "\n"))
	startJava(t, "", "kafka.tools.StorageTool", "format", "--config", settings, "--cluster-id", "cmlsbG9nLWludGVyb3AtMQ").finish(t)
	s.process = start(t, "Apache Kafka", java(t, "kafka.Kafka", settings))
	return s
}

func freeAddresses(t *testing.T, n int) []string {
	t.Helper()
	addrs, err := zkserver.FreeAddresses(n)
	require.NoError(t, err)
	return addrs
}

// dialUntilEnd returns a connection that is closed as the test ends, before any cleanup waits for it.
func dialUntilEnd(ctx context.Context, t *testing.T, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		context.AfterFunc(t.Context(), func() { _ = conn.Close() })
	}
	return conn, err
}

// stop asks for a clean shutdown, and may be called again.
func (s *server) stop(t *testing.T) {
	t.Helper()
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
	err := s.wait(t, patience)
	if !s.killed && s.cmd.Args[0] != "java" { // a JVM reports the signal in its exit status
		require.NoError(t, err, "%s did not stop cleanly", s.name)
	}
}

// kill ends the process as a crash would.
func (s *server) kill(t *testing.T) {
	t.Helper()
	s.killed = true
	require.NoError(t, s.cmd.Process.Kill())
	require.Error(t, s.wait(t, patience))
}

// franz returns a franz-go client that is closed with the test.
func (s *server) franz(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat(s.franzOptions, options, []kgo.Opt{kgo.SeedBrokers(s.addr)})...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// admin sets tests up and checks them with a client that is not ours.
func (s *server) admin(t *testing.T) *kadm.Client {
	t.Helper()
	return kadm.NewClient(s.franz(t))
}

// createTopic returns once every partition has a leader that answers.
func (s *server) createTopic(t *testing.T, topic string, partitions int32, settings map[string]string) {
	t.Helper()
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	_, err := s.admin(t).CreateTopic(t.Context(), partitions, 1, configs, topic)
	require.NoError(t, err)
	await(t, "the leaders of "+topic, func() bool {
		ends, err := s.admin(t).ListEndOffsets(t.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions)
	})
}

func (s *server) deleteTopic(t *testing.T, topic string) {
	t.Helper()
	_, err := s.admin(t).DeleteTopic(t.Context(), topic)
	require.NoError(t, err)
	s.awaitDeletion(t, topic)
}

// awaitDeletion is needed since Kafka answers before its broker has heard of the change.
func (s *server) awaitDeletion(t *testing.T, topic string) {
	t.Helper()
	await(t, "the deletion of "+topic, func() bool {
		topics, err := s.admin(t).ListTopics(t.Context())
		require.NoError(t, err)
		return !topics.Has(topic)
	})
}

// committed returns a group's offsets in a topic, by partition.
func (s *server) committed(t *testing.T, group, topic string) map[int32]int64 {
	t.Helper()
	// The partitions are named, since the oldest version cannot ask for all.
	topics, err := s.admin(t).ListTopics(t.Context(), topic)
	require.NoError(t, err)
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = group, []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: topics[topic].Partitions.Numbers()}}
	resp, err := req.RequestWith(t.Context(), s.franz(t))
	require.NoError(t, err)
	require.Zero(t, resp.ErrorCode)
	require.Len(t, resp.Topics, 1)
	offsets := map[int32]int64{}
	for _, p := range resp.Topics[0].Partitions {
		require.Zero(t, p.ErrorCode)
		if p.Offset >= 0 {
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets
}

// files lists a topic's segment files with the given suffix, in order.
func (s *server) files(t *testing.T, topic, suffix string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(s.dir, topic+"-[0-9]", "*"+suffix))
	require.NoError(t, err)
	require.NotEmpty(t, files, "%s files of %s", suffix, topic)
	return files
}

func (s *server) setTopicSetting(t *testing.T, topic, name, value string) {
	t.Helper()
	results, err := s.admin(t).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	require.NoError(t, err)
	require.Len(t, results, 1)
	require.NoError(t, results[0].Err)
}
