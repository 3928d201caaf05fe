package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// outliveController kills the controller, and has its successor create a topic.
func (c *cluster) outliveController(target ...string) (successor int32) {
	c.Helper()
	first := c.settle().Controller
	c.rillog("", append([]string{"topics", "--create", "--topic", "before", "--partitions", "3", "--replication-factor", "3"}, target...)...)
	c.kill(first)
	successor = c.settle("before").Controller
	require.NotEqual(c, first, successor)
	c.rillog("", append([]string{"topics", "--create", "--topic", "after", "--replication-factor", "2"}, target...)...)
	c.start(first)
	c.settle("before", "after")
	assert.Equal(c, "after\nbefore\n", c.rillog("", "topics", "--list", "--bootstrap-server", c.addrs[first]))
	return successor
}

func TestClusterOnRaftFormsInAnyOrderAndOutlivesItsController(t *testing.T) {
	t.Parallel()
	// No session times out in this test, so only the evidence of death can end one.
	c := newCluster(t, onRaft, "--override", "broker.session.timeout.ms=600000")
	for _, id := range []int32{3, 2} {
		c.launch(id).awaitLog(t, "joining the cluster")
	}
	c.start(1)
	c.outliveController("--bootstrap-server", c.seeds())
	c.stop(brokerIDs...)
}

func TestClusterOnZooKeeperOutlivesItsController(t *testing.T) {
	t.Parallel()
	c := startCluster(t, onZooKeeper)
	successor := c.outliveController("--zookeeper", c.ensemble())
	c.rillog("placed\n", "produce", "--topic", "before", "--zookeeper", c.ensemble())
	assert.Equal(t, "placed\n", c.rillog("", "consume", "--topic", "before", "--from-beginning", "--until-end", "--zookeeper", c.ensemble()))

	shown, err := c.zookeeper.Shell(t.Context(), "get /controller", "get /controller_epoch", "get /brokers/ids/2", "get /brokers/topics/before/partitions/0/state")
	require.NoError(t, err, shown)
	assert.Regexp(t, fmt.Sprintf(`(?m)\{"version":1,"brokerid":%d,"timestamp":"\d{13}"\}$`, successor), shown)
	assert.Contains(t, shown, `"endpoints":["PLAINTEXT://`+c.addrs[2]+`"]`)
	assert.Regexp(t, `"controller_epoch":\d+,"leader":\d,"leader_epoch":\d+,"isr":\[\d,\d,\d\]`, shown)

	c.stop(brokerIDs...)
	c.refuse("no broker", "topics", "--list", "--zookeeper", c.ensemble())
}

// refuse runs a command that must fail and name a cause.
func (c *cluster) refuse(cause string, args ...string) {
	c.Helper()
	p := c.command("", args...)
	require.Error(c, p.wait(c.T, patience))
	require.Contains(c, p.stderr.String(), cause)
}

func (c *cluster) voters() (ids []int32) {
	c.Helper()
	var nodes []struct {
		ID    int32
		Voter bool
	}
	require.NoError(c, json.Unmarshal([]byte(c.rillog("", "quorum", "--list", "--json", "--bootstrap-controller", c.raftAddrs[1])), &nodes))
	for _, n := range nodes {
		if n.Voter {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

func TestClusterGrowsFromOneBrokerAndMovesBetweenBackends(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "watch")
	migrate := func(from, to string, more ...string) []string {
		return append([]string{"migrate", "--data-dir", c.dirs[1], "--from", from, "--to", to}, more...)
	}
	// Each visit leaves a record behind, which the group must be given at the next, and nothing else.
	visits := 0
	visit := func() {
		t.Helper()
		target := []string{"--topic", "orders", "--bootstrap-server", c.seeds()}
		assert.Equal(t, fmt.Sprintln(visits), c.rillog("", append([]string{"consume", "--group", "billing", "--from-beginning", "--until-end"}, target...)...))
		visits++
		c.rillog(fmt.Sprintln(visits), append([]string{"produce"}, target...)...)
	}
	c.start(1)
	c.rillog("0\n", "produce", "--topic", "orders", "--bootstrap-server", c.seeds())
	visit()
	c.refuse("the cluster is running", migrate("watch", "raft")...)
	c.stop(1)

	c.rillog("", migrate("watch", "raft")...)
	c.backend = onRaft
	c.start(3, 2, 1)
	await(t, "three voters", func() bool { return slices.Equal(c.voters(), brokerIDs) })
	await(t, "three replicas of everything", func() bool {
		grown := true
		c.settle("orders", "__consumer_offsets").Topics.EachPartition(func(p kadm.PartitionDetail) { grown = grown && len(p.ISR) == 3 })
		return grown
	})
	c.kill(1)
	c.settle("orders", "__consumer_offsets")
	visit()

	ensemble := "zookeeper:" + c.ensemble()
	toZooKeeper := migrate("raft", ensemble, "--raft-listen", c.raftAddrs[1])
	c.refuse("the cluster is running", toZooKeeper...)
	c.stop(2, 3)
	for _, id := range []int32{2, 3} {
		c.launch(id, "--override", "process.roles=controller")
	}
	c.rillog("", toZooKeeper...)
	stale := c.launch(1)
	require.Error(t, stale.wait(t, patience))
	assert.Contains(t, stale.stderr.String(), "moved the metadata to zookeeper")
	c.stop(2, 3)

	c.backend = onZooKeeper
	c.start(brokerIDs...)
	c.settle("orders", "__consumer_offsets")
	visit()
	c.refuse("the cluster is running", migrate(ensemble, "watch")...)
	assert.Equal(t, []string{"0", "1", "2", "3"},
		strings.Fields(c.rillog("", "consume", "--topic", "orders", "--from-beginning", "--until-end", "--bootstrap-server", c.seeds())))
}

func TestClusterControllerPassesItsTestsOnZooKeeper(t *testing.T) {
	t.Parallel()
	// The root module's own tests have covered the other backends.
	server := "RILLOG_TEST_ZOOKEEPER=" + startZooKeeper(t).Address()
	for _, pkg := range []string{"./controller", "./controller/integration"} {
		assert.NotEmpty(t, goTest(t, repository, pkg, "-skip=/^(watch|raft)$", server), pkg)
	}
}
