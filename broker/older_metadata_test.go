package broker_test

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// sendAndStop runs the broker for one record, which it adds to sent.
func sendAndStop(t *testing.T, disk *simdisk.Disk, text string, sent stored) {
	t.Helper()
	b := open(t, disk, broker.Config{})
	at, err := newProducer(t, b).Send(t.Context(), rillog.Record{Topic: "orders", Value: []byte(text)})
	require.NoError(t, err)
	require.NotContains(t, sent, at, "%q was acknowledged at another record's offset", text)
	sent[at] = text
	require.NoError(t, b.Close(t.Context()))
}

// Metadata that is one start old repeats a producer id, and older metadata a leader epoch too.
func TestOlderMetadataTakesWritesAndLosesNone(t *testing.T) {
	for _, starts := range [][]string{{"a"}, {"a", "b", "c", "d"}} {
		synctest.Test(t, func(t *testing.T) {
			disk, first := usedDisk(t)
			older, sent := splice(t, disk, simdisk.New(1)), maps.Clone(first)
			for _, text := range starts {
				sendAndStop(t, disk, text, sent)
			}
			disk = splice(t, disk, older, "coordinator")
			sendAndStop(t, disk, "after", sent)
			sendAndStop(t, disk, "later", sent)
			require.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
		})
	}
}

func TestOlderMetadataRemovesNoOffsetsOfTheTopicsThatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, _ := usedDisk(t)
		b := open(t, disk, broker.Config{})
		require.NotEmpty(t, read(t, b, "orders", "billing"))
		require.NoError(t, b.Close(t.Context()))
		older := splice(t, disk, simdisk.New(1))

		b = open(t, disk, broker.Config{})
		send(t, newProducer(t, b), "payments", 2, 10)
		require.Len(t, read(t, b, "payments", "billing"), 2)
		require.NoError(t, b.Close(t.Context()))

		mistaken := splice(t, disk, older, "coordinator")
		b = open(t, mistaken, broker.Config{})
		time.Sleep(time.Hour)
		require.NoError(t, b.Close(t.Context()))

		b = open(t, splice(t, mistaken, disk, "coordinator"), broker.Config{})
		sent := send(t, newProducer(t, b), "payments", 1, 10)
		require.Equal(t, sent, read(t, b, "payments", "billing"))
	})
}

func TestVerifyNamesALostCoordinator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, _ := usedDisk(t)
		require.Contains(t, damagedFiles(t, splice(t, disk, simdisk.New(1), "coordinator")), dir+"/coordinator")
	})
	withSharedTree(t, func(t *testing.T, s shared) {
		disk := simdisk.New(1)
		b := s.mustOpen(disk, 1, s.handle(), "one")
		send(t, newProducer(t, b), "orders", 1, 10)
		require.NoError(t, b.Close(t.Context()))
		require.Empty(t, damagedFiles(t, disk), "its tree is elsewhere")
	})
}

func TestAClusterSaysThatItsMetadataIsOlderThanALog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disks := []*simdisk.Disk{simdisk.New(1), simdisk.New(2)}
		run := func(treeDisk *simdisk.Disk, work func(*broker.Broker)) string {
			tree, err := watch.Open(t.Context(), watch.Config{Dir: "/tree", FS: treeDisk})
			require.NoError(t, err)
			var logged transcript
			var brokers []*broker.Broker
			for i, disk := range disks {
				handle, err := tree.Share()
				require.NoError(t, err)
				brokers = append(brokers, open(t, disk, broker.Config{ID: int32(i + 1), Coordinator: handle, Logger: warningsTo(&logged)}))
			}
			work(brokers[0])
			for _, b := range brokers {
				require.NoError(t, b.Close(t.Context()))
			}
			require.NoError(t, tree.Close(t.Context()))
			return logged.String()
		}
		const complaint = "later leader epoch than the metadata"
		write := func(b *broker.Broker) { send(t, newProducer(t, b), "orders", 1, 10) }
		tree := simdisk.New(3)
		run(tree, write)
		older := splice(t, tree, simdisk.New(1))
		for range 4 {
			require.NotContains(t, run(tree, write), complaint)
		}
		require.Contains(t, run(older, func(*broker.Broker) {}), complaint)
	})
}

func TestOlderMetadataLeavesNoTransactionOpenInTheTopicsThatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, _ := usedDisk(t)
		// crashWithin goes on with a copy of the disk from the middle of a transaction.
		crashWithin := func(id, topic string) {
			b := open(t, disk, broker.Config{})
			p, err := producer.New(b, producer.Config{TransactionalID: id})
			require.NoError(t, err)
			closeAtEnd(t, p)
			require.NoError(t, p.Begin(t.Context()))
			send(t, p, topic, 1, 10)
			synctest.Wait()
			disk = splice(t, disk, simdisk.New(1))
		}
		crashWithin("first", "orders")
		older := splice(t, disk, simdisk.New(1))
		crashWithin("second", "payments")

		mistaken := splice(t, disk, older, "coordinator")
		var logged transcript
		b := open(t, mistaken, broker.Config{Logger: warningsTo(&logged)})
		time.Sleep(20 * time.Minute)
		require.NoError(t, b.Close(t.Context()))

		b = open(t, splice(t, mistaken, disk, "coordinator"), broker.Config{})
		sent := send(t, newProducer(t, b), "payments", 1, 10)
		time.Sleep(time.Minute)
		require.Equal(t, sent, read(t, b, "payments", ""))
		require.Contains(t, logged.String(), "cannot write a transaction's markers")
	})
}
