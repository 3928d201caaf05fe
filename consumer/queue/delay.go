package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/chans"
)

// Each partition of the delayed topic is a tier that holds every job for the
// same time, so its jobs leave in the order they came. A job waits in the
// longest tier that does not overshoot, and is copied on until it is due.
const tierCount = 7

// tierMillis is part of the stored format.
func tierMillis(tier int32) int64 {
	return [tierCount]time.Duration{
		100 * time.Millisecond, time.Second, 8 * time.Second, time.Minute, 10 * time.Minute, 2 * time.Hour, 24 * time.Hour,
	}[tier].Milliseconds()
}

const (
	// slackMillis is how much longer a tier holds a job that is then due, to save it a copy.
	slackMillis = 50
	// clockCheck is how soon a wait notices that the wall clock has jumped.
	clockCheck = 10 * time.Second
)

func tierFor(millis int64) int32 {
	tier := int32(tierCount - 1)
	for tier > 0 && tierMillis(tier) > millis {
		tier--
	}
	return tier
}

// leavesAt is when a job leaves a tier, by the clock of whoever wrote it there.
func leavesAt(e *envelope, tier int32) int64 {
	if e.due-e.written <= tierMillis(tier)+slackMillis {
		return e.due
	}
	return e.written + tierMillis(tier)
}

// mover empties one tier.
type mover struct {
	feed
	tier int32
	// The records below seenEnd were in the tier at seenAt. They leave a tier's
	// time after that at the latest, so a writer whose clock is ahead cannot
	// hold up those behind it for as long as its error.
	seenEnd int64
	seenAt  time.Time
}

func (t *tenure) moveDelayed(tier int32) error {
	led, loaded, err := t.take(t.tierLane(tier))
	if err != nil {
		return t.unlessLeaving(err)
	}
	m := &mover{feed: feed{ledger: led, at: loaded.next}, tier: tier}
	defer m.close()
	for {
		records, err := m.poll(t.reading)
		if err != nil {
			return t.unlessLeaving(err)
		}
		for len(records) > 0 {
			if err := m.waitFor(t.reading, &records[0]); err != nil {
				return t.unlessLeaving(err)
			}
			// A batch that is begun is finished, so that a clean stop copies nothing twice.
			if records, err = m.move(records); err != nil {
				return err
			}
		}
	}
}

func (m *mover) remaining(e *envelope, offset, now int64) time.Duration {
	longest := tierMillis(m.tier) + slackMillis
	left := time.Duration(min(max(leavesAt(e, m.tier)-now, 0), longest)) * time.Millisecond
	if offset < m.seenEnd {
		left = min(left, time.Duration(longest)*time.Millisecond-time.Since(m.seenAt))
	}
	return left
}

func (m *mover) waitFor(ctx context.Context, rec *consumer.Record) error {
	for e := unwrap(rec); ctx.Err() == nil; {
		left := m.remaining(&e, rec.Offset, m.owner.wall())
		switch {
		case left <= 0:
			return nil
		case rec.Offset < m.seenEnd:
			chans.Sleep(ctx, min(left, clockCheck)) // the loop ends with ctx
		default:
			if err := persist(ctx, m.owner.logger, "read delayed jobs", func() (err error) {
				m.seenEnd, err = m.offset(ctx, m.records, atEnd)
				return err
			}); err != nil {
				return err
			}
			m.seenEnd, m.seenAt = max(m.seenEnd, m.at), time.Now()
		}
	}
	return ctx.Err()
}

// move copies on the first record and those that may leave with it, then
// records that they have left. It returns the rest.
func (m *mover) move(records []consumer.Record) ([]consumer.Record, error) {
	t, now := m.owner, m.owner.wall()
	var copies []rillog.Record
	for i := range records {
		e := unwrap(&records[i])
		if i > 0 && m.remaining(&e, records[i].Offset, now) > 0 {
			break
		}
		copies = append(copies, e.onward(m.names, now))
	}
	moved := len(copies)
	err := persist(t.writing, t.logger, "move delayed jobs", func() (failed error) {
		var again []rillog.Record
		for i, err := range sendAll(t.writing, t.producer, copies) {
			if err != nil {
				again, failed = append(again, copies[i]), cmp.Or(failed, err)
			}
		}
		copies = again
		return failed
	})
	if err != nil {
		return nil, err
	}
	return records[moved:], m.write(snapshot{next: records[moved-1].Offset + 1})
}
