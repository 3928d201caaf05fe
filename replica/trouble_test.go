package replica

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

func TestAReplicaThatMayHaveLostRecordsForfeitsBeforeItServes(t *testing.T) {
	const none = metadata.NoBroker
	for name, c := range map[string]struct {
		trouble
		leader        int32
		replicas, isr []int32
		elr           []int32
		want          remedy
	}{
		"sound":                   {leader: 1, isr: []int32{1, 2}, want: serve},
		"unsure":                  {trouble: trouble{unsure: true}, leader: 2, isr: []int32{1, 2}, want: forfeit},
		"unsure and last in sync": {trouble: trouble{unsure: true}, leader: 1, isr: []int32{1}, want: forfeit},
		"unsure and alone":        {trouble: trouble{unsure: true}, leader: 1, replicas: []int32{1}, want: serve},
		"role before the forfeit": {trouble: trouble{unsure: true, forfeited: true, forfeitedAt: 6}, leader: 1, want: wait},
		"role after the forfeit":  {trouble: trouble{unsure: true, forfeited: true, forfeitedAt: 5}, leader: 1, isr: []int32{1}, want: serve},
		"damaged":                 {trouble: trouble{damaged: true}, leader: 1, isr: []int32{1}, elr: []int32{2}, want: forfeit},
		"damaged only copy":       {trouble: trouble{damaged: true}, leader: 1, isr: []int32{1}, want: serve},
		"damaged, no leader":      {trouble: trouble{damaged: true, forfeited: true}, leader: none, want: wait},
		"damaged, another leads":  {trouble: trouble{damaged: true, forfeited: true}, leader: 2, isr: []int32{2}, want: replace},
		"cannot be opened":        {trouble: trouble{offline: true}, leader: 1, isr: []int32{1, 2}, want: forfeit},
		"may open later":          {trouble: trouble{offline: true, forfeited: true}, leader: 2, isr: []int32{2}, want: wait},
	} {
		c.role = partition.Role{Leader: c.leader, PartitionEpoch: 5, Replicas: c.replicas, ISR: c.isr, ELR: c.elr}
		if c.replicas == nil {
			c.role.Replicas = []int32{1, 2, 3}
		}
		require.Equal(t, c.want, c.remedy(1), name)
	}
}

func TestADiskIsImpairedByAStallOrRepeatedFailuresButNotByOne(t *testing.T) {
	d, now := diskHealth{timeout: 20 * time.Second}, time.Unix(1e9, 0)
	impaired := func(stalled time.Duration, failures int64) bool {
		now = now.Add(time.Second)
		return d.poll(now, stalled, failures, nil) != nil
	}
	require.False(t, impaired(19*time.Second, 0))
	require.True(t, impaired(20*time.Second, 0))
	for _, failures := range []int64{5, 5, 6, 7} {
		require.False(t, impaired(0, failures))
	}
	for range 20 {
		require.True(t, impaired(0, 8))
	}
	require.False(t, impaired(0, 8))
	require.Error(t, d.poll(now, 0, 8, errors.New("a sync failed")))
}

func TestALogIsSaidToBeDamagedOnlyIfItsBytesWereWrong(t *testing.T) {
	require.Equal(t, "it cannot be read: "+syscall.EIO.Error(), describeFlaw(syscall.EIO, false))
	for _, why := range []string{whyReplaced(held{}), describeFlaw(rillog.ErrCorrupt, false), describeFlaw(syscall.EIO, true)} {
		require.Equal(t, "it is damaged", why)
	}
}
