package log

import (
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log/internal/filecache"
	"github.com/rillog/rillog/log/internal/keyindex"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // simulated disks make much garbage, and keep little
	goleak.VerifyTestMain(m)
}

var crashSeeds = flag.Int("seeds", 1, "workloads for each crash test")

// small reaches direct writes, tail flushes and checkpoints within a few kilobytes.
var small = tuning{direct: 900, tail: 500, journalBytes: 3000, appendBytes: 8000, keyEntries: 4, keyBytes: 400, hash: keyindex.Hash}

var smallSegments = Config{SegmentBytes: 2500, IndexBytes: 200}

func tryOpen(disk *simdisk.Disk, t tuning) (*Store, error) {
	return open(context.Background(), "/data", StoreConfig{FS: disk}, t)
}

func openStore(t *testing.T, disk *simdisk.Disk, tune tuning) *Store {
	t.Helper()
	s, err := tryOpen(disk, tune)
	require.NoError(t, err)
	t.Cleanup(func() { abandon(s) })
	return s
}

// abandon ends the goroutines of a store whose disk may be dead.
func abandon(s *Store) { _ = s.Close(context.Background()) }

func openLog(t *testing.T, s *Store, name string, cfg Config) *Log {
	t.Helper()
	l, err := s.Log(t.Context(), name, cfg)
	require.NoError(t, err)
	return l
}

func value(tag string, size int) string { return tag + strings.Repeat(".", max(0, size-len(tag))) }

// fill appends n records of a size, a batch each, and returns their values.
func fill(t *testing.T, l *Log, n, size int) (values []string) {
	t.Helper()
	for range n {
		v := value(fmt.Sprint("v", l.Offsets().End), size)
		_, err := l.Append(t.Context(), Entry{Value: []byte(v)})
		require.NoError(t, err)
		values = append(values, v)
	}
	return values
}

func tryRead(l *Log, from int64) (values []string, err error) {
	for e, err := range l.Entries(context.Background(), from) {
		if err != nil {
			return values, err
		}
		if want := from + int64(len(values)); e.Offset != want {
			return values, fmt.Errorf("read offset %d in place of %d", e.Offset, want)
		}
		values = append(values, string(e.Value))
	}
	return values, nil
}

func readAll(t *testing.T, l *Log) []string {
	t.Helper()
	values, err := tryRead(l, l.Offsets().Start)
	require.NoError(t, err)
	return values
}

func encode(t *testing.T, values ...string) []byte {
	t.Helper()
	var b batch.Builder
	for _, v := range values {
		batch.Add(&b, 1000, nil, []byte(v), nil)
	}
	encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
	require.NoError(t, err)
	return encoded
}

func filesEnding(disk *simdisk.Disk, suffix string) (paths []string) {
	for _, p := range disk.Files() {
		if strings.HasSuffix(p, suffix) {
			paths = append(paths, p)
		}
	}
	return paths
}

func fileSize(t *testing.T, disk *simdisk.Disk, path string) int64 {
	t.Helper()
	data, err := vfs.ReadFile(disk, path)
	require.NoError(t, err)
	return int64(len(data))
}

// countCalls counts calls of a kind on paths that contain part.
func countCalls(disk *simdisk.Disk, kind simdisk.Kind, part string) *atomic.Int64 {
	n := new(atomic.Int64)
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == kind && strings.Contains(op.Path, part) {
			n.Add(1)
		}
		return nil
	})
	return n
}

// stall blocks calls of a kind on paths that contain part, until release is called.
func stall(disk *simdisk.Disk, kind simdisk.Kind, part string) (release func()) {
	gate := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == kind && strings.Contains(op.Path, part) {
			<-gate
		}
		return nil
	})
	return func() { close(gate) }
}

func diskOf(s *Store) *simdisk.Disk {
	yielding, _ := s.FS().(*filecache.Yielding)
	disk, _ := yielding.FS.(*simdisk.Disk)
	return disk
}
