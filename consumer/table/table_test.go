package table_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const accounts = "accounts"

func openTable[T any](t *testing.T, conn rillog.Conn, cfg table.Config) *table.Table[T] {
	t.Helper()
	tab, err := table.Open[T](t.Context(), conn, accounts, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tab.Close(t.Context())) })
	return tab
}

func mustAppend[T any](t *testing.T, tab *table.Table[T], key string, expected table.Version, values ...T) table.Version {
	t.Helper()
	version, err := tab.Append(t.Context(), key, expected, values...)
	require.NoError(t, err)
	return version
}

// events spells a history as value@version.
func events[T any](t *testing.T, history iter.Seq2[table.Entry[T], error]) (found []string) {
	t.Helper()
	for e, err := range history {
		require.NoError(t, err)
		if found = append(found, fmt.Sprint(e.Value, "@", e.Version)); e.Deleted {
			found[len(found)-1] = fmt.Sprint("deleted@", e.Version)
		}
	}
	return found
}

func errorOf[T any](_ T, err error) error { return err }

func newProducer(t *testing.T, conn rillog.Conn, cfg producer.Config) *producer.Producer {
	t.Helper()
	p, err := producer.New(conn, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close(t.Context())) })
	return p
}

func record(key, value string) rillog.Record {
	return rillog.Record{Topic: accounts, Key: []byte(key), Value: []byte(value)}
}

// onOneBroker runs a test in simulated time.
func onOneBroker(t *testing.T, test func(t *testing.T, c *brokertest.Cluster)) {
	brokertest.Run(t, brokertest.Config{Brokers: 1}, test)
}

func TestAKeyIsWrittenOnlyAtTheVersionExpected(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		ctx, tab := t.Context(), openTable[string](t, conn, table.Config{Partitions: 1})
		require.ErrorIs(t, errorOf(tab.Get(ctx, "ada")), table.ErrNotFound)
		require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", 1, "early")), table.ErrConflict)
		first := mustAppend(t, tab, "ada", table.Absent, "opened", "deposited")
		mustAppend(t, tab, "bob", table.Any, "opened")
		for _, stale := range []table.Version{table.Absent, first - 1, first + 1} {
			require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", stale, "lost", "too")), table.ErrConflict)
			require.ErrorIs(t, errorOf(tab.Delete(ctx, "ada", stale)), table.ErrConflict)
		}
		second := mustAppend(t, tab, "ada", first, "withdrew")
		entry, err := tab.Get(ctx, "ada")
		require.NoError(t, err)
		assert.Equal(t, table.Entry[string]{Key: "ada", Value: "withdrew", Version: second, Timestamp: entry.Timestamp}, entry)
		assert.False(t, entry.Timestamp.IsZero())

		deleted, err := tab.Delete(ctx, "ada", second)
		require.NoError(t, err)
		require.ErrorIs(t, errorOf(tab.Get(ctx, "ada")), table.ErrNotFound)
		require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", second, "lost")), table.ErrConflict)
		_, err = tab.Delete(ctx, "ada", deleted)
		require.NoError(t, err)
		mustAppend(t, tab, "ada", table.Absent, "reopened")
		assert.Equal(t, []string{"opened@1", "deposited@2", "withdrew@4", "deleted@5", "deleted@6", "reopened@7"}, events(t, tab.History(ctx, "ada")))
		assert.Equal(t, []string{"deleted@6", "reopened@7"}, events(t, tab.HistoryFrom(ctx, "ada", 6)))
		assert.Empty(t, events(t, tab.History(ctx, "eve")))

		require.NoError(t, tab.Close(ctx))
		require.ErrorIs(t, errorOf(tab.Get(ctx, "ada")), rillog.ErrClosed)
		require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", table.Any, "late")), rillog.ErrClosed)
	})
}

func TestConcurrentWritersLoseNoUpdateAndShareBatches(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		const writers, rounds = 24, 5
		ctx, keys := t.Context(), []string{"a", "b", "c"}
		tabs := []*table.Table[int]{openTable[int](t, c.Conn(), table.Config{Partitions: 2}), openTable[int](t, c.Conn(), table.Config{})}
		var running sync.WaitGroup
		for i := range writers {
			running.Go(func() {
				tab, key := tabs[i%2], keys[i%3]
				for done := 0; done < rounds; {
					e, _ := tab.Get(ctx, key)
					if _, err := tab.Append(ctx, key, e.Version, e.Value+1); !errors.Is(err, table.ErrConflict) {
						assert.NoError(t, err)
						done++
					}
				}
			})
		}
		running.Wait()
		for _, key := range keys {
			want := 1
			for e, err := range tabs[0].History(ctx, key) {
				require.NoError(t, err)
				require.Equal(t, want, e.Value)
				want++
			}
			assert.Equal(t, writers/len(keys)*rounds, want-1)
		}

		var syncs atomic.Int64
		c.InterceptDisk(c.IDs()[0], func(op, _ string) error {
			if op == "sync" {
				syncs.Add(1)
			}
			return nil
		})
		for i := range 200 {
			running.Go(func() { assert.NoError(t, errorOf(tabs[0].Append(ctx, fmt.Sprint("new", i), table.Absent, i))) })
		}
		running.Wait()
		assert.Positive(t, syncs.Load())
		assert.Less(t, syncs.Load(), int64(100))
	})
}

func TestEachOfManyConditionsInARequestGetsItsOwnAnswer(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		tab := openTable[int](t, c.Conn(), table.Config{Partitions: 1})
		// The writes gather behind the first one's sync.
		c.InterceptDisk(c.IDs()[0], func(op, _ string) error {
			if op == "sync" {
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		var writers sync.WaitGroup
		for i := range 300 {
			writers.Go(func() {
				key := fmt.Sprint("key", i)
				version, err := tab.Append(t.Context(), key, table.Absent, i)
				assert.NoError(t, err) //nolint:testifylint // not on the test's goroutine
				expected := []table.Version{version, version + 1, table.Absent}[i%3]
				if _, err = tab.Append(t.Context(), key, expected, i); expected == version {
					assert.NoError(t, err, key)
				} else {
					assert.ErrorIs(t, err, table.ErrConflict, key)
				}
			})
		}
		writers.Wait()
	})
}

func TestAWriteThatIsRefusedTakesNoOtherWithIt(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		tab := openTable[[]byte](t, c.Conn(), table.Config{Partitions: 1, Settings: map[string]string{"max.message.bytes": "1000"}})
		var running sync.WaitGroup
		for i := range 60 {
			running.Go(func() {
				key, expected, size, want := fmt.Sprint(i), table.Absent, 10, error(nil)
				if i%3 == 1 {
					expected, want = 1000, table.ErrConflict
				} else if i%10 == 2 {
					size, want = 1000, rillog.ErrRecordTooLarge
				}
				version, err := tab.Append(t.Context(), key, expected, make([]byte, size), nil)
				assert.ErrorIs(t, err, want)                        //nolint:testifylint // not on the test's goroutine
				assert.NotErrorIs(t, err, rillog.ErrOutcomeUnknown) //nolint:testifylint // not on the test's goroutine
				e, err := tab.Get(t.Context(), key)
				assert.Equal(t, want != nil, errors.Is(err, table.ErrNotFound), "a nil value is no delete")
				assert.Equal(t, version, e.Version)
			})
		}
		running.Wait()
	})
}

func TestALongHistoryComesInPages(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		tab, value := openTable[string](t, c.Conn(), table.Config{Partitions: 1}), strings.Repeat("x", 40<<10)
		for range 4 {
			mustAppend(t, tab, "ada", table.Any, value, value, value, value, value)
		}
		var versions []table.Version
		for e, err := range tab.History(t.Context(), "ada") {
			require.NoError(t, err)
			versions = append(versions, e.Version)
		}
		require.Len(t, versions, 20)
		assert.IsIncreasing(t, versions)
	})
}

func TestWhatAProducerSendsCountsAsAnAppend(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, tab := t.Context(), openTable[int](t, c.Conn(), table.Config{Partitions: 3, Settings: map[string]string{"compression.type": "zstd"}})
		version := mustAppend(t, tab, "ada", table.Absent, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
		rec := record("ada", "not a number")
		rec.Headers = []rillog.Header{{Key: "by", Value: []byte("kafka")}}
		at, err := newProducer(t, c.Conn(), producer.Config{}).Send(ctx, rec)
		require.NoError(t, err)
		require.ErrorIs(t, errorOf(tab.Append(ctx, "ada", version, 2)), table.ErrConflict)

		e, err := tab.Get(ctx, "ada")
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
		require.Equal(t, table.Version(at.Offset+1), e.Version)
		mustAppend(t, tab, "ada", e.Version, 2)
		var values []string
		for stored, err := range table.Records(ctx, c.Conn(), accounts, []byte("ada"), at.Offset) {
			require.NoError(t, err)
			if values = append(values, string(stored.Value)); stored.Position == at {
				assert.Equal(t, rec.Headers, stored.Headers)
			}
		}
		assert.Equal(t, []string{"not a number", "2"}, values)
	})
}

func TestATableRefusesByNameWhatWouldBreakIt(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, tab := t.Context(), openTable[int](t, c.Conn(), table.Config{Partitions: 2})
		refused := func(err, kind error, why string) {
			t.Helper()
			require.ErrorIs(t, err, kind)
			require.ErrorContains(t, err, why)
		}
		p := newProducer(t, c.Conn(), producer.Config{})
		refused(errorOf(p.Send(ctx, rillog.Record{Topic: accounts, Value: []byte("1")})), rillog.ErrInvalidRecord, "needs a key")
		misplaced := record("ada", "1")
		misplaced.Route = rillog.ToPartition(1 - producer.PartitionForKey(misplaced.Key, 2))
		refused(errorOf(p.Send(ctx, misplaced)), rillog.ErrInvalidRecord, `the key "ada" belongs in partition`)
		txn := newProducer(t, c.Conn(), producer.Config{TransactionalID: "t"})
		require.NoError(t, txn.Begin(ctx))
		refused(errorOf(txn.Send(ctx, record("ada", "1"))), rillog.ErrInvalidRecord, "no record in a transaction")
		require.NoError(t, txn.Abort(ctx))
		refused(admin.New(c.Conn()).IncreasePartitions(ctx, accounts, 3), rillog.ErrInvalidPartitions, "would move its keys")

		refused(errorOf(tab.Append(ctx, "", table.Any, 1)), rillog.ErrInvalidRecord, "needs a key")
		refused(errorOf(tab.Get(ctx, "")), rillog.ErrInvalidRecord, "needs a key")
		refused(errorOf(tab.Append(ctx, "ada", table.Any)), rillog.ErrInvalidRequest, "no value")
		refused(errorOf(tab.Append(ctx, "ada", -2, 1)), rillog.ErrInvalidRequest, "no version")
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		require.ErrorIs(t, errorOf(tab.Append(cancelled, "ada", table.Any, 1)), context.Canceled)
		assert.Empty(t, events(t, tab.History(ctx, "ada")))
	})
}

func TestAVersionOfADeletedTableIsNotMetInTheNextOfItsName(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, old := t.Context(), openTable[int](t, c.Conn(), table.Config{Partitions: 1})
		version := mustAppend(t, old, "ada", table.Absent, 1)
		require.NoError(t, admin.New(c.Conn()).DeleteTopic(ctx, accounts))
		require.ErrorIs(t, errorOf(old.Get(ctx, "ada")), rillog.ErrUnknownTopicOrPartition)

		fresh := openTable[int](t, c.Conn(), table.Config{Partitions: 1})
		require.Equal(t, version, mustAppend(t, fresh, "ada", table.Absent, 500))
		require.ErrorIs(t, errorOf(old.Append(ctx, "ada", version, 2)), rillog.ErrInconsistentTopicID)
		require.ErrorContains(t, errorOf(old.Get(ctx, "ada")), "open it again")
		assert.Equal(t, []string{"500@1"}, events(t, fresh.History(ctx, "ada")))
	})
}

func TestAKeyThatNoRequestHoldsIsRefused(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		tab := openTable[int](t, c.Conn(), table.Config{Partitions: 1})
		longest := strings.Repeat("k", table.MaxKeyBytes)
		mustAppend(t, tab, longest, table.Absent, 1)
		require.NoError(t, errorOf(tab.Get(ctx, longest)))
		require.ErrorIs(t, errorOf(tab.Get(ctx, longest+"k")), rillog.ErrRecordTooLarge)
		require.ErrorIs(t, errorOf(tab.Append(ctx, longest+"k", table.Any, 1)), rillog.ErrRecordTooLarge)
	})
}

func TestQuotasSlowAppendsAndReads(t *testing.T) {
	onOneBroker(t, func(t *testing.T, c *brokertest.Cluster) {
		const rate = 10_000
		ctx, tab := t.Context(), openTable[[]byte](t, c.Conn(), table.Config{Partitions: 1})
		require.NoError(t, admin.New(c.Conn()).SetQuota(ctx, admin.Quota{ClientID: admin.DefaultEntity, ProduceRate: rate, FetchRate: rate}))
		for _, call := range []func() error{
			func() error { return errorOf(tab.Append(ctx, "ada", table.Any, make([]byte, rate))) },
			func() error { return errorOf(tab.Get(ctx, "ada")) },
		} {
			began := time.Now()
			for range 30 {
				require.NoError(t, call())
			}
			assert.InDelta(t, 19, time.Since(began).Seconds(), 2)
		}
	})
}
