package interop

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	electionTool = "LeaderElectionCommand"
	reassignTool = "reassign.ReassignPartitionsCommand"
)

func jsonFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// awaitThrottles waits until every broker has heard that it is throttled, or that it is not.
func (c *cluster) awaitThrottles(want bool) {
	c.Helper()
	admin := c.admin()
	await(c.T, "the brokers to hear of their throttles", func() bool {
		described, err := admin.DescribeBrokerConfigs(c.Context(), brokerIDs...)
		require.NoError(c, err)
		return !slices.ContainsFunc(described, func(broker kadm.ResourceConfig) bool {
			return want != slices.ContainsFunc(broker.Configs, func(s kadm.Config) bool {
				return strings.Contains(s.Key, "throttled") && s.Source == kmsg.ConfigSourceDynamicBrokerConfig
			})
		})
	})
}

func TestKafkasReassignmentAndElectionTools(t *testing.T) {
	t.Parallel()
	c := newCluster(t, onRaft, "--override", "auto.leader.rebalance.enable=false") // that is left to the tool
	c.start(brokerIDs...)
	c.settle()
	s := c.brokers[2]
	s.tool(t, topicsTool, "--create --topic orders --replica-assignment 3:1")
	c.settle("orders")
	c.rillog(strings.Repeat(strings.Repeat("x", 100_000)+"\n", 30), "produce", "--bootstrap-server", c.seeds(), "--topic", "orders", "--sync")

	_, proposal, _ := strings.Cut(s.tool(t, reassignTool, "--generate --broker-list 1,2 --topics-to-move-json-file",
		jsonFile(t, `{"version":1,"topics":[{"topic":"orders"}]}`)), "Proposed partition reassignment configuration")
	plan := "--reassignment-json-file=" + jsonFile(t, proposal)
	assert.Contains(t, s.tool(t, reassignTool, "--execute --throttle 1", plan), "Successfully started partition reassignment for orders-0")
	assert.Regexp(t, `orders-0: replicas: 3,1,2\. adding: 2\. removing: 3`, s.tool(t, reassignTool, "--list"))
	c.awaitThrottles(true)
	assert.Contains(t, s.tool(t, configsTool, "--describe --broker 1"), "leader.replication.throttled.rate=1 ")
	assert.Contains(t, s.tool(t, reassignTool, "--cancel", plan), "Successfully cancelled partition reassignment for: orders-0")

	// Our command reads their plan.
	c.rillog("", "reassign", "--bootstrap-server", c.seeds(), "--execute", "--throttle", "1000000000", plan)
	await(t, "the move", func() bool { return c.rillog("", "reassign", "--bootstrap-server", c.seeds(), "--list") == "" })
	c.settle("orders") // the tool asks any broker for the replicas
	assert.Regexp(t, `(?s)orders-0 is completed.*Clearing broker-level throttles`, s.tool(t, reassignTool, "--verify", plan))
	c.awaitThrottles(false)
	assert.NotContains(t, c.rillog("", "configs", "--bootstrap-server", c.seeds(), "--describe", "--entity-type", "brokers"), "throttled")

	p := c.settle("orders").Topics["orders"].Partitions[0]
	c.stop(p.Leader)
	s = c.brokers[3]
	c.settle("orders")
	assert.Regexp(t, `Partition: 0 Leader: \d Replicas: \d,\d Isr: \d Elr: \d `, s.tool(t, topicsTool, "--describe --under-min-isr-partitions"))
	s.tool(t, configsTool, "--alter --entity-type brokers --entity-default --add-config unclean.leader.election.enable=false")
	c.start(p.Leader)
	c.settle("orders")
	assert.Regexp(t, `Successfully completed leader election \(PREFERRED\) for partitions orders-0`, s.tool(t, electionTool, "--election-type preferred --all-topic-partitions"))
	assert.Contains(t, s.tool(t, electionTool, "--election-type unclean --topic orders --partition 0"), "Valid replica already elected")
}
