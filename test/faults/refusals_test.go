package faults

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// refusals finds the followers that would not cut their logs. No schedule gives them cause, and
// the cluster may recover by itself, so that only the brokers' logs tell.
func (l *timeline) refusals() (v violations) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.lines {
		if strings.Contains(line, "refused to cut committed records") {
			v.add(refused, "%s", line)
		}
	}
	return v
}

func TestTheCheckerFindsARefusedCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &timeline{began: time.Now()}
		run := &harness{t: t, log: log, monitor: newMonitor(log)}
		c := brokertest.New(t, brokertest.Config{Brokers: 3, Log: log})
		replicas := c.Others(c.Controller())
		stale, follower := replicas[0], replicas[1]
		c.CreateTopic(admin.Topic{Name: plainTopic, Assignment: [][]int32{replicas}, Settings: map[string]string{"min.insync.replicas": "1"}})
		c.Stop(stale)
		restore := c.CopyDisk(stale)
		c.Restart(stale)
		c.Settle()
		p := must(producer.New(c.Conn(), producer.Config{}))
		_, err := p.Send(t.Context(), rillog.Record{Topic: plainTopic})
		require.NoError(t, err)
		require.NoError(t, p.Close(t.Context()))
		c.Await("both to hear the watermark", func() bool {
			return !slices.ContainsFunc(sampleReplicas(c, plain0), func(g replicaSample) bool { return g.HighWatermark == 0 })
		})
		c.Stop(follower)
		c.Stop(stale)
		require.Empty(t, run.takeViolations())

		restore()
		c.Restart(stale, follower)
		c.Await("the checker to find a refusal", func() bool { return slices.Contains(rules(run.takeViolations()), refused) })
	})
}
