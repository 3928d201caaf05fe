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

func TestAReplicaThatMayHaveLostRecordsReportsThatBeforeItServes(t *testing.T) {
	const none = metadata.NoBroker
	for name, c := range map[string]struct {
		recovery
		leader        int32
		replicas, isr []int32
		elr           []int32
		want          recoveryAction
	}{
		"sound":                       {leader: 1, isr: []int32{1, 2}, want: actionServe},
		"unsure":                      {recovery: recovery{mayHaveLostRecords: true}, leader: 2, isr: []int32{1, 2}, want: actionReportLoss},
		"unsure and last in sync":     {recovery: recovery{mayHaveLostRecords: true}, leader: 1, isr: []int32{1}, want: actionReportLoss},
		"unsure and alone":            {recovery: recovery{mayHaveLostRecords: true}, leader: 1, replicas: []int32{1}, want: actionServe},
		"role before the loss report": {recovery: recovery{mayHaveLostRecords: true, lossReported: true, lossReportedAt: 6}, leader: 1, want: actionWait},
		"role after the loss report":  {recovery: recovery{mayHaveLostRecords: true, lossReported: true, lossReportedAt: 5}, leader: 1, isr: []int32{1}, want: actionServe},
		"damaged":                     {recovery: recovery{damaged: true}, leader: 1, isr: []int32{1}, elr: []int32{2}, want: actionReportLoss},
		"damaged only copy":           {recovery: recovery{damaged: true}, leader: 1, isr: []int32{1}, want: actionServe},
		"damaged, no leader":          {recovery: recovery{damaged: true, lossReported: true}, leader: none, want: actionWait},
		"damaged, another leads":      {recovery: recovery{damaged: true, lossReported: true}, leader: 2, isr: []int32{2}, want: actionReplace},
		"cannot be opened":            {recovery: recovery{offline: true}, leader: 1, isr: []int32{1, 2}, want: actionReportLoss},
		"may open later":              {recovery: recovery{offline: true, lossReported: true}, leader: 2, isr: []int32{2}, want: actionWait},
	} {
		c.role = partition.Role{Leader: c.leader, PartitionEpoch: 5, Replicas: c.replicas, ISR: c.isr, ELR: c.elr}
		if c.replicas == nil {
			c.role.Replicas = []int32{1, 2, 3}
		}
		require.Equal(t, c.want, c.nextAction(1), name)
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
	require.Equal(t, "it cannot be read: "+syscall.EIO.Error(), describeDamage(syscall.EIO, false))
	for _, why := range []string{whyReplaced(held{}), describeDamage(rillog.ErrCorrupt, false), describeDamage(syscall.EIO, true)} {
		require.Equal(t, "it is damaged", why)
	}
}
