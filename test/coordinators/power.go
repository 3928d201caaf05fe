package coordinators

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/exhaustive"
)

// PowerCut cuts the power just before a disk's nth call from now. Its result
// gives the rebooted disk, and whether that call was reached.
func PowerCut(disk *simdisk.Disk, n int) (reboot func() (*simdisk.Disk, bool)) {
	var calls atomic.Int64
	rebooted := make(chan *simdisk.Disk, 1)
	disk.Intercept(func(simdisk.Op) error {
		if calls.Add(1) == int64(n) {
			rebooted <- disk.PowerOff()
		}
		return nil
	})
	return func() (*simdisk.Disk, bool) {
		if calls.Add(int64(n)) >= int64(2*n) {
			return <-rebooted, true
		}
		return disk.PowerOff(), false
	}
}

// AtEveryStep runs a scenario with a cut at step 1, 2 and so on, until it reports that the cut came too late.
func AtEveryStep(t *testing.T, scenario func(t *testing.T, b Backend, step int) (cut bool)) {
	t.Helper()
	ForEachBackend(t, func(t *testing.T, b Backend) {
		step := 0
		for cut := true; cut && !t.Failed(); {
			step += min(step+1, exhaustive.Step(4))
			b.Run(t, func(t *testing.T) { cut = scenario(t, b, step) })
		}
		assert.Greater(t, step, 2)
	})
}
