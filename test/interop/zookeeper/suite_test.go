//go:build linux

package zookeeper

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/coordinatortest"
	"github.com/rillog/rillog/coordinator/zookeeper"
)

// shortSession is for tests that wait for an expiry.
const shortSession = 3 * time.Second

func newChroot() string { return "/tests-" + rand.Text() + "/cluster" }

// TestSuite restarts the server, so it is not parallel.
func TestSuite(t *testing.T) {
	coordinatortest.Run(t, coordinatortest.Backend{Patience: testTimeout, New: func(t *testing.T) coordinatortest.Cluster {
		chroot, proxies := newChroot(), map[int32]*proxy{}
		return coordinatortest.Cluster{
			Open: func(ctx context.Context, id int32) (coordinator.Coordinator, error) {
				proxies[id] = newProxy(t)
				return zookeeper.Open(ctx, zookeeper.Config{
					Servers: []string{proxies[id].addr()}, Chroot: chroot, User: "rillog", Password: "secret", SessionTimeout: shortSession,
				})
			},
			Expire:  func(_ context.Context, id int32) error { proxies[id].expire(); return nil },
			Isolate: func(id int32) { proxies[id].isolate() },
			Heal:    func(id int32) { proxies[id].heal() },
			Restart: func(context.Context) error { shared.Kill(); return shared.Start() },
		}
	}})
}
