package broker_test

import (
	"log/slog"
	"path"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// splice makes a disk of the files of two others: those that begin with a prefix from older, the rest from newer.
func splice(t *testing.T, newer, older *simdisk.Disk, prefixes ...string) *simdisk.Disk {
	disk := simdisk.New(1)
	for _, from := range []*simdisk.Disk{newer, older} {
		for _, name := range from.Files() {
			matches := false
			for _, prefix := range prefixes {
				matches = matches || strings.HasPrefix(name, path.Join(dir, prefix))
			}
			if matches == (from == older) {
				data, err := from.Peek(name)
				require.NoError(t, err)
				require.NoError(t, vfs.MkdirAll(disk, path.Dir(name)))
				require.NoError(t, vfs.WriteFile(disk, name, data))
			}
		}
	}
	return disk
}

// twoStops gives a disk with the topic orders, and a later state of it that also has payments.
func twoStops(t *testing.T) (older, newer *simdisk.Disk) {
	older, _ = usedDisk(t)
	older = older.Kill()
	newer = splice(t, older, simdisk.New(1))
	b := open(t, newer, broker.Config{})
	_, err := newProducer(t, b).Send(t.Context(), rillog.Record{Topic: "payments", Value: []byte("precious")})
	require.NoError(t, err)
	require.NoError(t, b.Close(t.Context()))
	return older, newer
}

func requireSetAside(t *testing.T, disk *simdisk.Disk) {
	t.Helper()
	data, err := disk.Peek(dir + "/payments-0.1.aside/00000000000000000000.log")
	require.NoError(t, err)
	require.Contains(t, string(data), "precious")
}

func damagedFiles(t *testing.T, disk *simdisk.Disk) (files []string) {
	found, err := broker.Dir{Path: dir, FS: disk}.Verify(t.Context())
	require.NoError(t, err)
	for _, d := range found {
		files = append(files, d.File)
	}
	return files
}

func warningsTo(logged *transcript) *slog.Logger {
	return slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func TestALogThatOlderMetadataLacksIsNamedAndKept(t *testing.T) {
	for name, stale := range map[string][]string{"coordinator": {"coordinator"}, "checkpoint": {"coordinator", "checkpoint", "journal"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				older, newer := twoStops(t)
				require.Empty(t, damagedFiles(t, newer))
				disk := splice(t, newer, older, stale...)
				require.Equal(t, []string{dir + "/payments-0"}, damagedFiles(t, disk))

				var logged transcript
				b := open(t, disk, broker.Config{Logger: warningsTo(&logged)})
				require.Contains(t, logged.String(), "payments-0")
				require.NotContains(t, logged.String(), "orders-0")
				sent := send(t, newProducer(t, b), "payments", 2, 10)
				require.Equal(t, sent, read(t, b, "payments", ""))
				require.NoError(t, b.Controller().DeleteTopic(t.Context(), "payments"))
				requireSetAside(t, disk)

				disk = splice(t, newer, older, stale...)
				_, aside, err := broker.Dir{Path: dir, FS: disk}.Repair(t.Context())
				require.NoError(t, err)
				require.Contains(t, aside, dir+"/payments-0.1.aside")
				require.Empty(t, damagedFiles(t, disk))
				requireSetAside(t, disk)
			})
		})
	}
}

func TestUnknownLogsAreNamedWhereOpenDoesNotWait(t *testing.T) {
	withSharedTree(t, func(t *testing.T, s shared) {
		s.mustOpen(simdisk.New(1), 1, s.handle(), "one")
		used, _ := usedDisk(t)
		disk := splice(t, used, simdisk.New(1), "broker.properties")
		listener, err := s.net.Boot("seven").Listen("seven:9092")
		require.NoError(t, err)
		var logged transcript
		b, err := broker.Open(t.Context(), broker.Config{
			FS: disk, Dial: s.net.Boot("dialer").Dial, Dir: dir, ID: 7, Listener: listener, Logger: warningsTo(&logged), Coordinator: s.foreign(coordinator.Info{WaitsForPeers: true})})
		require.NoError(t, err)
		closeAtEnd(t, b)
		require.NoError(t, b.Ready(t.Context()))
		synctest.Wait()
		require.Contains(t, logged.String(), "orders-0")
	})
}

func TestALoneBrokerFoundsNoClusterOverItsLogs(t *testing.T) {
	for _, lost := range [][]string{
		{"coordinator", "broker.properties"},
		{"coordinator", "broker.properties", "checkpoint", "journal", "format"},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, whole := twoStops(t)
			disk := splice(t, whole, simdisk.New(1), lost...)
			for range 2 {
				_, err := tryOpen(t, disk, broker.Config{ID: 7})
				require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
				require.ErrorContains(t, err, "payments-0")
				require.ErrorContains(t, err, "put back coordinator/")
			}
			require.Contains(t, damagedFiles(t, disk), dir+"/payments-0")

			mended := splice(t, disk, whole, append([]string{"coordinator"}, lost[2:]...)...)
			require.Len(t, read(t, open(t, mended, broker.Config{ID: 7}), "payments", ""), 1)
		})
	}
}
