package replica

import (
	"time"

	"github.com/rillog/rillog/partition"
)

const (
	// maxCuts bounds the logs that one fetcher cuts at a time.
	maxCuts = 4
	// maxCutPause is the longest between two looks at a cut.
	maxCutPause = 100 * time.Millisecond
)

// cut runs beside the fetch loop, since it may read a segment to find its place,
// and after an unclean election the whole log to learn its producers again.
type cut struct {
	done  chan error
	looks int
}

// beginCut keeps the partition out of the reports until awaitsCut has seen the cut end.
// A refusal waits behind no other cut, since the leader may commit until it hears of it.
func (cs *copies) beginCut(c *copying, s partition.Supply) {
	if refusal := c.replica.CheckCut(s); refusal != nil {
		cs.refuse(c, refusal)
		return
	}
	done, judged := make(chan error, 1), c.reported
	c.cut, judged.LeaderEpoch = &cut{done: done}, c.epoch
	cs.report(c)
	cs.m.work.Go(func() {
		cs.cutting <- struct{}{}
		defer func() { <-cs.cutting }()
		// Only Close interrupts this, so that no change to a log is left half known.
		err := c.replica.Cut(cs.m.life, judged, s)
		if err == nil {
			cs.m.cfg.Logger.Info("cut records that the leader lacks", "partition", c.ref.String(), "end", c.replica.LogEnd().End)
		}
		done <- err
	})
}

// awaitsCut reports whether the partition's cut goes on or has failed. It then rests.
func (cs *copies) awaitsCut(c *copying) bool {
	if c.cut == nil {
		return false
	}
	select {
	case err := <-c.cut.done:
		if c.cut = nil; err != nil {
			cs.rest(c, err, true)
		}
		return err != nil
	default:
		c.due, cs.resting[c] = false, time.Now().Add(min(backoff(c.cut.looks), maxCutPause))
		c.cut.looks++
		return true
	}
}

// refuse has the leader told. If that is lost, the leader asks for the cut again.
func (cs *copies) refuse(c *copying, refusal *partition.Refusal) {
	if !c.refused {
		c.refused = true
		cs.m.cfg.Logger.Error("refused to cut committed records; the leader's directory may be an old copy",
			"partition", c.ref.String(), "leader", c.replica.Role().Leader, "error", refusal)
	}
	cs.leave(c, fetchReport{Verb: verbRefuseCut, Refusal: *refusal})
	cs.rest(c, refusal, false)
}
