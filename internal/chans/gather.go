package chans

import (
	"runtime"
	"sync"
	"time"
)

// Gather lets other goroutines run while they keep bringing missing closer to 0, so that they share one request and so one
// commit. Otherwise they would split into two halves that take turns at the disk. It needs mu, and lets go of it meanwhile.
func Gather(mu *sync.Mutex, missing func() int) {
	// A timer would sleep for a millisecond. The count ends the wait where time is simulated.
	const patience, mostYields = 40 * time.Microsecond, 200
	for left := missing(); left > 0; {
		before, since := left, time.Now()
		for yields := 0; left >= before; yields++ {
			if yields == mostYields || yields >= 2 && time.Since(since) > patience {
				return
			}
			mu.Unlock()
			runtime.Gosched()
			mu.Lock()
			left = missing()
		}
	}
}
