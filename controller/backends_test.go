package controller_test

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/coordinator/zookeeper"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// backend is a kind of coordinator.
type backend struct {
	name string
	// external says that it is a server, and so runs in real time and not on the simulated disk.
	external bool
	open     func(ctx context.Context, disk rillog.FS, chroot string) (coordinator.Coordinator, error)
}

// backends includes ZooKeeper when RILLOG_TEST_ZOOKEEPER holds a server's HOST:PORT.
func backends() []backend {
	all := []backend{
		{name: "watch", open: func(ctx context.Context, disk rillog.FS, _ string) (coordinator.Coordinator, error) {
			return watch.Open(ctx, watch.Config{Dir: "metadata", FS: disk})
		}},
		{name: "raft", open: func(ctx context.Context, disk rillog.FS, _ string) (coordinator.Coordinator, error) {
			return raft.Open(ctx, raft.Config{Dir: "metadata", FS: disk, ID: 1})
		}},
	}
	if server := os.Getenv("RILLOG_TEST_ZOOKEEPER"); server != "" {
		all = append(all, backend{name: "zookeeper", external: true, open: func(ctx context.Context, _ rillog.FS, chroot string) (coordinator.Coordinator, error) {
			return zookeeper.Open(ctx, zookeeper.Config{Servers: []string{server}, Chroot: chroot})
		}})
	}
	return all
}

// run gives a test fake time, if the backend can have it.
func (b backend) run(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	if b.external {
		t.Run("run", test)
	} else {
		synctest.Test(t, test)
	}
}

// parallel holds the tests that have been here before.
var parallel sync.Map

func forEachBackend(t *testing.T, test func(t *testing.T, b backend)) {
	t.Helper()
	// On a server the tests mostly wait, in real time.
	if _, again := parallel.LoadOrStore(t, true); !again && slices.ContainsFunc(backends(), func(b backend) bool { return b.external }) {
		t.Parallel()
	}
	for _, b := range backends() {
		t.Run(b.name, func(t *testing.T) { test(t, b) })
	}
}

func onEachBackend(t *testing.T, test func(t *testing.T, b backend)) {
	t.Helper()
	forEachBackend(t, func(t *testing.T, b backend) { b.run(t, func(t *testing.T) { test(t, b) }) })
}

// store is where one cluster's metadata is.
type store struct {
	backend backend
	disk    *simdisk.Disk
	chroot  string
}

func (b backend) newStore(seed uint64) store {
	return store{b, simdisk.New(seed), "/controller-test-" + rand.Text()}
}

func (s store) open(t *testing.T) coordinator.Coordinator {
	t.Helper()
	coord, err := s.backend.open(t.Context(), s.disk, s.chroot)
	require.NoError(t, err)
	return coord
}
