package watcher

import (
	"sync"
	"sync/atomic"

	"github.com/rillog/rillog/coordinator/internal/znode"
)

// readAll reads each path, concurrently if conn is remote. One at a time, a tree in ZooKeeper would cost
// two round trips for every node.
func readAll[T any](conn znode.Session, paths []string, read func(path string) (T, error)) ([]T, error) {
	var (
		results = make([]T, len(paths))
		taken   atomic.Int64
		failure atomic.Pointer[error]
		workers sync.WaitGroup
	)
	work := func() {
		for failure.Load() == nil {
			i := int(taken.Add(1)) - 1
			if i >= len(paths) {
				return
			}
			result, err := read(paths[i])
			if results[i] = result; err != nil {
				failure.CompareAndSwap(nil, new(err))
			}
		}
	}
	if remote, ok := conn.(znode.Remote); ok {
		for range min(remote.MaxInFlight(), len(paths)) - 1 {
			workers.Go(work)
		}
	}
	work()
	workers.Wait()
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	return results, nil
}
