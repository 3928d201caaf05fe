package partition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

// A leader refers a consumer to a follower in its rack (KIP-392). The follower serves what it knows to
// be committed, and answers anything else with ErrNotLeader, which sends the consumer back.

// maxReferrals is how many referrals a leader remembers.
const maxReferrals = 16

// followerReads is guarded by Replica.mu.
type followerReads struct {
	// preferred lists the followers that consumers were referred to in this epoch.
	// They hear of each new high watermark at once.
	preferred []int32
	// referred has the latest consumers that were sent away with records to read.
	referred []ReaderAt

	// stuckSince is when this follower was first seen to hold records above the high watermark stuckAt.
	stuckSince time.Time
	stuckAt    int64
}

// ReaderAt is a consumer's position. Consumers may share a Client, at the cost of an occasional read from the leader.
type ReaderAt struct {
	Client uint64
	Offset int64
}

// PreferredReplica names a follower that is near a consumer and can serve its offset. It reports false if this replica should.
//
// A consumer that comes back at the same offset had no luck with the follower. It is served
// here once, so that it gets on whatever the follower's trouble is.
func (p *Replica) PreferredReplica(reader ReaderAt, leaderEpoch int32, near func(broker int32) bool) (int32, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, reads, offset := p.offsets(), &p.followerReads, reader.Offset
	if p.tracker == nil || p.checkLeader(leaderEpoch) != nil || !p.tracker.hasMinISR() || offset < o.Start || offset > o.HighWatermark {
		return 0, false
	}
	var best *follower
	for i := range p.tracker.followers {
		f := &p.tracker.followers[i]
		if f.inSync && f.attached && f.start <= offset && offset <= f.synced && near(f.id) && (best == nil || f.synced > best.synced) {
			best = f
		}
	}
	if best == nil {
		return 0, false
	}
	if i := slices.Index(reads.referred, reader); i >= 0 {
		reads.referred = slices.Delete(reads.referred, i, i+1)
		return 0, false
	}
	if offset < o.HighWatermark {
		reads.referred = append(reads.referred[max(len(reads.referred)+1-maxReferrals, 0):], reader)
	}
	if !slices.Contains(reads.preferred, best.id) {
		reads.preferred = append(reads.preferred, best.id)
		p.announceWatermark()
	}
	return best.id, true
}

// announceWatermark follows a move of the high watermark. It needs mu.
func (p *Replica) announceWatermark() {
	for _, f := range p.followers {
		if slices.Contains(p.followerReads.preferred, f.Follower.ID) {
			f.MarkReady()
			f.Queue.Wake()
		} else {
			f.markWatermarkMoved()
		}
	}
}

// FetchAsFollower is Fetch for a consumer that may have been referred here. With uncommitted, the log
// goes on past the high watermark. If that stands still for maxLag, the leader may have moved it without
// being heard, so the consumer is sent back. No listener is told when that time has passed.
func (p *Replica) FetchAsFollower(ctx context.Context, req FetchRequest, maxLag time.Duration) (got Fetched, uncommitted bool, err error) {
	req.follower, req.Uncommitted = true, false
	if req.LeaderEpoch == AnyEpoch {
		req.LeaderEpoch = p.Role().LeaderEpoch
	}
	rewinds := p.rewinds.Load()
	got, err = p.Fetch(ctx, req)

	p.mu.Lock()
	defer p.mu.Unlock()
	o, reads, now := p.offsets(), &p.followerReads, time.Now()
	if uncommitted = o.End > o.HighWatermark; !uncommitted {
		reads.stuckSince = time.Time{}
	} else if reads.stuckSince.IsZero() || reads.stuckAt != o.HighWatermark {
		reads.stuckSince, reads.stuckAt = now, o.HighWatermark
	}
	switch roleErr := p.checkReadableFollower(req.LeaderEpoch); {
	case roleErr != nil:
		err = roleErr
	case err != nil: // only the leader can say that an offset is out of range, and its copy may be whole
		err = fmt.Errorf("%v: %w, and this follower failed: %s", p.name, rillog.ErrNotLeader, err.Error())
	case p.rewinds.Load() != rewinds: // the read may have met records written after the cut
		err = fmt.Errorf("%v: %w, and this follower's log was cut", p.name, rillog.ErrNotLeader)
	case uncommitted && len(got.Batches) == 0 && now.Sub(reads.stuckSince) > maxLag:
		err = fmt.Errorf("%v: %w, and this follower's high watermark stands still", p.name, rillog.ErrNotLeader)
	default:
		return got, uncommitted, nil
	}
	return Fetched{LogStart: -1, HighWatermark: -1, LastStable: -1}, false, err
}

// checkReadableFollower wants a follower in the ISR, whose high watermark the leader of this epoch has
// confirmed. Until then its log may hold records that an unclean election gave up. It needs mu.
func (p *Replica) checkReadableFollower(epoch int32) error {
	err := p.checkLeader(epoch)
	if p.closeErr == nil && errors.Is(err, rillog.ErrNotLeader) && !p.leads() && p.role.Leader != NoLeader &&
		slices.Contains(p.role.ISR, p.host.brokerID) && p.leaderWatermark >= p.watermark {
		return nil
	}
	if err == nil { // it has become the leader, and the next fetch finds that
		err = fmt.Errorf("%v: %w", p.name, rillog.ErrNotLeader)
	}
	return err
}

// asSource checks that this replica may serve a fetch.
func (p *Replica) asSource(req FetchRequest) (Offsets, error) {
	if !req.follower {
		offsets, _, _, err := p.asLeader(req.LeaderEpoch)
		return offsets, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offsets(), p.checkReadableFollower(req.LeaderEpoch)
}
