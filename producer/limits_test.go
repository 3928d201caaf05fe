package producer_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
)

func TestMaxRequestSizeIsBounded(t *testing.T) {
	simulateWith(t, broker.Config{}, func(t *testing.T, r *rig) {
		r.producer(producer.Config{MaxRequestSize: 64 << 20})
		_, err := producer.New(wire.NewConn(r), producer.Config{MaxRequestSize: 64<<20 + 1})
		require.ErrorContains(t, err, "the limit is 67108864")
	})
}

// takingAlone is a record whose batch has exactly this size.
func takingAlone(t *testing.T, topic string, size int) rillog.Record {
	value := make([]byte, size)
	value = value[:2*size-batch.SizeAlone(nil, value, nil)]
	require.Equal(t, size, batch.SizeAlone(nil, value, nil))
	return rillog.Record{Topic: topic, Value: value}
}

func TestARecordMayFillARequestOrTheBufferButNoMore(t *testing.T) {
	for _, c := range []struct {
		setting string
		cfg     producer.Config
		most    int
	}{
		{"max.request.size", producer.Config{}, 8 << 20},
		{"max.request.size", producer.Config{MaxRequestSize: 1000}, 1000},
		{"buffer.memory", producer.Config{MaxRequestSize: 64 << 20}, 32 << 20},
		{"buffer.memory", producer.Config{BufferMemory: 1000}, 1000},
	} {
		simulate(t, func(t *testing.T, r *rig) {
			r.create("large", 1, map[string]string{"max.message.bytes": "67108864"})
			r.inject(kmsg.Produce, answer(nil))
			p := r.producer(c.cfg)
			send(t, p, takingAlone(t, "large", c.most))
			pos, err := p.Send(t.Context(), takingAlone(t, "large", c.most+1))
			requireNotDone(t, pos, err, rillog.ErrRecordTooLarge)
			require.ErrorContains(t, err, fmt.Sprint(c.setting, " is ", c.most))
		})
	}
}

func TestBatchesMayFillARequestAndOneMoreByteTakesAnother(t *testing.T) {
	const batches = 8
	for maxRequestSize, filled := range map[int]int{4000: 4000, 0: 4032 << 10} {
		simulate(t, func(t *testing.T, r *rig) {
			r.create("wide", batches, nil)
			p := r.producer(producer.Config{MaxRequestSize: maxRequestSize, Linger: time.Hour})
			for over := range 2 {
				var got outcomes
				for range batches - 1 {
					got.send(t, p, takingAlone(t, "wide", filled/batches))
				}
				got.send(t, p, takingAlone(t, "wide", filled/batches+over))
				got.flush(t, p)
				require.Len(t, r.produced(), 1+over)
			}
		})
	}
}

func TestRecordsMayFillTheBufferAndOneMoreByteWaits(t *testing.T) {
	for over, want := range []error{nil, rillog.ErrBufferFull} {
		simulate(t, func(t *testing.T, r *rig) {
			// A batch is charged for its buffer, which has at least 256 bytes, and for its bookkeeping.
			const limit, smallest, bookkeeping = 10_000, 256, 272
			r.create("other", 1, nil)
			p := r.producer(producer.Config{BufferMemory: limit, MaxBlock: time.Second})
			gate := make(chan struct{})
			defer close(gate)
			r.inject(kmsg.Produce, held(gate, nil))
			value := make([]byte, limit-smallest-2*bookkeeping-batch.HeaderSize+over)
			value = value[:2*len(value)-batch.MaxRecordSize(nil, value, nil)]
			require.NoError(t, p.SendAsync(t.Context(), rillog.Record{Topic: topic, Value: value}, nil))
			held, _ := p.Held()
			require.Equal(t, limit+over, held+smallest+bookkeeping)
			require.ErrorIs(t, p.SendAsync(t.Context(), record("other", "small"), nil), want)
		})
	}
}
