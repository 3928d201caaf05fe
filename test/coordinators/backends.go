// Package coordinators runs a test of the controller on each kind of coordinator.
package coordinators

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

// Backend is a kind of coordinator.
type Backend struct {
	Name string
	// External says that it is a server, and so runs in real time and not on the simulated disk.
	External bool
	open     func(ctx context.Context, disk rillog.FS, chroot string) (coordinator.Coordinator, error)
}

// Backends includes ZooKeeper when RILLOG_TEST_ZOOKEEPER holds a server's HOST:PORT.
func Backends() []Backend {
	all := []Backend{
		{Name: "watch", open: func(ctx context.Context, disk rillog.FS, _ string) (coordinator.Coordinator, error) {
			return watch.Open(ctx, watch.Config{Dir: "metadata", FS: disk})
		}},
		{Name: "raft", open: func(ctx context.Context, disk rillog.FS, _ string) (coordinator.Coordinator, error) {
			return raft.Open(ctx, raft.Config{Dir: "metadata", FS: disk, ID: 1})
		}},
	}
	if server := os.Getenv("RILLOG_TEST_ZOOKEEPER"); server != "" {
		all = append(all, Backend{Name: "zookeeper", External: true, open: func(ctx context.Context, _ rillog.FS, chroot string) (coordinator.Coordinator, error) {
			return zookeeper.Open(ctx, zookeeper.Config{Servers: []string{server}, Chroot: chroot})
		}})
	}
	return all
}

// Run gives a test fake time, if the backend can have it.
func (b Backend) Run(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	if b.External {
		t.Run("run", test)
	} else {
		synctest.Test(t, test)
	}
}

// parallel holds the tests that have been here before.
var parallel sync.Map

// ForEachBackend has a subtest for each, in real time.
func ForEachBackend(t *testing.T, test func(t *testing.T, b Backend)) {
	t.Helper()
	// On a server the tests mostly wait, in real time.
	if _, again := parallel.LoadOrStore(t, true); !again && slices.ContainsFunc(Backends(), func(b Backend) bool { return b.External }) {
		t.Parallel()
	}
	for _, b := range Backends() {
		t.Run(b.Name, func(t *testing.T) { test(t, b) })
	}
}

// OnEachBackend is ForEachBackend under [Backend.Run].
func OnEachBackend(t *testing.T, test func(t *testing.T, b Backend)) {
	t.Helper()
	ForEachBackend(t, func(t *testing.T, b Backend) { b.Run(t, func(t *testing.T) { test(t, b) }) })
}

// Store is where one cluster's metadata is.
type Store struct {
	Backend Backend
	Disk    *simdisk.Disk
	chroot  string
}

// NewStore is empty. The seed is its disk's.
func (b Backend) NewStore(seed uint64) Store {
	return Store{b, simdisk.New(seed), "/controller-test-" + rand.Text()}
}

// Open starts a coordinator on the store. The caller closes it.
func (s Store) Open(t *testing.T) coordinator.Coordinator {
	t.Helper()
	coord, err := s.Backend.open(t.Context(), s.Disk, s.chroot)
	require.NoError(t, err)
	return coord
}
