package faults

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

// clusterUnderTest is what the harness needs of a simulated or a real cluster.
type clusterUnderTest interface {
	// inside finds a host for a client that is to die with its process.
	inside(*rand.Rand) clientHost
	// watch checks the replicas until the context ends.
	watch(context.Context)
	// injectFaults makes the faults, and has healed them all when it returns.
	injectFaults()
	sampleReplicas(topicPartition) []replicaSample
	// crashAll kills every broker and starts it again.
	crashAll()
	// inspectDisks stops the brokers and checks their files.
	inspectDisks()
}

// harness is what every run has, simulated or real: the clients, the wait for progress and the checks.
type harness struct {
	t    *testing.T
	plan plan
	log  *timeline
	*monitor

	// runAndCheck sets the rest.
	clusterUnderTest clusterUnderTest
	admin            *admin.Client
	work             *workload
}

// runAndCheck takes a running cluster through a whole run. The connection outlasts its brokers.
func (t *harness) runAndCheck(s clusterUnderTest, conn rillog.Conn) {
	readPhase, stopClients := context.WithCancel(t.t.Context())
	faultPhase, endFaults := context.WithCancel(readPhase)
	defer endFaults()
	t.clusterUnderTest, t.admin = s, admin.New(conn)
	t.work = &workload{plan: t.plan, h: newHistory(), log: t.log, outside: clientHost{conn, func() bool { return true }}, inside: s.inside, faultPhase: faultPhase, readPhase: readPhase}
	for _, topic := range t.plan.topics {
		require.NoError(t.t, t.admin.CreateTopic(readPhase, topic))
		retentionBytes := must(strconv.Atoi(cmp.Or(topic.Settings["retention.bytes"], "0")))
		t.work.h.retentionRules[topic.Name] = &retentionRule{compacted: topic.Name == keyedTopic, retentionBytes: retentionBytes}
	}
	if t.work.h.queuePlan = t.plan.queue; t.plan.has(jobs) {
		require.NoError(t.t, t.admin.CreateTopic(readPhase, admin.Topic{Name: emittedTopic, Partitions: 1, ReplicationFactor: 3}))
	}
	t.readTable()
	// Clients must have gone before the test ends, also after a failure.
	defer func() {
		stopClients()
		t.await("the clients to close", func() error { return t.finished(true) })
	}()

	t.work.start()
	go s.watch(readPhase)
	go t.compactInternalTopics(faultPhase)
	s.injectFaults()
	t.log.printf("-- The faults are over")
	endFaults()
	t.recover()
	stopClients()
	t.await("the clients to close", func() error { return t.finished(true) })
	t.checkFinalState()
}

// compactInternalTopics gives them small segments once they exist, so that coordinators and the stream load compacted logs.
func (t *harness) compactInternalTopics(ctx context.Context) {
	for _, topic := range t.plan.internal() {
		settings := map[string]string{"segment.bytes": t.plan.segmentBytes, "min.cleanable.dirty.ratio": "0.01"}
		if strings.HasPrefix(topic.Name, "__") {
			settings["delete.retention.ms"] = "2000" // too short for a changelog, whose deletions must outlast a restore
		} else if topic.Name != changelogTopic {
			continue
		}
		for sleep(ctx, 500*time.Millisecond) && t.admin.ReconfigureTopic(ctx, topic.Name, settings) != nil {
			continue
		}
	}
}
