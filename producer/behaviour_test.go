package producer_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func TestBehaviourRecordsAreStoredAsSent(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, nil)
		p := open(t, conn, producer.Config{})
		earlier := time.Now().Add(-time.Hour)
		headers := []rillog.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}

		buffer := []byte("value")
		require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: name, Key: []byte("key"), Value: buffer, Headers: headers, Timestamp: earlier}, nil))
		clear(buffer)
		before := time.Now().UnixMilli()
		assert.Equal(t, rillog.Position{Offset: 1}, send(t, p, rillog.Record{Topic: name}))
		after := time.Now().UnixMilli()
		assert.Equal(t, rillog.Position{Offset: 2}, send(t, p, rillog.Record{Topic: name, Key: []byte{}, Value: []byte{}}))

		got := records(t, conn, name, 0)
		require.Len(t, got, 3)
		assert.Equal(t, [][]byte{[]byte("key"), nil, {}}, [][]byte{got[0].Key, got[1].Key, got[2].Key})
		assert.Equal(t, [][]byte{[]byte("value"), nil, {}}, [][]byte{got[0].Value, got[1].Value, got[2].Value})
		assert.Equal(t, headers, batch.Headers(&got[0]))
		assert.Equal(t, earlier.UnixMilli(), got[0].Timestamp)
		assert.GreaterOrEqual(t, got[1].Timestamp, before)
		assert.LessOrEqual(t, got[1].Timestamp, after)
	})
}

func TestBehaviourConcurrentSendersEachKeepTheirOrder(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		const senders, each, partitions = 32, 20, 4
		names := []string{conntest.Topic(t, conn, partitions, nil), conntest.Topic(t, conn, partitions, nil)}
		p := open(t, conn, producer.Config{})
		var positions [senders][each]rillog.Position
		var wg sync.WaitGroup
		for s := range senders {
			wg.Go(func() {
				for i := range each {
					var err error
					positions[s][i], err = p.Send(t.Context(), rillog.Record{Topic: names[s%2], Key: fmt.Append(nil, s), Value: fmt.Append(nil, s, i)})
					assert.NoError(t, err)
				}
			})
		}
		wg.Wait()

		var stored [2][partitions][]string
		total := 0
		for i := range 2 * partitions {
			stored[i%2][i/2] = values(t, conn, names[i%2], int32(i/2))
			total += len(stored[i%2][i/2])
		}
		require.Equal(t, senders*each, total)
		for s := range senders {
			for i, pos := range positions[s] {
				require.Equal(t, producer.PartitionForKey(fmt.Append(nil, s), partitions), pos.Partition)
				require.Equal(t, fmt.Sprint(s, i), stored[s%2][pos.Partition][pos.Offset])
				require.True(t, i == 0 || pos.Offset > positions[s][i-1].Offset)
			}
		}
	})
}

func TestBehaviourEachCodecStoresABulkInOrder(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		for compression, codec := range map[producer.Compression]batch.Codec{producer.NoCompression: batch.None,
			producer.Gzip: batch.Gzip, producer.Snappy: batch.Snappy, producer.LZ4: batch.LZ4, producer.Zstd: batch.Zstd} {
			name := conntest.Topic(t, conn, 1, nil)
			p := open(t, conn, producer.Config{Compression: compression, BatchSize: 100_000, Linger: time.Hour})
			var got outcomes
			for i := range 1000 {
				got.send(t, p, record(name, padded(i, 700)))
			}
			requireWrittenInOrder(t, conn, name, 0, got.flush(t, p))
			assert.Equal(t, codec, batches(t, conn, name, 0)[0].Codec())
		}
	})
}

func TestBehaviourOnlyAcksAllIsIdempotent(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, nil)
		for i, cfg := range []producer.Config{{}, {DisableIdempotence: true}, {Acks: producer.AcksLeader}} {
			assert.EqualValues(t, i, send(t, open(t, conn, cfg), record(name, "v")).Offset)
		}
		assert.EqualValues(t, -1, send(t, open(t, conn, producer.Config{Acks: producer.AcksNone}), record(name, "v")).Offset)

		awaitRecords(t, conn, name, 4)
		stored := batches(t, conn, name, 0)
		assert.GreaterOrEqual(t, stored[0].Producer().ID, int64(0))
		for _, b := range stored[1:] {
			assert.Equal(t, batch.NoProducer(), b.Producer())
		}
	})
}

func TestBehaviourFourWaysToPickAPartition(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 3, nil)
		keyed := rillog.Record{Topic: name, Key: []byte("foobar")}
		pinned := keyed
		pinned.Route = rillog.ToPartition(1)
		spread := func(p *producer.Producer, rec rillog.Record) (counts [3]int) {
			for range 6 {
				counts[send(t, p, rec).Partition]++
			}
			return counts
		}

		p := open(t, conn, producer.Config{})
		assert.Equal(t, [3]int{6, 0, 0}, spread(p, keyed))
		assert.Equal(t, [3]int{0, 6, 0}, spread(p, pinned))
		assert.Equal(t, [3]int{2, 2, 2}, spread(p, record(name, "no key")))
		assert.Equal(t, [3]int{2, 2, 2}, spread(open(t, conn, producer.Config{Partitioner: producer.RoundRobin()}), keyed))

		last := open(t, conn, producer.Config{Partitioner: func(_ rillog.Record, n int32) int32 { return n - 1 }})
		assert.Equal(t, [3]int{0, 0, 6}, spread(last, keyed))
		assert.Equal(t, [3]int{0, 6, 0}, spread(last, pinned))
	})
}

func TestBehaviourFirstSendCreatesTheTopic(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, nil) + "-new"
		pos := send(t, open(t, conn, producer.Config{}), record(name, "v"))
		assert.Equal(t, []string{"v"}, values(t, conn, name, pos.Partition))
	})
}

// requireOnlyOneFails sends a batch in which the broker refuses one record.
func requireOnlyOneFails(t *testing.T, conn rillog.Conn, name string, bad rillog.Record, kind error) {
	t.Helper()
	p := open(t, conn, producer.Config{Linger: time.Hour})
	var got outcomes
	for i := range 40 {
		if i == 17 {
			got.send(t, p, bad)
		}
		got.send(t, p, rillog.Record{Topic: name, Key: []byte(strconv.Itoa(i)), Value: []byte(padded(i, 300))})
	}
	all := got.flush(t, p)
	require.Len(t, all, 41)
	requireNotDone(t, all[17].pos, all[17].err, kind)
	requireWrittenInOrder(t, conn, name, 0, append(all[:17:17], all[18:]...))
}

func TestBehaviourOnlyTheOversizeRecordOfABatchFails(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, map[string]string{"max.message.bytes": "2000"})
		requireOnlyOneFails(t, conn, name, record(name, strings.Repeat("x", 2000)), rillog.ErrRecordTooLarge)
	})
}

func TestBehaviourOnlyTheInvalidRecordOfABatchFails(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, map[string]string{"cleanup.policy": "compact"})
		requireOnlyOneFails(t, conn, name, record(name, "no key"), rillog.ErrInvalidRecord)
	})
}

func TestBehaviourBatchesWithoutAcksStayWithinTheTopicsLimit(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, map[string]string{"max.message.bytes": "2000"})
		p := open(t, conn, producer.Config{Acks: producer.AcksNone, Linger: time.Hour})
		pos, err := p.Send(t.Context(), record(name, padded(0, 2000)))
		requireNotDone(t, pos, err, rillog.ErrRecordTooLarge)

		var want []string
		for i := range 20 {
			want = append(want, padded(i, 300))
			require.NoError(t, p.SendAsync(t.Context(), record(name, want[i]), nil))
		}
		require.NoError(t, p.Flush(t.Context()))
		awaitRecords(t, conn, name, len(want))
		assert.Equal(t, want, values(t, conn, name, 0))
	})
}

func TestBehaviourAnAddedPartitionCanBeUsedAtOnce(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		name := conntest.Topic(t, conn, 1, nil)
		p := open(t, conn, producer.Config{})
		send(t, p, record(name, "old"))
		require.NoError(t, admin.New(conn).IncreasePartitions(t.Context(), name, 2))
		assert.Equal(t, rillog.Position{Partition: 1}, send(t, p, rillog.Record{Topic: name, Route: rillog.ToPartition(1)}))
	})
}

func TestBehaviourTypedRecordsAreSerialized(t *testing.T) {
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		type order struct{ Cents int }
		name := conntest.Topic(t, conn, 1, nil)
		p := open(t, conn, producer.Config{})
		orders := producer.NewTyped(p, name, producer.String, producer.JSON[order])
		require.NoError(t, orders.SendAsync(t.Context(), "a", order{1}, nil))
		_, err := producer.NewTyped[struct{}](p, name, nil, producer.Int32).Send(t.Context(), struct{}{}, 258)
		require.NoError(t, err)

		pos, err := producer.NewTyped(p, name, producer.Bytes, producer.JSON[func()]).Send(t.Context(), nil, func() {})
		requireNotDone(t, pos, err, rillog.ErrInvalidRecord)

		got := records(t, conn, name, 0)
		require.Len(t, got, 2)
		assert.Equal(t, [][]byte{[]byte("a"), []byte(`{"Cents":1}`), nil, {0, 0, 1, 2}}, [][]byte{got[0].Key, got[0].Value, got[1].Key, got[1].Value})
	})
}
