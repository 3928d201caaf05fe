package replica

import (
	"context"
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/partition"
)

// diverge gives the follower a second record that the leader lacks, and returns the roles that have it cut.
// The records are too large to be kept in memory, so a cut must read the segment.
func (p *pair) diverge(t *testing.T, roles ...partition.Role) (next []partition.Role) {
	p.produce(t, 200<<10, roles...)
	reversed := pair{leader: p.follower}
	for _, r := range roles {
		r.Leader, r.LeaderEpoch = 2, 1
		assign(t, p.follower, r)
		reversed.produce(t, 200<<10, r)
		r.Leader, r.LeaderEpoch = 1, 2
		next = append(next, r)
	}
	assign(t, p.leader, next...)
	return next
}

func (p *pair) stallFollowersReads(t *testing.T) (release func()) {
	gate := make(chan struct{})
	p.disks[1].Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Read && strings.HasSuffix(op.Path, ".log") {
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func TestSlowCutsHoldUpNeitherOtherPartitionsNorAChangeOfISR(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, maxTruncations+2)
		sound, cut := p.roles[0], p.diverge(t, p.roles[1:]...)
		release := p.stallFollowersReads(t)
		assign(t, p.follower, cut...)
		time.Sleep(time.Second)
		p.produce(t, 10, p.roles...)
		require.EqualValues(t, 1, p.committed(sound))

		for i := range cut {
			cut[i].ISR, cut[i].PartitionEpoch = []int32{1}, 1
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, errors.Join(p.follower.Assign(brief, cut)...))
		for _, r := range cut {
			require.EqualValues(t, 1, p.committed(r), "a log counts before it is cut")
		}

		release()
		time.Sleep(time.Second)
		for _, r := range cut {
			require.EqualValues(t, 2, p.committed(r))
			leader, _ := p.leader.lookUp(r.TopicPartition)
			follower, _ := p.follower.lookUp(r.TopicPartition)
			require.Equal(t, leader.LogEnd(), follower.LogEnd())
		}
	})
}

func TestAFollowerThatFailsToCutLeavesTheISRAtOnceAndTriesAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 1)
		cut := p.diverge(t, p.roles...)
		p.disks[1].Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Read {
				return syscall.EIO
			}
			return nil
		})
		assign(t, p.follower, cut...)
		p.produce(t, 10, cut...)
		time.Sleep(500 * time.Millisecond)
		require.Len(t, p.proposals, 1)

		p.disks[1].Intercept(nil)
		time.Sleep(DefaultRetentionCheckInterval + 2*time.Second)
		require.EqualValues(t, 2, p.committed(cut[0]))
	})
}
