package broker_test

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
)

func TestAStoreThatPackageLogWroteAloneIsVerifiedAndRepaired(t *testing.T) {
	// Some of the names are those that mean something in a broker's directory.
	for name, owner := range map[string]string{"wal": "", "orders-0": "shop", "coordinator": "", "raft": ""} {
		t.Run(name, func(t *testing.T) {
			ctx, disk := t.Context(), simdisk.New(1)
			withLog := func(use func(*log.Log)) {
				store, err := log.Open(ctx, dir, log.StoreConfig{FS: disk})
				require.NoError(t, err)
				l, err := store.Log(ctx, name, log.Config{Owner: owner})
				require.NoError(t, err)
				use(l)
				require.NoError(t, store.Close(ctx))
			}
			withLog(func(l *log.Log) {
				_, err := l.AppendEach(ctx, log.Entry{Value: []byte("lost")}, log.Entry{Value: []byte("kept")})
				require.NoError(t, err)
			})
			requireVerifies(t, disk)

			segment := dir + "/" + name + firstSegment
			require.NoError(t, disk.FlipBit(segment, 8*65))
			require.Equal(t, []string{segment}, damagedFiles(t, disk))
			_, aside, err := broker.Dir{Path: dir, FS: disk}.Repair(ctx)
			require.NoError(t, err)
			require.Contains(t, aside, segment+".1.aside")
			requireVerifies(t, disk)

			require.NoError(t, vfs.WriteFile(disk, dir+"/format", []byte("unfinished repair\n")))
			require.Equal(t, []string{dir + "/format"}, damagedFiles(t, disk))
			_, _, err = broker.Dir{Path: dir, FS: disk}.Repair(ctx)
			require.NoError(t, err)
			withLog(func(l *log.Log) {
				entry, err := l.Entry(ctx, 1)
				require.NoError(t, err)
				require.Equal(t, "kept", string(entry.Value))
			})
		})
	}
}

func TestVerifyNamesWhatABrokersDirectoryHasLost(t *testing.T) {
	const identity, tree, orders = dir + "/broker.properties", dir + "/coordinator", dir + "/orders-0"
	for name, c := range map[string]struct {
		lost, named []string
		repairable  bool
	}{
		"identity":    {[]string{"broker.properties"}, []string{identity}, true},
		"coordinator": {[]string{"coordinator"}, []string{tree, orders}, false},
		"both":        {[]string{"broker.properties", "coordinator"}, []string{identity, orders}, false},
		// The logs are then unlisted, and have no owner.
		"all but the segments": {[]string{"broker.properties", "coordinator", "checkpoint", "journal"}, []string{identity, orders}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, whole := twoStops(t)
				empty := simdisk.New(1)
				store, err := log.Open(t.Context(), dir, log.StoreConfig{FS: empty})
				require.NoError(t, err)
				require.NoError(t, store.Close(t.Context()))

				disk := splice(t, whole, empty, c.lost...)
				require.Subset(t, damagedFiles(t, disk), c.named)
				before := disk.Files()
				if _, _, err = (broker.Dir{Path: dir, FS: disk}).Repair(t.Context()); c.repairable {
					require.NoError(t, err)
				} else {
					require.ErrorIs(t, err, rillog.ErrCorrupt)
				}
				require.Equal(t, before, disk.Files())
			})
		})
	}
}

func TestACoordinatorsDirectoryDoesNotPassForAPlainStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, disk := twoStops(t)
		_, _, err := broker.Dir{Path: dir + "/coordinator", FS: disk}.Repair(t.Context())
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, "a coordinator's directory")
	})
}

func TestABackupHasTheMetadataOfACoordinatorOutsideTheDataDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		tree, err := watch.Open(t.Context(), watch.Config{Dir: "/metadata", FS: disk})
		require.NoError(t, err)
		b := open(t, disk, broker.Config{Coordinator: tree})
		sent := send(t, newProducer(t, b), "orders", 3, 10)
		var backup bytes.Buffer
		require.NoError(t, b.Backup(t.Context(), &backup))
		require.NoError(t, b.Close(t.Context()))
		requireVerifies(t, disk)

		require.Equal(t, sent, read(t, open(t, restored(t, backup.Bytes()), broker.Config{}), "orders", ""))
	})
}

func TestVerifyAndRestoreReportTheirProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t, simdisk.New(1), broker.Config{})
		send(t, newProducer(t, b), "orders", 3, 1000)
		var backup bytes.Buffer
		require.NoError(t, b.Backup(t.Context(), &backup))

		var last [2]int64
		d := broker.Dir{Path: dir, FS: simdisk.New(1), Progress: func(done, total int64) { last = [2]int64{done, total} }}
		requireFinished := func(err error) {
			require.NoError(t, err)
			require.Greater(t, last[0], int64(3000))
			require.Equal(t, last[1], last[0])
			last = [2]int64{}
		}
		requireFinished(d.Restore(t.Context(), &backup))
		_, err := d.Verify(t.Context())
		requireFinished(err)
	})
}
