package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
)

const (
	unexplained rule = "stall without a logged cause"
	// stallLimit is how long a partition may take no write while no broker says why.
	stallLimit = time.Minute
	// attemptGap is how long after a write has failed its partition still counts as wanted.
	attemptGap = 15 * time.Second
)

// stallWatch follows the writes outside transactions, which may fail for reasons of their own.
type stallWatch struct {
	// open holds those without an answer, of the first seen of the history.
	open []*write
	seen int
	// stalls holds the partitions that have taken no write since one was tried.
	stalls map[topicPartition]*stall
}

type stall struct{ since, lastTried time.Time }

// observe is called about once a second. explained says that some broker has logged a cause which lasts.
// churnGone says that some broker lacks the churned topic, since a deletion of unknown outcome may have left it.
func (s *stallWatch) observe(h *history, now time.Time, explained, churnGone bool) (v violations) {
	tried, took := map[topicPartition]bool{}, map[topicPartition]bool{}
	var churnDeleted bool
	h.record(func(tick) {
		churnDeleted = h.churnDeleted && churnGone
		s.open, s.seen = append(s.open, h.writes[s.seen:]...), len(h.writes)
		s.open = slices.DeleteFunc(s.open, func(w *write) bool {
			if w.txn == nil {
				tried[w.topicPartition], took[w.topicPartition] = true, took[w.topicPartition] || w.outcome == done
			}
			return w.ended != 0 || w.txn != nil
		})
	})
	for at := range tried {
		if s.stalls[at] == nil {
			s.stalls[at] = &stall{since: now}
		}
		s.stalls[at].lastTried = now
	}
	for at, st := range s.stalls {
		if explained || took[at] || churnDeleted && at.topic == churnTopic || now.Sub(st.lastTried) > attemptGap {
			delete(s.stalls, at)
		} else if now.Sub(st.since) >= stallLimit {
			v.add(unexplained, "%v has taken no write for %v", at, now.Sub(st.since))
			delete(s.stalls, at)
		}
	}
	return v
}

// hasLoggedCause reports whether a running broker has a problem, and has logged it.
func (t *simRun) hasLoggedCause() bool {
	for _, id := range t.cluster.IDs() {
		if b := t.cluster.Broker(id); b != nil {
			for _, p := range b.Problems() {
				if t.log.hasLineWith(fmt.Sprintf("[%d] level=ERROR", id), "problem="+p.Kind, "remedy=") {
					return true
				}
			}
		}
	}
	return false
}

func (t *simRun) someBrokerLacks(topic string) bool {
	return slices.ContainsFunc(t.cluster.IDs(), func(id int32) bool {
		b := t.cluster.Broker(id)
		return b != nil && b.ClusterImage().Topic(topic) == nil
	})
}

func (l *timeline) hasLineWith(parts ...string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range slices.Backward(l.lines) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return true
		}
	}
	return false
}

func (t *simRun) watchStalls(ctx context.Context, h *history) {
	for s := (stallWatch{stalls: map[topicPartition]*stall{}}); sleep(ctx, time.Second); {
		for _, v := range s.observe(h, time.Now(), t.hasLoggedCause(), t.someBrokerLacks(churnTopic)) {
			t.log.printf("!! %v", v)
			t.mu.Lock()
			t.violations = append(t.violations, v)
			t.mu.Unlock()
		}
	}
}

func TestTheCheckerFindsAStallThatNoBrokerExplains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, h := &timeline{began: time.Now()}, newHistory()
		c := brokertest.New(t, brokertest.Config{Log: log})
		c.CreateTopic(admin.Topic{Name: plainTopic})
		run := &simRun{harness: &harness{t: t, log: log, monitor: newMonitor(log)}, cluster: c}
		h.writes = []*write{{topicPartition: plain0}} // it is never answered
		go run.watchStalls(t.Context(), h)

		down := c.Others(c.Leader(plainTopic, 0))
		c.Kill(down...)
		time.Sleep(stallLimit + 10*time.Second)
		require.Empty(t, run.takeViolations(), "too few replicas is a logged cause")

		c.Restart(down...)
		time.Sleep(stallLimit + 10*time.Second)
		require.Equal(t, []rule{unexplained}, rules(run.takeViolations()))
	})
}

func TestOnlyADeletionThatTookEffectExcusesAStall(t *testing.T) {
	for _, tc := range []struct{ deleted, gone, excused bool }{{true, true, true}, {true, false, false}, {false, true, false}} {
		h, s, began := newHistory(), stallWatch{stalls: map[topicPartition]*stall{}}, time.Now()
		h.writes, h.churnDeleted = []*write{{topicPartition: topicPartition{churnTopic, 0}}}, tc.deleted
		s.observe(h, began, false, tc.gone)
		require.Equal(t, tc.excused, len(s.observe(h, began.Add(stallLimit), false, tc.gone)) == 0, "%+v", tc)
	}
}
