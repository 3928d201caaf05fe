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
func (fps *fetchPartitions) beginTruncation(fp *fetchPartition, reply partition.FollowerReply) {
	if refusal := fp.replica.CheckTruncate(reply); refusal != nil {
		fps.refuse(fp, refusal)
		return
	}
	done, judged := make(chan error, 1), fp.reported
	fp.truncation, judged.LeaderEpoch = &truncation{done: done}, fp.epoch
	fps.markDue(fp)
	fps.m.work.Go(func() {
		fps.truncating <- struct{}{}
		defer func() { <-fps.truncating }()
		// Only Close interrupts this, so that no change to a log is left half known.
		err := fp.replica.Truncate(fps.m.ctx, judged, reply)
		if err == nil {
			fps.m.cfg.Logger.Info("cut records that the leader lacks", "partition", fp.ref.String(), "end", fp.replica.LogEnd().End)
		}
		done <- err
	})
}

// awaitsTruncation reports whether the partition's cut goes on or has failed. It then backs off.
func (fps *fetchPartitions) awaitsTruncation(fp *fetchPartition) bool {
	if fp.truncation == nil {
		return false
	}
	select {
	case err := <-fp.truncation.done:
		if fp.truncation = nil; err != nil {
			fps.backOff(fp, err, true)
		}
		return err != nil
	default:
		fp.due, fps.retryAt[fp] = false, time.Now().Add(min(retryBackoff.Delay(fp.truncation.polls), maxTruncationPoll))
		fp.truncation.polls++
		return true
	}
}

// refuse has the leader told. If that is lost, the leader asks for the cut again.
func (fps *fetchPartitions) refuse(fp *fetchPartition, refusal *partition.TruncateRefusal) {
	if !fp.refused {
		fp.refused = true
		fps.m.cfg.Logger.Error("refused to cut committed records; the leader's directory may be an old copy",
			"partition", fp.ref.String(), "leader", fp.replica.Role().Leader, "error", refusal)
	}
	fps.leave(fp, fetchReport{Kind: reportRefuseTruncate, Refusal: *refusal})
	fps.backOff(fp, refusal, false)
}
