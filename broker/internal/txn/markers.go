package txn

import (
	"context"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

const (
	// completionDelay holds back the record that completes a transaction. The
	// next transaction's first record makes it needless, which saves a sync.
	completionDelay = 250 * time.Millisecond
	// maxSending bounds one machine's attempts to write markers.
	maxSending = 128
)

// retryBackoff is the pause before markers or a background write that failed are tried again.
var retryBackoff = backoff.Exponential{First: 10 * time.Millisecond, Max: time.Second}

// delivery is one attempt to write a transaction's markers.
type delivery struct {
	transactionalID string
	partition.MarkerRequest
	partitions []rillog.TopicPartition
}

func (m *machine) deliveryOf(id string, e *entry, partitions []rillog.TopicPartition) delivery {
	marker := partition.Marker{ProducerID: e.ID, ProducerEpoch: e.Epoch, CoordinatorEpoch: m.epoch, Commit: e.committed()}
	return delivery{transactionalID: id, MarkerRequest: partition.MarkerRequest{Marker: marker, Bumped: e.bumped}, partitions: partitions}
}

// decide stores a commit or an abort, and only then sends the markers that could not share its commit.
func (m *machine) decide(t *transaction, e entry, done func(error)) {
	d := m.deliveryOf(t.id, &e, e.partitions)
	unmarked := e.partitions
	then := func(ctx context.Context, after log.Barrier) func() {
		await := m.appendMarkers(ctx, d, after)
		return func() { unmarked = await() }
	}
	m.storeThen(t, &e, then, func(err error) {
		if err == nil {
			m.startMarking(t, unmarked)
		}
		done(err)
	})
}

func (m *machine) startMarking(t *transaction, unmarked []rillog.TopicPartition) {
	t.unmarked, t.failures, t.due = unmarked, 0, time.Time{}
	if len(t.unmarked) == 0 {
		t.due = m.now.Mono.Add(completionDelay)
		return
	}
	m.mark(t)
}

func (m *machine) mark(t *transaction) {
	if m.sending == maxSending {
		m.backlog = append(m.backlog, t)
		return
	}
	m.sending++
	m.send(m.deliveryOf(t.id, t.stored, t.unmarked))
}

// delivered ends an attempt. Left lists, in order, the partitions that still lack the marker, and cause says why.
func (m *machine) delivered(id string, left []rillog.TopicPartition, cause error) {
	t := m.ids[id]
	if t.unmarked = left; len(left) == 0 {
		t.failures, t.due = 0, m.now.Mono.Add(completionDelay)
	} else if m.backOff(t); t.failures%30 == 10 {
		m.logger.Warn("cannot write a transaction's markers yet", "transactional_id", id, "partitions", left, "error", cause)
	}
	if m.sending--; len(m.backlog) > 0 {
		next := m.backlog[0]
		m.backlog = slices.Delete(m.backlog, 0, 1)
		m.mark(next)
	}
	m.reschedule(t)
}

func (m *machine) backOff(t *transaction) {
	t.due = m.now.Mono.Add(retryBackoff.Delay(t.failures))
	t.failures++
}

// onDeadline runs when t.due has come.
func (m *machine) onDeadline(t *transaction) {
	retry := func(err error) {
		if err != nil {
			m.backOff(t)
		}
	}
	switch e := t.current(); {
	case len(t.unmarked) > 0:
		m.mark(t)
	case t.stored.prepared():
		m.store(t, &e, retry)
	case e.state == Ongoing:
		m.decide(t, fence(e, e.Producer), func(err error) {
			if retry(err); err == nil {
				m.logger.Info("aborted a transaction that timed out", "transactional_id", t.id, "timeout", e.timeout)
			}
		})
	}
}
