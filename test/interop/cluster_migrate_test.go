package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClusterMovesOutOfZooKeeper(t *testing.T) {
	t.Parallel()
	for name, offsets := range map[string]string{"offsets in their topic": "kafka", "offsets in the coordinator": "coordinator"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, onZooKeeper, "--override", "offsets.storage="+offsets, "--override", "offsets.topic.num.partitions=2")
			client := func(input, line string) string {
				t.Helper()
				return c.rillog(input, append(strings.Fields(line), "--bootstrap-server", c.seeds())...)
			}
			const bill = "consume --topic orders --group billing --from-beginning --until-end"
			c.start(brokerIDs...)
			c.createTopic("orders", 1)
			client("", "topics --create --topic kept --partitions 2 --replication-factor 3 --config retention.ms=123456789")
			client("billed\n", "produce --topic orders")
			require.Equal(t, "billed\n", client("", bill))
			client("due\n", "produce --topic orders")
			before := c.settle("orders", "kept")

			migrate := []string{"migrate", "--data-dir", c.dirs[2], "--from", "zookeeper:" + c.ensemble(), "--to", "raft"}
			c.refuse("the cluster is running", migrate...)
			c.stop(brokerIDs...)
			c.rillog("", migrate...)
			stale := c.launch(1)
			require.Error(t, stale.wait(t, patience))
			assert.Contains(t, stale.stderr.String(), "moved the metadata to raft")
			c.zookeeper.Kill()

			c.backend = onRaft
			c.start(brokerIDs...)
			await(t, "three voters", func() bool { return slices.Equal(c.voters(), brokerIDs) })
			after := c.settle("orders", "kept")
			assert.Equal(t, before.Cluster, after.Cluster)
			for name, topic := range before.Topics {
				assert.Equal(t, topic.ID, after.Topics[name].ID)
				for id, p := range topic.Partitions {
					assert.Equal(t, p.Replicas, after.Topics[name].Partitions[id].Replicas, "%s-%d", name, id)
				}
			}

			// The others must hold the metadata too, and not only the node that it was copied to.
			c.kill(2)
			c.settle("orders", "kept")
			assert.Contains(t, client("", "configs --describe --topic kept"), "123456789")
			client("new\n", "produce --topic orders")
			assert.Equal(t, "due\nnew\n", client("", bill))
			assert.Equal(t, "billed\ndue\nnew\n", client("", "consume --topic orders --from-beginning --until-end"))
		})
	}
}

func TestClusterIsNotFoundedOnAnEmptyZooKeeperByABrokerWithData(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "watch")
	c.start(1)
	c.rillog("kept\n", "produce", "--topic", "orders", "--bootstrap-server", c.seeds())
	c.stop(1)

	c.backend = onZooKeeper
	// Without coordinator/ in sight it is the broker that must refuse, and not the command.
	tree := filepath.Join(t.TempDir(), "tree")
	require.NoError(t, os.Rename(filepath.Join(c.dirs[1], "coordinator"), tree))
	for i, cause := range []string{"the coordinator holds no cluster", "broker 1 has data"} {
		refused := c.launch(int32(i + 1))
		require.Error(t, refused.wait(t, patience))
		require.Contains(t, refused.stderr.String(), cause)
	}

	c.rillog("", "migrate", "--data-dir", c.dirs[1], "--from", "watch:"+tree, "--to", "zookeeper:"+c.ensemble())
	c.start(brokerIDs...)
	c.settle("orders")
	assert.Equal(t, "kept\n", c.rillog("", "consume", "--topic", "orders", "--from-beginning", "--until-end", "--bootstrap-server", c.seeds()))
}
