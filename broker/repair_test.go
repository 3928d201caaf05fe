package broker_test

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

const firstSegment = "/00000000000000000000.log"

func TestARepairedBrokerServesAllButTheDamagedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		ctx := t.Context()
		b := open(t, disk, broker.Config{})
		sent := send(t, newProducer(t, b), "orders", 5, 100)
		_, err := broker.Dir{Path: dir, FS: disk}.Verify(ctx)
		require.ErrorIs(t, err, rillog.ErrLocked)
		require.NoError(t, b.Close(ctx))
		requireVerifies(t, disk)

		segment := dir + "/orders-0" + firstSegment
		for name, at := range map[string]int64{segment: 450, dir + "/coordinator/checkpoint": 3, dir + "/broker.properties": 12} {
			require.NoError(t, disk.FlipBit(name, 8*at))
		}
		shown, err := broker.Dir{Path: dir, FS: disk}.Verify(ctx)
		require.NoError(t, err)
		require.Len(t, shown, 3)
		found, aside, err := broker.Dir{Path: dir, FS: disk}.Repair(ctx)
		require.NoError(t, err)
		require.Equal(t, shown, found)
		require.Contains(t, aside, segment+".1.aside")

		b = open(t, disk, broker.Config{ID: 1})
		delete(sent, rillog.Position{Offset: 2})
		require.Equal(t, sent, read(t, b, "orders", "readers"))
		require.Contains(t, send(t, newProducer(t, b), "orders", 1, 1), rillog.Position{Offset: 5})
		require.NoError(t, b.Close(ctx))
		requireVerifies(t, disk)
	})
}

func TestLostMetadataIsNotRepairedButARunningBrokerRewritesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, tree := simdisk.New(1), dir+"/coordinator/tree-0"+firstSegment
		b := open(t, disk, broker.Config{})
		sent := send(t, newProducer(t, b), "orders", 1, 1)
		time.Sleep(time.Minute) // for a checkpoint
		require.NoError(t, disk.FlipBit(tree, 8*70))
		time.Sleep(10 * time.Minute)
		require.NoError(t, b.Close(t.Context()))
		requireVerifies(t, disk)
		b = open(t, disk, broker.Config{})
		require.Equal(t, sent, read(t, b, "orders", ""))
		require.NoError(t, b.Close(t.Context()))

		snapshot := dir + "/coordinator/tree.snapshot"
		require.NoError(t, disk.FlipBit(snapshot, 80))
		before := disk.Files()
		found, _, err := broker.Dir{Path: dir, FS: disk}.Repair(t.Context())
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.Len(t, found, 1)
		require.Equal(t, snapshot, found[0].File)
		require.Equal(t, before, disk.Files())
	})
}

// scrubLog can be read while the broker writes it.
type scrubLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *scrubLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *scrubLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestTheScrubKeepsToItsRateAndNamesDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged scrubLog
		disk, segment := simdisk.New(1), dir+"/orders-0"+firstSegment
		b := open(t, disk, broker.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil)), Storage: broker.Storage{ScrubInterval: time.Minute, ScrubRate: 10 << 10}})
		send(t, newProducer(t, b), "orders", 4, 200<<10)
		require.NoError(t, disk.FlipBit(segment, 8*700<<10))
		time.Sleep(time.Minute + 55*time.Second)
		synctest.Wait()
		require.NotContains(t, logged.String(), "damage")
		time.Sleep(10 * time.Second)
		synctest.Wait()
		require.Contains(t, logged.String(), segment+" at byte 6")
	})
}

func TestAnUnreadableSegmentCountsAsDamagedUntilAScrubReadsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{Storage: broker.Storage{ScrubInterval: time.Minute}})
		send(t, newProducer(t, b), "orders", 1, 1)
		time.Sleep(30 * time.Second)
		for _, pass := range []struct {
			read    error
			damaged []string
		}{{syscall.EMFILE, nil}, {syscall.EIO, []string{"orders-0"}}, {syscall.EMFILE, []string{"orders-0"}}, {nil, nil}} {
			disk.Intercept(func(op simdisk.Op) error {
				if op.Kind == simdisk.Read && strings.HasSuffix(op.Path, "orders-0"+firstSegment) {
					return pass.read
				}
				return nil
			})
			time.Sleep(time.Minute)
			require.ElementsMatch(t, pass.damaged, b.Stats().Disk.Damaged, "reads give %v", pass.read)
		}
	})
}

func TestAFollowerThatTheScrubFindsDamagedCopiesItselfBack(t *testing.T) {
	cfg := brokertest.Config{Configure: func(_ int32, cfg *broker.Config) { cfg.Storage.ScrubInterval = 5 * time.Second }}
	brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 1, ReplicationFactor: 3})
		send(t, newProducer(t, c.Conn()), "orders", 2, 200<<10)
		c.Settle()
		leader := c.Leader("orders", 0)
		follower := c.Others(leader)[0]
		segment := c.Files(leader)[slices.IndexFunc(c.Files(leader), func(name string) bool { return strings.HasSuffix(name, "orders-0"+firstSegment) })]
		c.Damage(follower, "orders", 0)
		c.Await("the log to be set aside", func() bool { return strings.Contains(strings.Join(c.Files(follower), " "), ".aside") })
		c.Settle()
		require.True(t, bytes.Equal(c.ReadFile(leader, segment), c.ReadFile(follower, segment)))
	})
}

// sizedDisk knows its free space, as a real one does.
type sizedDisk struct {
	*simdisk.Disk
	size *atomic.Int64
}

func (d sizedDisk) Space(string) (free, total int64, ok bool) {
	return d.size.Load() - d.Used(), d.size.Load(), true
}

func TestOverItsBudgetABrokerRefusesRecordsAndNothingElse(t *testing.T) {
	for setting, storage := range map[string]broker.Storage{
		"disk.budget.bytes":   {BudgetBytes: 1 << 20},
		"disk.min.free.bytes": {MinFreeBytes: 98 << 20},
	} {
		t.Run(setting, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := sizedDisk{simdisk.New(1), new(atomic.Int64)}
				disk.size.Store(100 << 20)
				b, err := broker.Open(t.Context(), broker.Config{Dir: dir, Storage: storage, FS: disk})
				require.NoError(t, err)
				closeAtEnd(t, b)
				createTopic(t, b, "orders", map[string]string{"segment.bytes": "200000"})
				txns, err := producer.New(b, producer.Config{TransactionalID: "open"})
				require.NoError(t, err)
				closeAtEnd(t, txns)
				require.NoError(t, txns.Begin(t.Context()))
				sent := send(t, txns, "orders", 1, 1)

				p := newProducer(t, b)
				for _, size := range []int{150 << 10, 10 << 10, 500, 1} {
					for err = nil; err == nil; {
						var at rillog.Position
						if at, err = p.Send(t.Context(), rillog.Record{Topic: "orders", Value: value(0, size)}); err == nil {
							sent[at] = string(value(0, size))
						}
						require.Less(t, disk.Used(), int64(2<<20+256<<10))
					}
					require.ErrorIs(t, err, rillog.ErrDiskFull)
					require.ErrorContains(t, err, setting)
				}
				require.Greater(t, len(sent), 5)
				require.NoError(t, txns.Commit(t.Context()))
				require.Len(t, read(t, b, "orders", "readers"), len(sent))
				require.Empty(t, read(t, b, "orders", "readers"), "the group has committed")

				require.NoError(t, admin.New(b).ReconfigureTopic(t.Context(), "orders", map[string]string{"retention.bytes": "1"}))
				time.Sleep(time.Minute)
				send(t, p, "orders", 2, 150<<10)
			})
		})
	}
}
