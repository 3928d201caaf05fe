package partition

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// fixture is a leading partition on a simulated disk.
type fixture struct {
	*Replica
	t    testingT
	disk *simdisk.Disk
}

// testingT is a *testing.T or a *rapid.T.
type testingT interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Context() context.Context
}

func newFixture(t testingT, settings map[string]string) *fixture {
	cfg, err := topicconfig.Parse(settings)
	require.NoError(t, err)
	f := &fixture{t: t}
	f.open(simdisk.New(1), Role{TopicPartition: rillog.TopicPartition{Topic: "t"}, TopicID: rillog.TopicID{1}, Leader: 1, Config: cfg})
	return f
}

func (f *fixture) open(disk *simdisk.Disk, role Role) {
	store, err := log.Open(f.t.Context(), "/data", log.StoreConfig{FS: disk})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = store.Close(context.Background()) }) // its disk may be dead
	f.disk = disk
	opened, err := Open(f.t.Context(), newHost(store, 1), role)
	require.NoError(f.t, err)
	f.Replica = opened
}

func (f *fixture) restart(clean bool) {
	if clean {
		require.NoError(f.t, f.host.store.Close(f.t.Context()))
	}
	role := f.Role()
	role.LeaderEpoch++
	f.open(f.disk.PowerOff(), role)
}

func (f *fixture) encode(from batch.Producer, timestamp int64, keys ...string) batch.Batch {
	var b batch.Builder
	for _, key := range keys {
		batch.Add(&b, timestamp, []byte(key), []byte("value"), nil)
	}
	encoded, err := b.Finish(from, batch.None, nil)
	require.NoError(f.t, err)
	return encoded
}

func (f *fixture) append(b []byte) (Appended, error) {
	return f.Append(f.t.Context(), AppendRequest{Batch: b, LeaderEpoch: AnyEpoch})
}

// send commits two records, and returns the first one's offset.
func (f *fixture) send(id int64, epoch int16, sequence int32) (int64, error) {
	a, err := f.append(f.encode(batch.Producer{ID: id, Epoch: epoch, Sequence: sequence}, time.Now().UnixMilli(), "a", "b"))
	if err != nil {
		require.EqualValues(f.t, -1, a.First)
		return -1, err
	}
	return a.First, f.Await(f.t.Context(), a)
}

func (f *fixture) wantAt(offset, id int64, epoch int16, sequence int32) {
	f.t.Helper()
	got, err := f.send(id, epoch, sequence)
	require.NoError(f.t, err)
	require.Equal(f.t, offset, got)
}

func (f *fixture) wantRefused(kind error, id int64, epoch int16, sequence int32) {
	f.t.Helper()
	end := f.Offsets().End
	_, err := f.send(id, epoch, sequence)
	require.ErrorIs(f.t, err, kind)
	require.Equal(f.t, end, f.Offsets().End)
}

func (f *fixture) stallSyncs() (release func()) {
	gate := make(chan struct{})
	f.disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Sync && strings.Contains(op.Path, "journal") {
			<-gate
		}
		return nil
	})
	return func() { close(gate) }
}

func TestARetryGetsItsFirstOffsetWhateverHappenedBetween(t *testing.T) {
	pass := func() CleanupPass { return CleanupPass{Now: time.Now().UnixMilli()} }
	for name, between := range map[string]func(*fixture){
		"nothing":    func(*fixture) {},
		"restart":    func(f *fixture) { f.restart(true) },
		"power loss": func(f *fixture) { f.restart(false) },
		"deletion and power loss": func(f *fixture) {
			start, err := f.Delete(f.t.Context(), -1)
			require.NoError(f.t, err)
			require.EqualValues(f.t, 60, start)
			f.restart(false)
		},
		"compaction and power loss": func(f *fixture) {
			size := f.Size()
			require.NoError(f.t, f.Compact(f.t.Context(), pass()))
			require.Less(f.t, f.Size(), size/2)
			f.restart(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, map[string]string{"cleanup.policy": "compact,delete", "segment.bytes": "1024"})
			for i := range int32(30) {
				if i < 6 {
					f.wantAt(int64(2*i), 7, 0, 2*i)
				} else {
					f.wantAt(int64(2*i), -1, -1, -1)
				}
			}
			between(f)
			for i := int32(1); i < 6; i++ {
				f.wantAt(int64(2*i), 7, 0, 2*i)
			}
			f.wantRefused(rillog.ErrOutOfOrderSequence, 7, 0, 0)
			f.wantAt(60, 7, 0, 12)
		})
	}
}

func TestSequencesBeginAtZeroAndResetOnlyWithANewEpoch(t *testing.T) {
	f := newFixture(t, nil)
	f.wantRefused(rillog.ErrUnknownProducerID, 7, 0, 2)
	f.wantAt(0, 7, 0, 0)
	f.wantRefused(rillog.ErrOutOfOrderSequence, 7, 0, 4)
	f.wantRefused(rillog.ErrOutOfOrderSequence, 7, 1, 2)
	f.wantAt(2, 7, 1, 0)
	f.wantRefused(rillog.ErrInvalidProducerEpoch, 7, 0, 2)
}

func TestAnExpiredProducerCarriesOnAndItsSequenceWraps(t *testing.T) {
	f := newFixture(t, nil)
	f.wantAt(0, 7, 0, 0)
	require.NoError(t, f.ApplyRetention(t.Context(), CleanupPass{Now: time.Now().Add(25 * time.Hour).UnixMilli()}))
	f.restart(true)
	f.wantRefused(rillog.ErrUnknownProducerID, 8, 0, 2)
	f.wantAt(2, 7, 0, math.MaxInt32)
	f.wantAt(4, 7, 0, 1)
	f.wantAt(2, 7, 0, math.MaxInt32)
}

func TestTheProducerTableIsBounded(t *testing.T) {
	f, ps := &fixture{t: t}, new(producers)
	for id := range int64(maxProducers + 1) {
		b := f.encode(batch.Producer{ID: id}, 0, "k")
		b.Place(id, 0)
		ps.record(b, 0)
	}
	require.LessOrEqual(t, len(ps.byID), maxProducers)
	require.Nil(t, ps.byID[0])
	again, ok := decodeProducers(ps.encode(), ps.end)
	require.True(t, ok)
	require.Equal(t, *ps, again)
}

func TestNothingIsShownAcknowledgedOrExpiredBeforeItIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"retention.ms": "0"})
		f.wantAt(0, 7, 0, 0)
		release := f.stallSyncs()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range 2 { // the second is a retry
			a, err := f.append(f.encode(batch.Producer{ID: 7, Sequence: 2}, 5, "c"))
			require.NoError(t, err)
			require.ErrorIs(t, f.Await(ctx, a), rillog.ErrOutcomeUnknown)
		}
		require.NoError(t, f.ApplyRetention(t.Context(), CleanupPass{Now: time.Now().UnixMilli()}))
		require.Equal(t, Offsets{0, 2, 3}, f.Offsets())
		got, err := f.Fetch(t.Context(), FetchRequest{Offset: 2, MaxBytes: 1000, LeaderEpoch: AnyEpoch})
		require.NoError(t, err)
		require.Empty(t, got.Batches)
		var keys []string
		for e, err := range NewHolder(f.Replica).Partition().Read(t.Context(), 0) {
			require.NoError(t, err)
			keys = append(keys, string(e.Key))
		}
		require.Equal(t, []string{"a", "b"}, keys)
		_, err = f.Delete(t.Context(), 3)
		require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)

		release()
		synctest.Wait()
		require.NoError(t, f.ApplyRetention(t.Context(), CleanupPass{Now: time.Now().UnixMilli()}))
		require.Equal(t, Offsets{3, 3, 3}, f.Offsets())
	})
}

func TestAChangeOfEpochEndsAWaitAsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, nil)
		f.wantAt(0, 7, 0, 0)
		defer f.stallSyncs()()
		result := make(chan error)
		go func() {
			_, err := f.send(7, 0, 2)
			result <- err
		}()
		synctest.Wait()
		old, role := f.Role(), f.Role()
		role.LeaderEpoch++
		require.NoError(t, f.SetRole(t.Context(), role))
		require.ErrorIs(t, <-result, rillog.ErrOutcomeUnknown)
		require.ErrorIs(t, f.SetRole(t.Context(), old), rillog.ErrFencedLeaderEpoch)
		for epoch, want := range map[int32]error{0: rillog.ErrFencedLeaderEpoch, 2: rillog.ErrUnknownLeaderEpoch} {
			_, err := f.Fetch(t.Context(), FetchRequest{LeaderEpoch: epoch})
			require.ErrorIs(t, err, want)
		}
	})
}

func TestBadBatchesAreRefusedByName(t *testing.T) {
	f := newFixture(t, map[string]string{"cleanup.policy": "compact", "max.message.bytes": "200", "message.timestamp.before.max.ms": "60000"})
	now := time.Now().UnixMilli()
	good := func() batch.Batch { return f.encode(batch.NoProducer(), now, "a", "b") }
	patched := func(at int, to byte, fixChecksum bool) []byte {
		b := good()
		if b[at] = to; fixChecksum {
			b.SetProducer(batch.NoProducer())
		}
		return b
	}
	var keyless batch.Builder
	batch.Add(&keyless, now, nil, nil, nil)
	withoutKey, err := keyless.Finish(batch.NoProducer(), batch.None, nil)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		batch []byte
		want  error
	}{
		"nothing":           {nil, rillog.ErrInvalidRecord},
		"cut short":         {good()[:70], rillog.ErrInvalidRecord},
		"two batches":       {slices.Concat(good(), good()), rillog.ErrInvalidRecord},
		"old format":        {patched(16, 1, false), rillog.ErrInvalidRecord},
		"bad checksum":      {patched(70, 0xff, false), rillog.ErrCorrupt},
		"control":           {patched(22, 0x20, true), rillog.ErrInvalidRecord},
		"transactional":     {patched(22, 0x10, true), rillog.ErrInvalidTransactionState},
		"unknown codec":     {patched(22, 7, true), rillog.ErrUnsupportedCompression},
		"not really gzip":   {patched(22, 1, true), rillog.ErrCorrupt},
		"wrong count":       {patched(60, 3, true), rillog.ErrInvalidRecord},
		"repeated offset":   {patched(64, 2, true), rillog.ErrInvalidRecord},
		"no records":        {batch.Empty(0, 5, 0), rillog.ErrInvalidRecord},
		"no key":            {withoutKey, rillog.ErrInvalidRecord},
		"negative sequence": {f.encode(batch.Producer{ID: 1, Sequence: -1}, now, "a"), rillog.ErrInvalidRecord},
		"oversize":          {f.encode(batch.NoProducer(), now, strings.Repeat("k", 200)), rillog.ErrRecordTooLarge},
		"far ahead":         {f.encode(batch.NoProducer(), now+2*time.Hour.Milliseconds(), "a"), rillog.ErrInvalidTimestamp},
		"far back":          {f.encode(batch.NoProducer(), 1, "a"), rillog.ErrInvalidTimestamp},
	} {
		_, err := f.append(c.batch)
		require.ErrorIs(t, err, c.want, name)
	}
	require.Zero(t, f.Offsets().End)
}

func TestOffsetsAreFoundByTimeAndEpoch(t *testing.T) {
	f := newFixture(t, nil)
	for _, timestamp := range []int64{100, 300, 200} {
		b := f.encode(batch.NoProducer(), timestamp, "a")
		b.SetMaxTimestamp(1, true) // some clients leave the header wrong
		a, err := f.append(b)
		require.NoError(t, err)
		require.NoError(t, f.Await(t.Context(), a))
		f.restart(false)
	}
	for timestamp, want := range map[int64]Found{
		kafka.LookupStart:           {Offset: 0, Timestamp: -1, LeaderEpoch: 0},
		kafka.LookupEnd:             {Offset: 3, Timestamp: -1, LeaderEpoch: 3},
		kafka.LookupLatestTimestamp: {Offset: 1, Timestamp: 300, LeaderEpoch: 1},
		100:                         {Offset: 0, Timestamp: 100, LeaderEpoch: 0},
		101:                         {Offset: 1, Timestamp: 300, LeaderEpoch: 1},
		301:                         {Offset: -1, Timestamp: -1, LeaderEpoch: -1},
	} {
		got, err := f.Lookup(t.Context(), LookupRequest{Timestamp: timestamp, LeaderEpoch: AnyEpoch})
		require.NoError(t, err)
		require.Equal(t, want, got, "timestamp %d", timestamp)
	}
	for epoch, want := range map[int32]int64{0: 1, 2: 3, 3: 3, 4: -1} {
		got, err := f.EpochEnd(EpochQuery{Epoch: epoch, LeaderEpoch: AnyEpoch})
		require.NoError(t, err)
		require.Equal(t, want, got.Offset, "epoch %d", epoch)
	}
}

func TestLogAppendTimeReplacesTheProducers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, map[string]string{"message.timestamp.type": "LogAppendTime", "flush.ms": "1000"})
		a, err := f.append(f.encode(batch.NoProducer(), 5, "a"))
		require.NoError(t, err)
		require.Equal(t, time.Now().UnixMilli(), a.AppendTime)
		require.Equal(t, Offsets{0, 1, 1}, f.Offsets(), "a topic that opted out commits at once")
		e, err := f.log.Entry(t.Context(), 0)
		require.NoError(t, err)
		require.Equal(t, a.AppendTime, e.Timestamp.UnixMilli())
	})
}

// newHost is that of a broker which always serves, and ignores what its replicas report.
func newHost(store *log.Store, brokerID int32) *Host {
	return NewHost(store, brokerID, Hooks{
		ScheduleReview: func(rillog.TopicPartition, bool) {},
		Damaged:        func(Ref, error) {},
		Session:        func() (int64, bool, <-chan struct{}) { return 1, true, nil },
	})
}

// readErr reads the whole partition, and returns the error that ended that.
func (f *fixture) readErr() (err error) {
	for _, err = range NewHolder(f.Replica).Partition().Read(f.t.Context(), 0) {
	}
	return err
}
