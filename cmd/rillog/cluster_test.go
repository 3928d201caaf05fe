package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/test/zkserver"
)

// servers is three brokers on Raft, each in a process of its own.
type servers struct {
	t *testing.T
	// dir holds their data directories, and addrs their addresses for clients and then those for Raft.
	dir   string
	addrs []string
	// kills holds the function that ends each running broker.
	kills map[int]func()
}

func newServers(t *testing.T) *servers {
	addrs, err := zkserver.FreeAddresses(6)
	require.NoError(t, err)
	s := &servers{t: t, dir: t.TempDir(), addrs: addrs, kills: map[int]func(){}}
	t.Cleanup(func() { s.kill(1, 2, 3) })
	return s
}

func (s *servers) dataDir(id int) string { return filepath.Join(s.dir, fmt.Sprint(id)) }
func (s *servers) onDirectory(id int) shell {
	return shell{s.t, []string{"--data-dir", s.dataDir(id)}}
}
func (s *servers) shell(id int) shell {
	return shell{s.t, []string{"--bootstrap-server", s.addrs[id-1]}}
}

// start returns once the brokers serve.
func (s *servers) start(ids ...int) {
	var logs []*text
	for _, id := range ids {
		line := fmt.Sprintf("serve --migrate --id %d --listen %s --raft-peers 1=%s,2=%s,3=%s --override controller.quorum.election.timeout.ms=300 "+
			"--override broker.session.timeout.ms=6000 --override offsets.topic.num.partitions=2 --override transaction.state.log.num.partitions=2",
			id, s.addrs[id-1], s.addrs[3], s.addrs[4], s.addrs[5])
		server, log := child(s.t, "rillog", append(strings.Fields(line), s.onDirectory(id).target...)...), new(text)
		server.Stderr, logs = log, append(logs, log)
		require.NoError(s.t, server.Start())
		s.kills[id] = func() {
			_, _ = server.Process.Kill(), server.Wait() // both report the kill
			if s.t.Failed() {
				s.t.Logf("broker %d:\n%s", id, log)
			}
		}
	}
	for _, log := range logs {
		log.await(s.t, "listening on")
	}
}

func (s *servers) kill(ids ...int) {
	for _, id := range ids {
		if kill := s.kills[id]; kill != nil {
			kill()
		}
		delete(s.kills, id)
	}
}

// awaitThreeInSync waits for that in every partition of the topics.
func (s *servers) awaitThreeInSync(topics ...string) {
	type description []struct{ Partitions []struct{ ISR []int32 } }
	for _, topic := range topics {
		require.EventuallyWithT(s.t, func(c *assert.CollectT) {
			for _, p := range decode[description](s.t, s.shell(1).run("topics --describe --json --topic "+topic))[0].Partitions {
				assert.Len(c, p.ISR, 3)
			}
		}, commandTimeout, 20*time.Millisecond)
	}
}

func TestABrokerGrowsToThreeByAFlagAndComesBackFromOneSurvivor(t *testing.T) {
	t.Parallel()
	s := newServers(t)
	s.onDirectory(1).feed("alone\n", "produce --topic t")
	s.start(3, 2, 1)
	s.awaitThreeInSync("t")
	s.shell(2).feed("three\n", "produce --topic t")
	s.shell(2).run("topics --create --topic doomed --replica-assignment 1")
	s.kill(1)
	s.start(1) // with the flag still there
	s.awaitThreeInSync("t")

	survivor := s.onDirectory(3)
	survivor.fails("quorum --recover", "the node is running")
	s.kill(3)
	survivor.fails("quorum --recover --execute", "node 1 is running at "+s.addrs[3])
	s.kill(1, 2)
	require.NoError(t, os.RemoveAll(s.dataDir(1)))
	require.NoError(t, os.RemoveAll(s.dataDir(2)))

	plan := survivor.table("quorum --recover")
	assert.Contains(t, plan, "Nodes to be removed: 1,2")
	assert.Contains(t, plan, "doomed 0 1 all its records: no replica survives")
	assert.NotContains(t, survivor.run("quorum --recover --surviving-brokers 1"), "doomed")
	assert.Equal(t, plan, survivor.table("quorum --recover --execute"), "showing the plan has changed nothing")
	s.start(3)
	election := s.shell(3).start(nil, "elect --election-type unclean --all-topic-partitions")
	assert.Equal(t, exitFailure, election.wait(), "doomed has no replica here")
	assert.Regexp(t, `(?m)^t +0 +elected$`, election.stdout.String(), "an operator need not wait for the others")
	s.start(1, 2)
	s.awaitThreeInSync("t")
	s.shell(1).feed("recovered\n", "produce --topic t")
	assert.Equal(t, "alone\nthree\nrecovered\n", s.shell(2).all("t"))
}

func TestAClusterComesBackFromASurvivorThatMissedElections(t *testing.T) {
	t.Parallel()
	s := newServers(t)
	s.start(1, 2, 3)
	topics := []string{"copied", "missed", "barely", "unclean"}
	produce := func(value string, topics ...string) {
		for _, topic := range topics {
			s.shell(2).feed(value+"\n", "produce --topic "+topic)
		}
	}
	for _, topic := range topics {
		s.shell(2).run("topics --create --replica-assignment 1:2:3 --topic " + topic)
	}
	s.shell(2).run("configs --alter --topic unclean --add-config unclean.leader.election.enable=true")
	produce("first", topics...)
	s.awaitThreeInSync(topics...)

	// The survivor's metadata stays as of now. Its log of copied goes on into a later epoch.
	s.kill(3)
	node, old := filepath.Join(s.dataDir(3), raftDir), filepath.Join(t.TempDir(), raftDir)
	require.NoError(t, os.CopyFS(old, os.DirFS(node)))
	s.start(3)
	for _, leader := range []int{1, 2} {
		s.awaitThreeInSync(topics...)
		s.kill(leader)
		s.start(leader)
	}
	s.awaitThreeInSync(topics...)
	produce("second", "copied")
	s.kill(3)
	// A follower stores the high watermark with a later write, so it cannot know that its last record is committed.
	produce("second", "barely", "unclean")
	for _, value := range []string{"second", "third", "fourth"} {
		produce(value, "missed")
	}

	s.kill(1, 2)
	for _, dir := range []string{s.dataDir(1), filepath.Join(s.dataDir(2), raftDir), node} {
		require.NoError(t, os.RemoveAll(dir))
	}
	require.NoError(t, os.Rename(old, node))
	s.onDirectory(3).run("quorum --recover --execute")
	s.start(3)
	s.start(1)
	s.start(2)
	s.awaitThreeInSync(topics...)
	produce("recovered", topics...)
	assert.Equal(t, "first\nsecond\nrecovered\n", s.shell(1).all("copied"))
	assert.Equal(t, "first\nsecond\nthird\nfourth\nrecovered\n", s.shell(1).all("missed"), "the other survivor had them")
	assert.Equal(t, "first\nsecond\nrecovered\n", s.shell(1).all("barely"))
	assert.Equal(t, "first\nsecond\nrecovered\n", s.shell(1).all("unclean"))
}

func TestARecoveryNamesWhatMayBeLostAndOutrunsTheElectionsThatItMissed(t *testing.T) {
	keys := map[string][]byte{
		metadata.AssignmentKey("t"):    metadata.Encode(metadata.NewAssignment(metadata.NewTopicID(), [][]int32{{1, 3}, {1, 3}, {1, 3}, {1, 2}})),
		metadata.AssignmentKey("gone"): metadata.Encode(metadata.NewAssignment(metadata.NewTopicID(), [][]int32{{1}})),
		metadata.DeletionKey("gone"):   []byte("{}"),
	}
	at := func(index int32) rillog.TopicPartition { return rillog.TopicPartition{Topic: "t", Partition: index} }
	for index, elr := range [][]int32{{3}, nil} {
		keys[metadata.StateKey(at(int32(index)))] = metadata.Encode(metadata.PartitionState{
			Version: 1, Leader: 1, LeaderEpoch: 7, Replicas: []int32{1, 3}, ISR: []int32{1}, ELR: elr, MinISR: 2,
		})
	}
	states, err := partitionStates(keys)
	require.NoError(t, err)
	assert.Equal(t, lossReport{inSync: 2, atRisk: []partitionAtRisk{
		{at(1), []int32{1, 3}, "its latest records: no surviving replica was in sync"},
		{at(3), []int32{1, 2}, "all its records: no replica survives"},
	}}, assessLoss(states, []int32{3}))

	changes := recoverPartitions(states, metadata.Level1)
	require.Len(t, changes, 4)
	for _, change := range changes {
		state, err := metadata.Decode[metadata.PartitionState](change.Value)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, state.LeaderEpoch, int32(leaderEpochStep-1))
		assert.Nil(t, cmp.Or(state.LossyEpoch, state.RecoveredEpoch), "the first release does not know them")
	}

	moved := states[at(0)]
	moved.Retired = []int32{2}
	once := recoveredState(moved, metadata.Level2)
	twice := recoveredState(once, metadata.Level2)
	assert.Empty(t, once.Retired, "no surviving log is deleted")
	assert.Equal(t, []int32{1, 3}, twice.Former)
	assert.Equal(t, new(int32(7)), twice.RecoveredEpoch)
	states[at(0)] = once
	assert.EqualValues(t, 2, assessLoss(states, []int32{3}).inSync, "a repeated command reports the same")

	sh := onDirectory(t)
	sh.fails("quorum --recover", "holds no raft node")
	assert.NoDirExists(t, sh.target[1])
	shell{t, nil}.feedFails("", "quorum --recover", exitUsage, "--recover needs --data-dir")
	sh.feedFails("", "quorum --list", exitUsage, "--data-dir cannot be combined with --list")
}
