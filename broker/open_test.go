package broker_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/properties"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/test/exhaustive"
)

func TestEverythingSurvivesARestart(t *testing.T) {
	for name, restart := range map[string]func(*testing.T, *broker.Broker, *simdisk.Disk) *simdisk.Disk{
		"close": func(t *testing.T, b *broker.Broker, disk *simdisk.Disk) *simdisk.Disk {
			require.NoError(t, b.Close(t.Context()))
			assert.Zero(t, disk.OpenFiles())
			return disk
		},
		"kill":      func(_ *testing.T, _ *broker.Broker, disk *simdisk.Disk) *simdisk.Disk { return disk.Kill() },
		"power cut": func(_ *testing.T, _ *broker.Broker, disk *simdisk.Disk) *simdisk.Disk { return disk.PowerOff() },
	} {
		for _, inCoordinator := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/offsets in coordinator=", inCoordinator), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, disk := t.Context(), simdisk.New(1)
					cfg := broker.Config{Groups: broker.Groups{OffsetsPartitions: 2, OffsetsInCoordinator: inCoordinator}}
					b := open(t, disk, cfg)
					admin, p := b.Controller(), newProducer(t, b)
					require.NoError(t, admin.CreateTopic(ctx, controller.Topic{Name: "orders", Partitions: 2}))
					require.NoError(t, admin.IncreasePartitions(ctx, "orders", 3))
					require.NoError(t, admin.ReconfigureTopic(ctx, "orders", map[string]string{"retention.ms": "-1"}))
					sent := send(t, p, "orders", 9, 10)
					require.Equal(t, sent, read(t, b, "orders", "billing"))
					// A topic may share its name with one of the directory's own files.
					send(t, p, "coordinator", 3, 10)
					_, err := admin.DeleteRecords(ctx, "coordinator", 0, 2)
					require.NoError(t, err)
					send(t, p, "gone", 1, 10)
					require.NoError(t, admin.DeleteTopic(ctx, "gone"))
					before, err := admin.DescribeTopic(ctx, "orders")
					require.NoError(t, err)
					settings, err := admin.TopicSettings(ctx, "orders")
					require.NoError(t, err)

					b = open(t, restart(t, b, disk), cfg)
					part, err := b.Partition("coordinator", 0)
					require.NoError(t, err, "Open returned before the broker was ready")
					assert.EqualValues(t, 2, part.Offsets().Start)
					assert.EqualValues(t, 3, part.Offsets().HighWatermark)
					after, err := b.Controller().DescribeTopic(ctx, "orders")
					require.NoError(t, err)
					assert.Equal(t, before.ID, after.ID)
					assert.Len(t, after.Partitions, 3)
					settingsAfter, err := b.Controller().TopicSettings(ctx, "orders")
					require.NoError(t, err)
					assert.Equal(t, settings, settingsAfter)
					_, err = b.Partition("gone", 0)
					require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
					assert.Equal(t, sent, read(t, b, "orders", ""))
					more := send(t, newProducer(t, b), "orders", 2, 20)
					assert.Equal(t, more, read(t, b, "orders", "billing"))
				})
			})
		}
	}
}

func TestASecondOpenIsRefusedAndHarmsNothing(t *testing.T) {
	cfg := broker.Config{Dir: filepath.Join(t.TempDir(), "not", "yet there")}
	b, err := broker.Open(t.Context(), cfg)
	require.NoError(t, err)
	closeAtEnd(t, b)
	for range 2 {
		_, err = broker.Open(t.Context(), cfg)
		require.ErrorIs(t, err, rillog.ErrLocked)
		require.ErrorContains(t, err, "yet there")
	}
	sent := send(t, newProducer(t, b), "orders", 2, 10)
	require.NoError(t, b.Close(t.Context()))

	b, err = broker.Open(t.Context(), cfg)
	require.NoError(t, err)
	closeAtEnd(t, b)
	assert.Equal(t, sent, read(t, b, "orders", ""))
}

func TestARelativeDirectoryOutlastsAChangeOfDirectory(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	t.Chdir(home)
	b, err := broker.Open(t.Context(), broker.Config{Dir: "data"})
	require.NoError(t, err)
	t.Chdir(elsewhere)
	send(t, newProducer(t, b), "orders", 1, 10)
	require.NoError(t, b.Close(t.Context()))
	assert.DirExists(t, filepath.Join(home, "data", "orders-0"))
	strays, err := os.ReadDir(elsewhere)
	require.NoError(t, err)
	assert.Empty(t, strays)
}

// usedDisk holds a closed directory of broker 7, with records in topic orders.
func usedDisk(t *testing.T) (*simdisk.Disk, stored) {
	disk := simdisk.New(1)
	b := open(t, disk, broker.Config{ID: 7})
	sent := send(t, newProducer(t, b), "orders", 3, 10)
	require.NoError(t, b.Close(t.Context()))
	return disk, sent
}

func TestNewerOrDamagedFilesAreRefusedAndLoseNothing(t *testing.T) {
	const newer = "version=2\nsomething=else\n"
	for _, c := range []struct {
		file, content string
		want          error
	}{
		{"format", "rillog 2\n", rillog.ErrNewerFormat},
		{"coordinator/format", "rillog 2\n", rillog.ErrNewerFormat},
		{"broker.properties", fmt.Sprintf("%scrc32=%08x\n", newer, crc32.ChecksumIEEE([]byte(newer))), rillog.ErrNewerFormat},
		{"broker.properties", "version=1\ncluster.id=x\nnode.id=3\ncrc32=00000000\n", rillog.ErrCorrupt},
		{"broker.properties", "crc32=00000000\n", rillog.ErrCorrupt},
		{"broker.properties", "", rillog.ErrCorrupt},
	} {
		synctest.Test(t, func(t *testing.T) {
			disk, sent := usedDisk(t)
			path := filepath.Join(dir, c.file)
			original, err := vfs.ReadFile(disk, path)
			require.NoError(t, err)
			require.NoError(t, vfs.WriteFile(disk, path, []byte(c.content)))
			_, err = tryOpen(t, disk, broker.Config{})
			require.ErrorIs(t, err, c.want, c.file)

			require.NoError(t, vfs.WriteFile(disk, path, original))
			assert.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
		})
	}
}

func TestADirectoryKeepsItsBrokerID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		zero, err := properties.Parse(map[string]string{"broker.id": "0"})
		require.NoError(t, err)
		assert.EqualValues(t, 1, open(t, simdisk.New(1), broker.Config{}).ID())
		assert.EqualValues(t, 0, open(t, simdisk.New(1), zero.Config).ID())

		disk, sent := usedDisk(t)
		for _, cfg := range []broker.Config{{ID: 8}, zero.Config} {
			_, err = tryOpen(t, disk, cfg)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, fmt.Sprintf("node.id is %d, but the directory belongs to broker 7", cfg.ID))
		}
		b := open(t, disk, broker.Config{})
		assert.EqualValues(t, 7, b.ID())
		assert.Equal(t, sent, read(t, b, "orders", ""))
	})
}

func TestALostBrokerIDIsNotGuessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, sent := usedDisk(t)
		require.NoError(t, disk.Remove(dir+"/broker.properties"))
		_, err := tryOpen(t, disk, broker.Config{})
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.NoError(t, open(t, disk, broker.Config{ID: 7}).Close(t.Context()))
		assert.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
	})
}

func TestADirectoryOfApacheKafkaIsLeftAsItIs(t *testing.T) {
	disk := simdisk.New(1)
	require.NoError(t, vfs.MkdirAll(disk, dir))
	require.NoError(t, vfs.WriteFile(disk, dir+"/meta.properties", []byte("version=1\n")))
	_, err := tryOpen(t, disk, broker.Config{})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
	require.ErrorContains(t, err, "Apache Kafka")
	assert.Equal(t, []string{dir + "/meta.properties"}, disk.Files())
}

func openCoordinator(t *testing.T, disk *simdisk.Disk) coordinator.Coordinator {
	coord, err := watch.Open(t.Context(), watch.Config{Dir: "/elsewhere", FS: disk})
	require.NoError(t, err)
	return coord
}

func TestADirectoryRefusesAnotherClustersCoordinator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The other cluster has a topic of the same name, on a broker of the same id.
		otherDisk := simdisk.New(2)
		other := open(t, otherDisk, broker.Config{ID: 7, Coordinator: openCoordinator(t, otherDisk)})
		send(t, newProducer(t, other), "orders", 1, 10)
		require.NoError(t, other.Close(t.Context()))
		assert.NotContains(t, otherDisk.Files(), dir+"/coordinator/format")

		disk, sent := usedDisk(t)
		files := disk.Files()
		for _, coordinatorDisk := range []*simdisk.Disk{otherDisk, simdisk.New(3)} {
			_, err := tryOpen(t, disk, broker.Config{Coordinator: openCoordinator(t, coordinatorDisk)})
			require.ErrorContains(t, err, "cluster id does not match")
			assert.Zero(t, coordinatorDisk.OpenFiles(), "the coordinator was left open")
		}
		assert.Equal(t, files, disk.Files())
		assert.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
	})
}

func TestInvalidConfigsAreRefusedByNameBeforeTheDiskIsTouched(t *testing.T) {
	for want, cfg := range map[string]broker.Config{
		"node.id is negative":                  {ID: -1},
		"num.partitions is 10001":              {Partitions: 10_001},
		`did you mean "retention.ms"`:          {TopicDefaults: map[string]string{"retension.ms": "1"}},
		"max.connections is negative":          {Limits: broker.Limits{Connections: -1}},
		"group.max.session.timeout.ms":         {Groups: broker.Groups{MaxSessionTimeout: time.Second}},
		"is not HOST:PORT":                     {AdvertisedAddr: "localhost"},
		"clients cannot connect to a wildcard": {AdvertisedAddr: "0.0.0.0:9092"},
	} {
		disk := simdisk.New(1)
		cfg.Listener = listen(t)
		_, err := tryOpen(t, disk, cfg)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, want)
		assert.Empty(t, disk.Files())
		require.ErrorIs(t, cfg.Listener.Close(), net.ErrClosed, "the listener was left open")
	}
	_, err := broker.Open(t.Context(), broker.Config{})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
}

func TestAnOpenThatFailsAtAnyCallReleasesEverything(t *testing.T) {
	for failAt, reached := int64(1), true; reached && !t.Failed(); failAt += exhaustive.Step[int64](5) {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(uint64(failAt))
			var calls atomic.Int64
			disk.Intercept(func(simdisk.Op) error {
				if calls.Add(1) == failAt {
					return syscall.EIO
				}
				return nil
			})
			b, err := tryOpen(t, disk, broker.Config{})
			reached = calls.Load() >= failAt
			if err == nil {
				_ = b.Close(t.Context()) // it may be the one to meet the failure
			} else {
				require.ErrorIs(t, err, rillog.ErrStorage, "call %d", failAt)
			}
			require.Zero(t, disk.OpenFiles(), "call %d", failAt)
			disk.Intercept(nil)
			send(t, newProducer(t, open(t, disk, broker.Config{})), "orders", 1, 10)
		})
	}
}

func TestOpenGivesUpOnAStalledDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		resume := stall(disk, simdisk.Sync)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := broker.Open(ctx, broker.Config{Dir: dir, FS: disk})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		resume()
		synctest.Wait()
		assert.Zero(t, disk.OpenFiles())

		ctx, cancel = context.WithCancel(t.Context())
		b, err := broker.Open(ctx, broker.Config{Dir: dir, FS: disk})
		require.NoError(t, err)
		closeAtEnd(t, b)
		cancel() // it limits only the opening
		send(t, newProducer(t, b), "orders", 1, 10)
	})
}

func TestTopicSettingsOfTheBrokerTakeEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := open(t, simdisk.New(1), broker.Config{
			DisableAutoCreate: true, DisableTopicDeletion: true, Partitions: 4,
			TopicDefaults: map[string]string{"max.message.bytes": "1000"},
		})
		p := newProducer(t, b)
		_, err := p.Send(t.Context(), rillog.Record{Topic: "orders"})
		require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)

		require.NoError(t, b.Controller().CreateTopic(t.Context(), controller.Topic{Name: "orders"}))
		require.ErrorContains(t, b.Controller().DeleteTopic(t.Context(), "orders"), "delete.topic.enable")
		_, err = p.Send(t.Context(), rillog.Record{Topic: "orders", Value: value(0, 1000)})
		require.ErrorIs(t, err, rillog.ErrRecordTooLarge)
		_, err = b.Partition("orders", 3)
		require.NoError(t, err)
		for _, index := range []int32{-1, 4} {
			_, err = b.Partition("orders", index)
			require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
		}
		_, err = b.Partition("../x", 0)
		require.ErrorIs(t, err, rillog.ErrInvalidTopic)
	})
}
