package consumer_test

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/batch"
)

// eachBatch rewrites the batches of a reply one by one.
func eachBatch(edit func(b batch.Batch) []byte) func([]byte) []byte {
	return func(data []byte) (out []byte) {
		for {
			b, rest, err := batch.Next(data)
			if err != nil {
				return out
			}
			out, data = append(out, edit(b)...), rest
		}
	}
}

// fixChecksum mends the length and checksum of an edited batch.
func fixChecksum(b []byte) []byte {
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

func TestBatchesWithoutApplicationRecordsAreSteppedOver(t *testing.T) {
	for name, hide := range map[string]func(b batch.Batch) []byte{
		"control": func(b batch.Batch) []byte { b[22] |= 0x30; return fixChecksum(b) },
		"emptied": func(b batch.Batch) []byte { clear(b[57:61]); return fixChecksum(b[:batch.HeaderSize]) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				topic := w.topic(1)
				w.send(topic, 0, "hidden", "a", "hidden", "b", "hidden", "hidden")
				conn := editFetches(w.conn, eachBatch(func(b batch.Batch) []byte {
					if strings.Contains(string(b), "hidden") {
						return hide(b)
					}
					return b
				}))
				c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}, Group: "g"})
				assert.Equal(t, []string{"a", "b"}, w.catchUp(c))
				require.NoError(t, c.Close(w.ctx))
				assert.Equal(t, int64(6), w.committed("g", topic))
			})
		})
	}
}

func TestALastBatchThatIsCutShortIsFetchedAgain(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a", "b", "c")
		for _, extra := range []int{1, 12, 17, 60, 65} {
			conn := editFetches(w.conn, func(data []byte) []byte {
				size, _ := batch.Peek(data)
				return data[:min(len(data), size+extra)]
			})
			assert.Equal(t, []string{"a", "b", "c"}, w.catchUp(w.consumerOn(conn, consumer.Config{Topics: []string{topic}})))
		}
	})
}

func TestDamageIsReportedAfterTheRecordsBeforeItAndNeverSkipped(t *testing.T) {
	for name, damage := range map[string]func(b batch.Batch) []byte{
		"value":       func(b batch.Batch) []byte { b[len(b)-2] ^= 1; return b },
		"format":      func(b batch.Batch) []byte { b[16] = 9; return b },
		"base offset": func(b batch.Batch) []byte { b[0] = 0x80; return b },
		"record":      func(b batch.Batch) []byte { b[batch.HeaderSize] = 0x7e; return fixChecksum(b) },
		"compression": func(b batch.Batch) []byte { b[22] |= 1; return fixChecksum(b) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				topic := w.topic(1)
				w.send(topic, 0, "a", "b", "c")
				conn := editFetches(w.conn, eachBatch(func(b batch.Batch) []byte {
					if b.BaseOffset() == 1 {
						return damage(b)
					}
					return b
				}))
				c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}, OutOfRange: consumer.ResetLatest})
				got, err := drain(c.CatchUp(w.ctx))
				require.ErrorIs(t, err, rillog.ErrCorrupt)
				assert.Equal(t, []string{"a"}, got)
				_, err = c.Poll(w.ctx)
				require.ErrorIs(t, err, rillog.ErrCorrupt)

				require.NoError(t, c.Seek(w.ctx, partition{Topic: topic}, consumer.AtOffset(2)))
				assert.Equal(t, []string{"c"}, w.catchUp(c))
			})
		})
	}
}

func TestAFlippedBitOnDiskIsErrCorrupt(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.create("t", 1)
		w.send("t", 0, "a", "b", "c")
		require.NoError(t, w.producer.Close(w.ctx))
		require.NoError(t, w.broker.Close(w.ctx))
		b, err := broker.Open(w.ctx, broker.Config{Dir: "data", FS: w.disk})
		require.NoError(t, err)
		defer func() { assert.NoError(t, b.Close(w.ctx)) }()
		const batchSize = batch.HeaderSize + 8
		require.NoError(t, w.disk.FlipBit("data/t-0/00000000000000000000.log", 8*(2*batchSize-2)))

		got, err := drain(w.consumerOn(b, consumer.Config{Topics: []string{"t"}}).CatchUp(w.ctx))
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		assert.Equal(t, []string{"a"}, got)
	})
}
