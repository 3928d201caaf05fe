package replica

import (
	"time"

	"github.com/rillog/rillog/partition"
)

const (
	// maxTruncations bounds the logs that one fetcher cuts at a time.
	maxTruncations = 4
	// maxTruncationPoll is the longest between two looks at a cut.
	maxTruncationPoll = 100 * time.Millisecond
)

// truncation runs beside the fetch loop, since it may read a segment to find its place,
// and after an unclean election the whole log to learn its producers again.
type truncation struct {
	done  chan error
	polls int
}

// beginTruncation keeps the partition out of the reports until awaitsCut has seen the cut end.
// A refusal waits behind no other cut, since the leader may commit until it hears of it.
func (cs *fetchPartitions) beginTruncation(c *fetchPartition, s partition.FollowerReply) {
	if refusal := c.replica.CheckTruncate(s); refusal != nil {
		cs.refuse(c, refusal)
		return
	}
	done, judged := make(chan error, 1), c.reported
	c.truncation, judged.LeaderEpoch = &truncation{done: done}, c.epoch
	cs.report(c)
	cs.m.work.Go(func() {
		cs.truncating <- struct{}{}
		defer func() { <-cs.truncating }()
		// Only Close interrupts this, so that no change to a log is left half known.
		err := c.replica.Truncate(cs.m.ctx, judged, s)
		if err == nil {
			cs.m.cfg.Logger.Info("cut records that the leader lacks", "partition", c.ref.String(), "end", c.replica.LogEnd().End)
		}
		done <- err
	})
}

// awaitsTruncation reports whether the partition's cut goes on or has failed. It then backs off.
func (cs *fetchPartitions) awaitsTruncation(c *fetchPartition) bool {
	if c.truncation == nil {
		return false
	}
	select {
	case err := <-c.truncation.done:
		if c.truncation = nil; err != nil {
			cs.backOff(c, err, true)
		}
		return err != nil
	default:
		c.due, cs.retryAt[c] = false, time.Now().Add(min(retryBackoff.Delay(c.truncation.polls), maxTruncationPoll))
		c.truncation.polls++
		return true
	}
}

// refuse has the leader told. If that is lost, the leader asks for the cut again.
func (cs *fetchPartitions) refuse(c *fetchPartition, refusal *partition.TruncateRefusal) {
	if !c.refused {
		c.refused = true
		cs.m.cfg.Logger.Error("refused to cut committed records; the leader's directory may be an old copy",
			"partition", c.ref.String(), "leader", c.replica.Role().Leader, "error", refusal)
	}
	cs.leave(c, fetchReport{Kind: reportRefuseTruncate, Refusal: *refusal})
	cs.backOff(c, refusal, false)
}
