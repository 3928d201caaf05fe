package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

func TestBehaviourRecordsComeBackAsSent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, at := w.topic(1), time.UnixMilli(time.Now().UnixMilli())
		sent := []rillog.Record{
			{Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 5000), Headers: []rillog.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
			{Key: []byte{}, Value: []byte{}},
			{},
		}
		var want []consumer.Record
		for _, codec := range []producer.Compression{producer.NoCompression, producer.Gzip, producer.Snappy, producer.LZ4, producer.Zstd} {
			p := w.newProducer(producer.Config{Compression: codec})
			for _, rec := range sent {
				rec.Topic, rec.Timestamp = topic, at
				pos, err := p.Send(w.ctx, rec)
				require.NoError(t, err)
				want = append(want, consumer.Record{Record: rec, Position: pos})
			}
		}
		var got []consumer.Record
		for rec, err := range w.consumer(consumer.Config{Topics: []string{topic}}).CatchUp(w.ctx) {
			require.NoError(t, err)
			got = append(got, rec)
		}
		assert.Equal(t, want, got)
	})
}

func TestBehaviourEveryPartitionIsReadInOrderThroughSmallFetches(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topics := []string{w.topic(3), w.topic(3)}
		w.producer = w.newProducer(producer.Config{BatchSize: 512})
		for _, topic := range topics {
			for p := range int32(3) {
				w.fill(topic, p, 200)
			}
		}
		c := w.consumer(consumer.Config{Topics: topics, FetchMaxBytes: 1500, PartitionMaxBytes: 700})
		next := offsets{}
		var kept []consumer.Record
		for rec, err := range c.CatchUp(w.ctx) {
			require.NoError(t, err)
			tp := partition{Topic: rec.Topic, Partition: rec.Partition}
			require.Equal(t, next[tp], rec.Offset)
			next[tp]++
			_ = append(rec.Value, "must not reach the next record"...)
			kept = append(kept, rec)
		}
		require.Len(t, kept, 1200)
		for _, rec := range kept {
			require.Equal(t, fmt.Sprintf("%d/%d", rec.Partition, rec.Offset), string(rec.Value))
		}
		assert.Equal(t, next, w.positions(c))
	})
}

func TestBehaviourCatchUpEndsWhereTheLogEndedAtItsStart(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		c := w.consumer(consumer.Config{Topics: []string{topic, conntest.Name()}})
		assert.Empty(t, w.catchUp(c))

		w.send(topic, 0, "a", "b")
		var got []string
		for rec, err := range c.CatchUp(w.ctx) {
			require.NoError(t, err)
			got = append(got, string(rec.Value))
			w.send(topic, 0, "late")
			w.send(topic, 1, "late")
		}
		assert.Equal(t, []string{"a", "b"}, got)
		assert.Len(t, w.catchUp(c), 4)
	})
}

func TestBehaviourBreakingOutLosesNoRecord(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.fill(topic, 0, 7)
		c := w.consumer(consumer.Config{Topics: []string{topic}, MaxPollRecords: 1})
		got := append(w.take(c, 1), w.take(c, 2)...)

		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		for rec, err := range c.CatchUp(ctx) {
			if ctx.Err() != nil {
				require.ErrorIs(t, err, context.Canceled)
				continue
			}
			got = append(got, string(rec.Value))
			cancel()
		}
		assert.Panics(t, func() {
			for rec := range c.Records(w.ctx) {
				got = append(got, string(rec.Value))
				panic("in the body")
			}
		})
		polled, err := c.Poll(w.ctx)
		require.NoError(t, err)
		require.Len(t, polled, 1)
		got = append(append(got, string(polled[0].Value)), w.catchUp(c)...)
		assert.Equal(t, []string{"0/0", "0/1", "0/2", "0/3", "0/4", "0/5", "0/6"}, got)
	})
}

func TestBehaviourPollReturnsBoundedBatches(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		w.fill(topic, 0, 25)
		w.fill(topic, 1, 25)
		c := w.consumer(consumer.Config{Topics: []string{topic}, MaxPollRecords: 10})
		seen := map[string]bool{}
		for count := 0; count < 50; {
			records, err := c.Poll(w.ctx)
			require.NoError(t, err)
			require.NotEmpty(t, records)
			require.LessOrEqual(t, len(records), 10)
			count += len(records)
			for _, rec := range records {
				seen[string(rec.Value)] = true
			}
		}
		assert.Len(t, seen, 50)
	})
}

func TestBehaviourStartsAndSeeks(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, then := w.topic(1), time.Now().Add(-time.Hour)
		for i, v := range []string{"a", "b", "c"} {
			_, err := w.producer.Send(w.ctx, rillog.Record{Topic: topic, Value: []byte(v), Timestamp: then.Add(time.Duration(i) * time.Minute)})
			require.NoError(t, err)
		}
		sought := w.consumer(consumer.Config{Topics: []string{topic}})
		for name, tc := range map[string]struct {
			start consumer.Start
			want  []string
		}{
			"earliest":       {consumer.Earliest(), []string{"a", "b", "c"}},
			"latest":         {consumer.Latest(), nil},
			"offset":         {consumer.AtOffset(2), []string{"c"}},
			"end offset":     {consumer.AtOffset(3), nil},
			"exact time":     {consumer.AtTime(then.Add(time.Minute)), []string{"b", "c"}},
			"time between":   {consumer.AtTime(then.Add(61 * time.Second)), []string{"c"}},
			"time after all": {consumer.AtTime(then.Add(time.Hour)), nil},
			"zero time":      {consumer.AtTime(time.Time{}), []string{"a", "b", "c"}},
		} {
			assert.Equal(t, tc.want, w.catchUp(w.consumer(consumer.Config{Topics: []string{topic}, Start: tc.start})), name)
			require.NoError(t, sought.Seek(w.ctx, partition{Topic: topic}, tc.start))
			assert.Equal(t, tc.want, w.catchUp(sought), name)
		}

		c := w.consumer(consumer.Config{Topics: []string{topic}, Start: consumer.Latest()})
		assert.Equal(t, offsets{{Topic: topic}: 3}, w.positions(c))
		w.send(topic, 0, "d")
		assert.Equal(t, []string{"d"}, w.take(c, 1))
		assert.ErrorIs(t, c.Seek(w.ctx, partition{Topic: topic, Partition: 1}, consumer.Earliest()), rillog.ErrUnknownTopicOrPartition)
	})
}

func TestBehaviourSeekAndPauseInALoopBodyApplyToTheNextRecord(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		tp := partition{Topic: w.topic(1)}
		w.fill(tp.Topic, 0, 9)
		c := w.consumer(consumer.Config{Topics: []string{tp.Topic}})
		var got []int64
		for rec, err := range c.CatchUp(w.ctx) {
			require.NoError(t, err)
			switch got = append(got, rec.Offset); rec.Offset {
			case 1:
				require.NoError(t, c.Seek(w.ctx, tp, consumer.AtOffset(5)))
			case 6:
				require.NoError(t, c.Pause(tp))
			}
		}
		assert.Equal(t, []int64{0, 1, 5, 6}, got)
		require.NoError(t, c.Resume(tp))
		assert.Equal(t, []string{"0/7", "0/8"}, w.catchUp(c))
	})
}

func TestBehaviourChosenPartitions(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(3)
		for p := range int32(3) {
			w.fill(topic, p, 1)
		}
		chosen := []partition{{Topic: topic}, {Topic: topic, Partition: 2}}
		c := w.consumer(consumer.Config{Partitions: chosen})
		assert.ElementsMatch(t, []string{"0/0", "2/0"}, w.catchUp(c))
		assert.Equal(t, chosen, c.Assignment())

		c = w.consumer(consumer.Config{Partitions: []partition{{Topic: topic, Partition: 3}}})
		_, err := drain(c.CatchUp(w.ctx))
		require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
		_, err = c.Poll(w.ctx)
		assert.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
	})
}

func TestBehaviourLaterTopicsAndPartitionsAreReadFromTheirStart(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		first, named, prefix := w.topic(1), conntest.Name(), conntest.Name()
		w.send(first, 0, "old")
		c := w.consumer(consumer.Config{
			Topics: []string{first, named}, Match: consumer.Pattern(regexp.MustCompile(prefix + `-\d`)),
			Start: consumer.Latest(), MetadataMaxAge: 50 * time.Millisecond,
		})
		w.positions(c)
		require.NoError(t, w.admin.IncreasePartitions(w.ctx, first, 2))
		for _, topic := range []string{prefix + "-1x", named, prefix + "-1"} {
			w.create(topic, 1)
			w.send(topic, 0, topic)
		}
		w.producer = w.newProducer(producer.Config{})
		w.send(first, 1, "added")
		assert.ElementsMatch(t, []string{"added", named, prefix + "-1"}, w.take(c, 3))
		assert.Empty(t, w.catchUp(c))
	})
}

func TestBehaviourPositionOutsideTheLog(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.fill(topic, 0, 5)
		_, err := w.admin.DeleteRecords(w.ctx, topic, 0, 3)
		require.NoError(t, err)
		for _, offset := range []int64{1, 99} {
			cfg := consumer.Config{Topics: []string{topic}, Start: consumer.AtOffset(offset)}
			c := w.consumer(cfg)
			_, err = drain(c.CatchUp(w.ctx))
			require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
			_, err = c.Poll(w.ctx)
			require.ErrorIs(t, err, rillog.ErrOffsetOutOfRange)
			require.ErrorContains(t, err, topic)
			require.NoError(t, c.Seek(w.ctx, partition{Topic: topic}, consumer.Earliest()))
			assert.Equal(t, []string{"0/3", "0/4"}, w.catchUp(c))

			cfg.OutOfRange = consumer.ResetEarliest
			assert.Equal(t, []string{"0/3", "0/4"}, w.catchUp(w.consumer(cfg)))
			cfg.OutOfRange = consumer.ResetLatest
			c = w.consumer(cfg)
			assert.Empty(t, w.catchUp(c))
			assert.Equal(t, offsets{{Topic: topic}: 5}, w.positions(c))
		}
	})
}

func TestBehaviourInterceptorsChangeAndDropRecordsAndSeeCommits(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		w.send(topic, 0, "a", "drop", "b", "drop")
		var commits []offsets
		c := w.consumer(consumer.Config{
			Topics: []string{topic}, Group: conntest.Name(), Commit: consumer.CommitManual,
			Interceptors: []consumer.Interceptor{
				{OnRead: func(r *consumer.Record) bool { r.Value = bytes.ToUpper(r.Value); return true }},
				{OnRead: func(r *consumer.Record) bool { return string(r.Value) != "DROP" }},
				{OnCommit: func(o offsets) { commits = append(commits, o) }},
			},
		})
		assert.Equal(t, []string{"A", "B"}, w.catchUp(c))
		require.NoError(t, c.Commit(w.ctx))
		assert.Equal(t, []offsets{{{Topic: topic}: 4}}, commits)
	})
}

func TestBehaviourCloseReleasesAReaderAndEndsEveryCall(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		tp := partition{Topic: w.topic(1)}
		w.send(tp.Topic, 0, "a")
		c := w.consumer(consumer.Config{Topics: []string{tp.Topic}, Group: conntest.Name(), FetchMaxWait: time.Hour})
		f := w.follow(c)
		w.eventually("a read", func() bool { return len(f.seen()) == 1 })
		_, err := c.Poll(w.ctx)
		require.ErrorContains(t, err, "another read")

		second := make(chan error, 1)
		go func() { second <- c.Close(w.ctx) }()
		require.NoError(t, c.Close(w.ctx))
		require.NoError(t, <-second)

		_, pollErr := c.Poll(w.ctx)
		_, loopErr := drain(c.CatchUp(w.ctx))
		_, positionsErr := c.Positions(w.ctx)
		for i, err := range []error{
			f.wait(), pollErr, loopErr, positionsErr, c.Seek(w.ctx, tp, consumer.Earliest()),
			c.Pause(tp), c.Resume(tp), c.Commit(w.ctx), c.CommitOffsets(w.ctx, offsets{tp: 0}),
		} {
			require.ErrorIs(t, err, rillog.ErrClosed, "call %d", i)
		}
		assert.Empty(t, c.Assignment())
	})
}
