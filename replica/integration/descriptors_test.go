package integration_test

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALogThatLacksADescriptorAfterACutIsNotTakenForDamaged(t *testing.T) {
	for _, newRole := range []bool{false, true} {
		t.Run(fmt.Sprint("new role ", newRole), func(t *testing.T) {
			withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
				o.send(3)
				o.cutReplicasApart()
				o.sendToLeader("stale")
				o.Kill(o.a)
				require.NotEqual(t, o.a, o.leader())
				o.Heal()
				o.send(1)

				var cut, refused atomic.Bool
				o.InterceptDisk(o.a, func(op, path string) error {
					if !isOrdersSegment(path) {
						return nil
					}
					if cut.CompareAndSwap(false, op == "truncate"); op == "read" && cut.Load() {
						refused.Store(true)
						return syscall.EMFILE
					}
					return nil
				})
				o.Restart(o.a)
				require.Eventually(t, refused.Load, time.Minute, time.Millisecond)
				if newRole {
					o.elect(o.b + o.c - o.leader())
					o.send(1)
				}
				o.HealDisk(o.a)
				o.awaitISR(o.leader(), o.a, o.b, o.c)
				o.verifyEach()
				for _, name := range o.Files(o.a) {
					require.NotRegexp(t, `\d\.aside/`, name, "only the stale record is set aside, as unconfirmed")
				}
			})
		})
	}
}

func TestTheOnlyCompleteCopyLeadsOnceItHasDescriptorsAgain(t *testing.T) {
	withBystanders(t, oneEnough(), func(t *testing.T, o *orders) {
		o.send(1)
		o.Stop(o.b, o.c)
		o.sendSized(2, 300<<10)
		o.Kill(o.a)
		var refused atomic.Bool
		o.InterceptDisk(o.a, func(op, path string) error {
			if op == "read" && isOrdersSegment(path) && inReplay() {
				refused.Store(true)
				return syscall.EMFILE
			}
			return nil
		})
		o.Restart(o.a, o.b)
		require.Eventually(t, refused.Load, time.Minute, time.Millisecond)
		o.HealDisk(o.a)
		o.send(1)
		o.Restart(o.c)
		o.verifyEach()
		require.False(t, o.setAside(o.a))
	})
}

func isOrdersSegment(path string) bool {
	return strings.HasPrefix(path, "/data/orders-0/") && strings.HasSuffix(path, ".log")
}

// inReplay tells the reads for the producers' state from those that open the log.
func inReplay() bool { return bytes.Contains(debug.Stack(), []byte("loadProducers")) }
