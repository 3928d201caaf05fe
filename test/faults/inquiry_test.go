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

// subject is the cluster under test, simulated or real.
type subject interface {
	// inside finds a site for a client that is to die with its process.
	inside(*rand.Rand) site
	// watch checks the replicas until the context ends.
	watch(context.Context)
	// rage makes the faults, and has mended them all when it returns.
	rage()
	glimpses(place) []glimpse
	// crashAll kills every broker and starts it again.
	crashAll()
	// inspectDisks stops the brokers and checks their files.
	inspectDisks()
}

// inquiry is what every run has, whatever its subject: the clients, the wait for progress and the checks.
type inquiry struct {
	t    *testing.T
	plan plan
	log  *timeline
	*monitor

	// conduct sets the rest.
	subject subject
	admin   *admin.Client
	work    *workload
}

// conduct takes a running cluster through a whole run. The connection outlasts its brokers.
func (t *inquiry) conduct(s subject, conn rillog.Conn) {
	life, stopClients := context.WithCancel(t.t.Context())
	storm, endStorm := context.WithCancel(life)
	defer endStorm()
	t.subject, t.admin = s, admin.New(conn)
	t.work = &workload{plan: t.plan, h: newHistory(), log: t.log, outside: site{conn, func() bool { return true }}, inside: s.inside, storm: storm, life: life}
	for _, topic := range t.plan.topics {
		require.NoError(t.t, t.admin.CreateTopic(life, topic))
		retentionBytes := must(strconv.Atoi(cmp.Or(topic.Settings["retention.bytes"], "0")))
		t.work.h.promises[topic.Name] = &promise{compacted: topic.Name == keyedTopic, retentionBytes: retentionBytes}
	}
	// Clients must have gone before the test ends, also after a failure.
	defer func() {
		stopClients()
		t.await("the clients to close", func() error { return t.finished(true) })
	}()

	t.work.start()
	go s.watch(life)
	go t.compactInternalTopics(storm)
	s.rage()
	t.log.printf("-- The faults are over")
	endStorm()
	t.recover()
	stopClients()
	t.await("the clients to close", func() error { return t.finished(true) })
	t.audit()
}

// compactInternalTopics gives them small segments once they exist, so that coordinators load compacted logs.
func (t *inquiry) compactInternalTopics(ctx context.Context) {
	settings := map[string]string{"segment.bytes": t.plan.segmentBytes, "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "2000"}
	for _, topic := range t.plan.internal() {
		for strings.HasPrefix(topic.Name, "__") && sleep(ctx, 500*time.Millisecond) && t.admin.ReconfigureTopic(ctx, topic.Name, settings) != nil {
			continue
		}
	}
}
