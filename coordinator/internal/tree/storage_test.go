package tree

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// progress is what a workload was told had succeeded.
type progress struct {
	count int
	zxid  int64
}

// count raises /a and /b together, each time with a new ephemeral node, until a call fails.
func count(t *testing.T, disk *simdisk.Disk, upTo int) (acked progress) {
	tree, err := tryOpen(t, disk)
	if err != nil {
		return acked
	}
	s := connect(t, tree)
	for n := 1; n <= upTo; n++ {
		text := strconv.Itoa(n)
		write := set
		if n == 1 {
			write = create
		}
		if s.Multi(t.Context(), []znode.Op{write("/a", text), write("/b", text)}) != nil {
			return acked
		}
		acked.count = n
		if s.Multi(t.Context(), []znode.Op{ephemeral("/e" + text)}) != nil {
			return acked
		}
		_, stat := get(t, s, "/e"+text)
		acked.zxid = stat.Czxid
	}
	_ = tree.Close(t.Context()) // the fault may fall here
	return acked
}

func wantRecovered(t *testing.T, disk *simdisk.Disk, acked progress) {
	t.Helper()
	tree, s := open(t, disk)
	if names := children(t, s, "/"); len(names) > 0 || acked.count > 0 {
		require.ElementsMatch(t, []string{"a", "b"}, names)
		a, _ := get(t, s, "/a")
		b, _ := get(t, s, "/b")
		require.Equal(t, a, b, "half of a transaction")
		require.Contains(t, []string{strconv.Itoa(acked.count), strconv.Itoa(acked.count + 1)}, a)
	}
	do(t, s, ephemeral("/next"))
	_, stat := get(t, s, "/next")
	require.Greater(t, stat.Czxid, acked.zxid)
	require.NoError(t, tree.Close(t.Context()))
}

// atEveryCall runs the workload once for each of its I/O calls, with fault at that call.
func atEveryCall(t *testing.T, fault func(*simdisk.Disk) (*simdisk.Disk, error)) {
	for at := int64(1); ; at++ {
		disk := simdisk.New(uint64(at))
		var calls atomic.Int64
		after := make(chan *simdisk.Disk, 1)
		disk.Intercept(func(simdisk.Op) error {
			if calls.Add(1) != at {
				return nil
			}
			next, err := fault(disk)
			after <- next
			return err
		})
		var acked progress
		synctest.Test(t, func(t *testing.T) { acked = count(t, disk, 6) })
		if len(after) == 0 {
			require.Equal(t, 6, acked.count)
			require.Contains(t, disk.Files(), snapshotPath)
			return
		}
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log("the fault was at call", at)
				}
			}()
			next := <-after
			if next == disk {
				next = disk.PowerOff()
			}
			wantRecovered(t, next, acked)
		})
	}
}

func TestPowerLossAtAnyCallKeepsAcknowledgedTransactions(t *testing.T) {
	atEveryCall(t, func(d *simdisk.Disk) (*simdisk.Disk, error) { return d.PowerOff(), nil })
}

func TestKillAtAnyCallKeepsAcknowledgedTransactions(t *testing.T) {
	atEveryCall(t, func(d *simdisk.Disk) (*simdisk.Disk, error) { return d.Kill(), nil })
}

func TestFailureOfAnyCallKeepsAcknowledgedTransactions(t *testing.T) {
	atEveryCall(t, func(d *simdisk.Disk) (*simdisk.Disk, error) { return d, syscall.EIO })
}

func TestNoTransactionReturnsBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		_, s := open(t, disk)
		for n := range 12 {
			op := create("/n"+strconv.Itoa(n), "")
			if n%2 == 1 {
				op = ephemeral(op.Path)
			}
			synctest.Wait()
			release := stallSyncs(disk)
			done := make(chan error, 1)
			go func() { done <- s.Multi(t.Context(), []znode.Op{op}) }()
			synctest.Wait()
			assert.Empty(t, done, "transaction %d", n)
			release()
			require.NoError(t, <-done)
		}
	})
}

func TestDamageToAnyByteOfTheSnapshotIsReported(t *testing.T) {
	disk := simdisk.New(1)
	acked := count(t, disk, 6)
	data, err := vfs.ReadFile(disk, snapshotPath)
	require.NoError(t, err)
	for i := range int64(len(data)) {
		bit := i*8 + i%8
		require.NoError(t, disk.FlipBit(snapshotPath, bit))
		_, err := tryOpen(t, disk)
		require.ErrorIs(t, err, rillog.ErrCorrupt, "bit %d", bit)
		require.ErrorContains(t, err, snapshotName)
		require.NoError(t, disk.FlipBit(snapshotPath, bit))
	}
	wantRecovered(t, disk, acked)
}

func TestUnusableSnapshotIsRefused(t *testing.T) {
	checksummed := func(b []byte) []byte { return binary.BigEndian.AppendUint32(b, checksum(b)) }
	for name, c := range map[string]struct {
		content []byte
		want    error
	}{
		"missing":          {nil, rillog.ErrCorrupt},
		"empty":            {[]byte{}, rillog.ErrCorrupt},
		"ahead of the log": {encodeSnapshot(newNodes(), 1000), rillog.ErrCorrupt},
		"behind the log":   {encodeSnapshot(newNodes(), 0), rillog.ErrCorrupt},
		"newer":            {checksummed(appendNumbers(nil, format+1)), rillog.ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			disk := simdisk.New(1)
			count(t, disk, 6)
			require.NoError(t, disk.Remove(snapshotPath))
			if c.content != nil {
				require.NoError(t, vfs.WriteFile(disk, snapshotPath, c.content))
			}
			_, err := tryOpen(t, disk)
			require.ErrorIs(t, err, c.want)
			assert.Zero(t, disk.OpenFiles())
		})
	}
}

func TestFailedSnapshotFailsNoCommitAndIsTriedAgain(t *testing.T) {
	disk := simdisk.New(1)
	var full atomic.Bool
	full.Store(true)
	disk.Intercept(func(op simdisk.Op) error {
		if full.Load() && op.Kind == simdisk.Write && strings.HasPrefix(op.Path, snapshotPath) {
			return syscall.ENOSPC
		}
		return nil
	})
	acked := count(t, disk, 20)
	require.Equal(t, 20, acked.count)
	require.NotContains(t, disk.Files(), snapshotPath)

	full.Store(false)
	wantRecovered(t, disk, acked)
	assert.Contains(t, disk.Files(), snapshotPath)
}

func TestSnapshotsBoundTheLog(t *testing.T) {
	disk := simdisk.New(1)
	tree, s := open(t, disk)
	do(t, s, create("/a", ""))
	value := strings.Repeat("x", segmentBytes/8)
	for range 40 {
		do(t, s, set("/a", value))
	}
	require.NoError(t, tree.Close(t.Context()))

	segments := 0
	for _, path := range disk.Files() {
		if strings.Contains(path, logName) && strings.HasSuffix(path, ".log") {
			segments++
		}
	}
	assert.LessOrEqual(t, segments, 2)
	_, s = open(t, disk)
	data, stat := get(t, s, "/a")
	assert.Equal(t, value, data)
	assert.EqualValues(t, 40, stat.Version)
}

func FuzzStoredBytesGiveATreeOrAnError(f *testing.F) {
	first := txn{zxid: 1, ops: []znode.Op{create("/a", "1"), create("/a/b", ""), set("/a", "2")}}
	ns := newNodes()
	ns.apply(first, func(znode.Event) {})
	snapshot := encodeSnapshot(ns, 1)
	f.Add(encodeTxn(first))
	f.Add(snapshot[:len(snapshot)-4])
	f.Fuzz(func(t *testing.T, b []byte) {
		_, _, snapshotErr := decodeSnapshot(binary.BigEndian.AppendUint32(b[:len(b):len(b)], checksum(b)))
		for _, err := range []error{snapshotErr, replay(newNodes(), b)} {
			if err != nil && !errors.Is(err, rillog.ErrNewerFormat) {
				require.ErrorIs(t, err, rillog.ErrCorrupt)
			}
		}
	})
}

func TestSnapshotsStayInTheirDirectoryWhenTheHostChangesItsOwn(t *testing.T) {
	first := t.TempDir()
	t.Chdir(first)
	tree, err := Open(t.Context(), Config{Dir: "meta"})
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	require.Equal(t, filepath.Join(first, "meta", snapshotName), tree.storage.snapshot)
	require.NoError(t, tree.Close(t.Context()))
}
