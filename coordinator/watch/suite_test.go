package watch_test

import (
	"context"
	"testing"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/coordinatortest"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func simulated(*testing.T) coordinatortest.Cluster {
	disk, handles := simdisk.New(1), map[int32]*watch.Coordinator{}
	return coordinatortest.Cluster{
		Open: func(ctx context.Context, id int32) (_ coordinator.Coordinator, err error) {
			if id == 1 {
				handles[id], err = watch.Open(ctx, watch.Config{Dir: "/meta", FS: disk})
			} else {
				handles[id], err = handles[1].Share()
			}
			return handles[id], err
		},
		Expire:  func(_ context.Context, id int32) error { handles[id].Expire(); return nil },
		Restart: func(context.Context) error { disk = disk.PowerOff(); return nil },
	}
}

func TestSuiteInABubble(t *testing.T) {
	coordinatortest.Run(t, coordinatortest.Backend{New: simulated, Synctest: true})
}

func TestSuiteInRealTime(t *testing.T) {
	coordinatortest.Run(t, coordinatortest.Backend{New: simulated})
}
