package replica

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

func start(ctx context.Context, t *testing.T, disk *simdisk.Disk) *Manager {
	return startAs(ctx, t, disk, Broker{ID: 1, View: metadata.NewView()}, Config{})
}

func role(t *testing.T, id byte, index int32, settings map[string]string) partition.Role {
	cfg, err := topicconfig.Parse(settings)
	require.NoError(t, err)
	return partition.Role{TopicPartition: rillog.TopicPartition{Topic: "t", Partition: index}, TopicID: rillog.TopicID{id}, Leader: 1, Config: cfg}
}

func assign(t *testing.T, m *Manager, roles ...partition.Role) {
	require.NoError(t, errors.Join(m.Assign(t.Context(), roles)...))
}

func send(t *testing.T, m *Manager, r partition.Role) {
	var b batch.Builder
	batch.Add(&b, m.store.Clock()().UnixMilli(), []byte("k"), make([]byte, 600), nil)
	encoded, err := b.Finish(batch.NoProducer(), batch.None, nil)
	require.NoError(t, err)
	p, err := m.Partition(r.TopicPartition)
	require.NoError(t, err)
	a, err := p.Append(t.Context(), partition.AppendRequest{Batch: encoded, LeaderEpoch: partition.AnyEpoch})
	require.NoError(t, err)
	require.NoError(t, p.Await(t.Context(), a))
}

func startOffset(t *testing.T, m *Manager, r partition.Role) int64 {
	synctest.Wait()
	p, err := m.Partition(r.TopicPartition)
	require.NoError(t, err)
	return p.Offsets().Start
}

func fetchSet(minBytes, maxBytes int, roles ...partition.Role) FetchSet {
	set := FetchSet{MinBytes: minBytes, MaxBytes: maxBytes, MaxWait: time.Minute}
	for _, r := range roles {
		set.Parts = append(set.Parts, FetchPart{TopicPartition: r.TopicPartition, TopicID: r.TopicID, MaxBytes: 1 << 20, LeaderEpoch: partition.AnyEpoch})
	}
	return set
}

func TestAParkedFetchIsWokenByWhatConcernsIt(t *testing.T) {
	a, b := role(t, 1, 0, nil), role(t, 1, 1, nil)
	for name, c := range map[string]struct {
		minBytes int
		event    func(*testing.T, *Manager)
		waited   time.Duration
		err      error
		hasData  bool
	}{
		"an append":     {1, func(t *testing.T, m *Manager) { send(t, m, b) }, 0, nil, true},
		"too few bytes": {5000, func(t *testing.T, m *Manager) { send(t, m, b) }, time.Minute, nil, true},
		"nothing":       {1, func(*testing.T, *Manager) {}, time.Minute, nil, false},
		"a deletion": {1, func(t *testing.T, m *Manager) {
			require.NoError(t, m.Stop(t.Context(), []partition.Stop{{TopicPartition: b.TopicPartition, TopicID: b.TopicID, Delete: true}})[0])
		}, 0, rillog.ErrNotLeader, false},
		"closing": {1, func(t *testing.T, m *Manager) { require.NoError(t, m.Close(t.Context())) }, 0, rillog.ErrClosed, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := start(t.Context(), t, simdisk.New(1))
				assign(t, m, a, b)
				set, began, done := fetchSet(c.minBytes, 1<<20, a, b), time.Now(), make(chan error)
				go func() { done <- m.Fetch(t.Context(), set) }()
				synctest.Wait()
				c.event(t, m)
				err := <-done
				require.ErrorIs(t, errors.Join(err, set.Parts[1].Err), c.err)
				require.Equal(t, c.waited, time.Since(began))
				require.Equal(t, c.hasData, len(set.Parts[1].Batches) > 0)
			})
		})
	}
}

func TestOnlyTheFirstBatchOfAFetchMayExceedItsLimit(t *testing.T) {
	m, a, b := start(t.Context(), t, simdisk.New(1)), role(t, 1, 0, nil), role(t, 1, 1, nil)
	assign(t, m, a, b)
	send(t, m, a)
	send(t, m, b)
	set := fetchSet(1, 10, a, b, role(t, 2, 0, nil))
	require.NoError(t, m.Fetch(t.Context(), set))
	require.NotEmpty(t, set.Parts[0].Batches)
	require.Empty(t, set.Parts[1].Batches)
	require.EqualValues(t, 1, set.Parts[1].HighWatermark)
	require.ErrorIs(t, set.Parts[2].Err, rillog.ErrUnknownTopicID)
}

func TestDataIsDeletedOnlyUnderItsOwnTopicID(t *testing.T) {
	disk, old, fresh := simdisk.New(1), role(t, 1, 0, nil), role(t, 2, 0, nil)
	m := start(t.Context(), t, disk)
	assign(t, m, old)
	send(t, m, old)
	disk = disk.PowerOff()
	m = start(t.Context(), t, disk)
	remove := func(r partition.Role) {
		require.NoError(t, m.Stop(t.Context(), []partition.Stop{{TopicPartition: r.TopicPartition, TopicID: r.TopicID, Delete: true}})[0])
	}
	remove(fresh)
	require.Equal(t, []string{"t-0"}, m.store.Names())
	remove(old)
	require.Empty(t, m.store.Names())
	assign(t, m, fresh)
	send(t, m, fresh)
	remove(old)
	require.Equal(t, []string{"t-0"}, m.store.Names())
}

func TestAJumpOfTheWallClockDoesNotExpireRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var skew atomic.Int64
		disk := simdisk.New(1)
		now := func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
		m, r := startOn(t.Context(), t, log.StoreConfig{FS: disk, Clock: now}, Broker{ID: 1, View: metadata.NewView()}, Config{}), role(t, 1, 0, map[string]string{"retention.ms": "3600000"})
		assign(t, m, r)
		send(t, m, r)
		for _, jump := range []time.Duration{-time.Hour, 365 * 24 * time.Hour, 0} {
			skew.Store(int64(jump))
			time.Sleep(10 * time.Minute)
			require.Zero(t, startOffset(t, m, r), "after a jump of %v", jump)
		}
		time.Sleep(time.Hour)
		require.EqualValues(t, 1, startOffset(t, m, r), "retention still runs")
	})
}

func TestNewSettingsApplyToRunningReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, r := start(t.Context(), t, simdisk.New(1)), role(t, 1, 0, nil)
		assign(t, m, r)
		m.Configure("t", role(t, 1, 0, map[string]string{"segment.bytes": "1024", "retention.bytes": "1000"}).Config)
		for range 5 {
			send(t, m, r)
		}
		time.Sleep(DefaultRetentionCheckInterval)
		require.EqualValues(t, 3, startOffset(t, m, r))
	})
}

func openStore(ctx context.Context, t *testing.T, cfg log.StoreConfig) *log.Store {
	store, err := log.Open(ctx, "/data", cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close(context.Background()) }) // its disk may be dead
	return store
}

func startAs(ctx context.Context, t *testing.T, disk *simdisk.Disk, b Broker, cfg Config) *Manager {
	return startOn(ctx, t, log.StoreConfig{FS: disk}, b, cfg)
}

func startOn(ctx context.Context, t *testing.T, store log.StoreConfig, b Broker, cfg Config) *Manager {
	m, err := Start(openStore(ctx, t, store), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close(context.Background())) })
	require.NoError(t, m.Attach(b))
	return m
}
