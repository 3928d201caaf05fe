package compat_test

import (
	"context"
	"maps"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
)

// The stream bank adds each deposit's offset to the total of its key. A deposit without a value deletes that.
const depositCount, closingDeposit = 8, 5

func deposit(offset int64) consumer.Record {
	rec := note("deposits", 0, offset)
	if rec.Key = []byte(tableKeys[offset%3]); offset == closingDeposit {
		rec.Value = nil
	}
	return rec
}

func storedTotals() map[string]int64 { return map[string]int64{"ada": 0 + 3 + 6, "bob": 1 + 4 + 7} }

// runStream sends these deposits, requires the stream to take just them, and returns the store as the first found it.
func (s *deployment) runStream(from, to int64) (found map[string]int64) {
	for offset := from; offset < to; offset++ {
		s.send(producer.Config{}, deposit(offset))
	}
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	totals, next, committed := stream.NewStore("totals", producer.Int64, consumer.Int64), from, from
	cfg := stream.Config{Group: "bank", Topics: []string{"deposits"}, Stores: []stream.AnyStore{totals}}
	cfg.OnCommit = func(offsets map[consumer.TopicPartition]int64) {
		if committed = offsets[consumer.TopicPartition{Topic: "deposits"}]; committed == to {
			cancel()
		}
	}
	require.NoError(s, stream.Run(ctx, s.conn, cfg, consumer.String, consumer.String,
		func(_ context.Context, in consumer.TypedRecord[string, string], out *stream.Output) error {
			if in.Offset != next {
				s.Errorf("the stream got offset %d, not %d", in.Offset, next)
			}
			if next++; in.Offset == from {
				found = maps.Collect(totals.All(out))
			}
			if total, _ := totals.Get(out, in.Key); in.Value != "" {
				totals.Put(out, in.Key, total+in.Offset)
			} else {
				totals.Delete(out, in.Key)
			}
			return nil
		}))
	require.Equal(s, to, committed)
	return found
}

func (s *deployment) resumeStream(want *contents) {
	rec := deposit(int64(len(want.recordsOf("deposits", 0))))
	require.Equal(s, want.v2.totals, s.runStream(rec.Offset, rec.Offset+1))
	want.records = append(want.records, rec)
	want.v2.totals[string(rec.Key)] += rec.Offset
}
