package interop

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rillog/rillog/test/zkserver"
)

// The coordinators that a cluster of processes can run on.
const (
	onRaft      = "raft"
	onZooKeeper = "zookeeper"
)

// thisRelease names the command that is built from the working tree.
const thisRelease = "rillog"

// brokerIDs are those of every cluster.
var brokerIDs = []int32{1, 2, 3}

// cluster is three `rillog serve` processes, which keep their addresses and
// directories across restarts.
type cluster struct {
	*testing.T
	// program, backend and flags apply to each broker as it starts.
	program string
	backend string
	flags   []string
	// addrs are for clients, and raftAddrs for the raft nodes.
	addrs, raftAddrs, dirs map[int32]string
	// brokers holds those that are running.
	brokers   map[int32]*server
	zookeeper *zkserver.Server
}

// eachBackend runs a test on a running cluster of each kind, in parallel.
func eachBackend(t *testing.T, test func(c *cluster)) {
	t.Parallel()
	for _, backend := range []string{onRaft, onZooKeeper} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(startCluster(t, backend))
		})
	}
}

func startCluster(t *testing.T, backend string) *cluster {
	t.Helper()
	c := newCluster(t, backend)
	c.start(brokerIDs...)
	return c
}

// startBrokers is startBroker for three brokers, each with its own settings. Those of Apache Kafka cannot be started again.
func startBrokers(t *testing.T, overrides func(id int32) []string) *cluster {
	t.Helper()
	c, started := newCluster(t, onRaft), "listening on"
	for _, id := range brokerIDs {
		if *brokerKind == "kafka" {
			c.brokers[id], started = launchKafka(t, fmt.Sprint(id), c.addrs[id], c.raftAddrs[id], append([]string{
				"controller.quorum.voters=" + c.raftPeers("@"), "offsets.topic.replication.factor=3",
				"replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector",
			}, overrides(id)...)), kafkaStarted
			continue
		}
		var flags []string
		for _, override := range overrides(id) {
			flags = append(flags, "--override", override)
		}
		c.launch(id, flags...)
	}
	for _, id := range brokerIDs {
		c.brokers[id].awaitLog(t, started)
	}
	c.settle()
	return c
}

// raftPeers lists each Raft node's id and address, with this between them.
func (c *cluster) raftPeers(separator string) string {
	var voters []string
	for _, id := range brokerIDs {
		voters = append(voters, fmt.Sprint(id, separator, c.raftAddrs[id]))
	}
	return strings.Join(voters, ",")
}

// newCluster starts no broker. It adds flags to the command line of each.
func newCluster(t *testing.T, backend string, flags ...string) *cluster {
	t.Helper()
	c := &cluster{
		T: t, program: thisRelease, backend: backend, flags: flags, brokers: map[int32]*server{},
		addrs: map[int32]string{}, raftAddrs: map[int32]string{}, dirs: map[int32]string{},
	}
	addrs := freeAddresses(t, 2*len(brokerIDs))
	for i, id := range brokerIDs {
		c.addrs[id], c.raftAddrs[id], c.dirs[id] = addrs[2*i], addrs[2*i+1], t.TempDir()
	}
	return c
}

func startZooKeeper(t *testing.T) *zkserver.Server {
	t.Helper()
	s := &zkserver.Server{Dir: t.TempDir()}
	require.NoError(t, s.Start())
	t.Cleanup(s.Kill)
	return s
}

// ensemble is the address of the cluster's own ZooKeeper, which it starts at the first call.
func (c *cluster) ensemble() string {
	if c.zookeeper == nil {
		c.zookeeper = startZooKeeper(c.T)
	}
	return c.zookeeper.Address()
}

// launch starts a process and does not wait for it.
func (c *cluster) launch(id int32, flags ...string) *server {
	c.Helper()
	buildRillog(c.T)
	args := []string{"serve", "--data-dir", c.dirs[id], "--listen", c.addrs[id], "--id", strconv.Itoa(int(id)), "--coordinator", c.backend}
	switch c.backend {
	case onRaft:
		args = append(args, "--raft-listen", c.raftAddrs[id], "--raft-peers", c.raftPeers("="))
	case onZooKeeper:
		// Only a timeout tells ZooKeeper of a death, and the default is 18 seconds.
		args = append(args, "--zookeeper", c.ensemble(), "--override", "zookeeper.session.timeout.ms=4000")
	}
	s := &server{addr: c.addrs[id], dir: c.dirs[id]}
	s.process = start(c.T, fmt.Sprint("broker ", id), exec.Command(filepath.Join(built, c.program), slices.Concat(args, c.flags, flags)...))
	c.brokers[id] = s
	return s
}

// start returns once each of the brokers serves.
func (c *cluster) start(ids ...int32) {
	c.Helper()
	for _, id := range ids {
		c.launch(id)
	}
	for _, id := range ids {
		c.brokers[id].awaitLog(c.T, "listening on")
	}
}

// kill sends SIGKILL to all the brokers before it waits for any.
func (c *cluster) kill(ids ...int32) {
	c.Helper()
	for _, id := range ids {
		require.NoError(c, c.brokers[id].cmd.Process.Kill(), "broker %d had ended by itself", id)
	}
	for _, id := range ids {
		require.Error(c, c.brokers[id].wait(c.T, patience))
		delete(c.brokers, id)
	}
}

// stop shuts the brokers down cleanly, one after another.
func (c *cluster) stop(ids ...int32) {
	c.Helper()
	for _, id := range ids {
		c.brokers[id].stop(c.T)
		delete(c.brokers, id)
	}
}

// seeds is the addresses of the running brokers, for --bootstrap-server.
func (c *cluster) seeds() string {
	var addrs []string
	for _, id := range slices.Sorted(maps.Keys(c.brokers)) {
		addrs = append(addrs, c.addrs[id])
	}
	return strings.Join(addrs, ",")
}

// franz returns a franz-go client that is closed with the test. It is quicker
// than by default to look for a new leader, and goes on for as long.
func (c *cluster) franz(options ...kgo.Opt) *kgo.Client {
	c.Helper()
	const retryTimeout = 30 * time.Second // franz-go's default; its default of 20 retries would last one second here
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.seeds(), ",")...), kgo.MetadataMinAge(pollEvery),
		kgo.RetryBackoffFn(func(int) time.Duration { return pollEvery }), kgo.RequestRetries(int(retryTimeout / pollEvery)),
	}, options...)...)
	require.NoError(c, err)
	c.Cleanup(client.Close)
	return client
}

func (c *cluster) admin() *kadm.Client { return kadm.NewClient(c.franz()) }

// command starts the command line.
func (c *cluster) command(input string, args ...string) *process {
	c.Helper()
	buildRillog(c.T)
	cmd := exec.Command(filepath.Join(built, "rillog"), args...)
	cmd.Stdin = strings.NewReader(input)
	return start(c.T, "rillog "+args[0], cmd)
}

// rillog runs a command that must succeed, and returns its standard output.
func (c *cluster) rillog(input string, args ...string) string {
	c.Helper()
	return c.command(input, args...).succeed(c.T)
}

// settle waits until each running broker says the same: just they are alive, one
// of them is the controller, and just they are in sync on every partition of
// the topics, whose leaders and replicas they agree on.
// It returns what they say.
func (c *cluster) settle(topics ...string) (agreed kadm.Metadata) {
	c.Helper()
	running := slices.Sorted(maps.Keys(c.brokers))
	var views []kadm.Metadata
	settled := false
	defer func() {
		if !settled {
			c.Logf("the brokers last said: %+v", views)
		}
	}()
	await(c.T, fmt.Sprint("brokers ", running, " to settle"), func() bool {
		views = nil
		for _, id := range running {
			view, err := c.viewOf(id, topics)
			views = append(views, view)
			if err != nil || !isSettled(view, running) || !agree(view, views[0]) {
				return false
			}
		}
		return true
	})
	settled = true
	return views[0]
}

// viewOf asks one broker: a new client knows no other.
func (c *cluster) viewOf(id int32, topics []string) (kadm.Metadata, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.addrs[id]), kgo.RequestRetries(0))
	require.NoError(c, err)
	defer client.Close()
	if len(topics) == 0 {
		return kadm.NewClient(client).BrokerMetadata(c.Context())
	}
	return kadm.NewClient(client).Metadata(c.Context(), topics...)
}

func isSettled(view kadm.Metadata, running []int32) bool {
	ok := slices.Equal(view.Brokers.NodeIDs(), running) && slices.Contains(running, view.Controller) && view.Topics.Error() == nil
	view.Topics.EachPartition(func(p kadm.PartitionDetail) {
		alive := slices.DeleteFunc(slices.Sorted(slices.Values(p.Replicas)), func(id int32) bool { return !slices.Contains(running, id) })
		ok = ok && slices.Contains(running, p.Leader) && slices.Equal(slices.Sorted(slices.Values(p.ISR)), alive)
	})
	return ok
}

// agree tells a view from one that was settled too, but before the last change.
func agree(a, b kadm.Metadata) bool {
	return a.Controller == b.Controller && maps.EqualFunc(a.Topics, b.Topics, func(a, b kadm.TopicDetail) bool {
		return maps.EqualFunc(a.Partitions, b.Partitions, func(a, b kadm.PartitionDetail) bool {
			return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && slices.Equal(a.Replicas, b.Replicas)
		})
	})
}

// createTopic puts a replica on each running broker, and waits until they have settled.
func (c *cluster) createTopic(topic string, partitions int32) {
	c.Helper()
	c.settle()
	_, err := c.admin().CreateTopic(c.Context(), partitions, int16(len(c.brokers)), nil, topic)
	require.NoError(c, err)
	c.settle(topic)
}
