package consumer_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

func TestAWaitingReaderIsWokenWithoutTimePassing(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(2)
		conn, fetches := newTap(w.conn), atomic.Int32{}
		conn.before = func(req kmsg.Request) error {
			if req.Key() == kmsg.Fetch.Int16() {
				fetches.Add(1)
			}
			return nil
		}
		c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}})
		one := partition{Topic: topic, Partition: 1}
		require.NoError(t, c.Pause(one))
		f := w.follow(c)
		time.Sleep(4 * time.Second)
		assert.LessOrEqual(t, fetches.Load(), int32(2), "an idle reader does not poll")

		began := time.Now()
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			assert.Equal(t, want, f.seen())
		}
		w.send(topic, 0, "a")
		w.send(topic, 1, "b")
		expect("a")
		require.NoError(t, c.Resume(one))
		expect("a", "b")
		require.NoError(t, c.Seek(w.ctx, partition{Topic: topic}, consumer.Earliest()))
		expect("a", "b", "a")
		require.NoError(t, c.Pause(one))
		w.send(topic, 1, "c")
		expect("a", "b", "a")
		require.NoError(t, c.Close(w.ctx))
		require.ErrorIs(t, f.wait(), rillog.ErrClosed)
		assert.Zero(t, time.Since(began))
	})
}

func TestClosingTheBrokerReleasesItsReaders(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topics := []string{w.topic(1)}
		followers := []*follower{
			w.follow(w.consumer(consumer.Config{Topics: topics})),
			w.follow(w.consumer(consumer.Config{Topics: topics, Group: "g"})),
			w.follow(w.consumer(consumer.Config{Match: consumer.Pattern(regexp.MustCompile("nothing"))})),
		}
		time.Sleep(6 * time.Second)
		require.NoError(t, w.producer.Close(w.ctx))
		require.NoError(t, w.broker.Close(w.ctx))
		for _, f := range followers {
			require.ErrorIs(t, f.wait(), rillog.ErrClosed)
		}
		_, err := consumer.New(w.conn, consumer.Config{Topics: topics})
		assert.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestAReaderRidesThroughALostConnection(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(1), newTap(w.conn)
		f := w.follow(w.consumerOn(conn, consumer.Config{Topics: []string{topic}}))
		w.send(topic, 0, "a")
		synctest.Wait()
		conn.cut.Store(true)
		w.send(topic, 0, "b", "c")
		time.Sleep(3 * time.Minute)
		conn.cut.Store(false)
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"a", "b", "c"}, f.seen())
	})
}

func TestFetchingRunsAheadOfTheReaderButOnlySoFar(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		const limit = 8 << 10
		topic := w.topic(4)
		w.producer = w.newProducer(producer.Config{BatchSize: 1024})
		for p := range int32(4) {
			w.fill(topic, p, 2000)
		}
		var fetched atomic.Int64
		conn := editFetches(w.conn, func(data []byte) []byte {
			fetched.Add(int64(len(data)))
			return data
		})
		c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}, FetchMaxBytes: limit, PartitionMaxBytes: limit / 2})
		w.take(c, 1)
		time.Sleep(time.Minute)
		assert.Greater(t, fetched.Load(), int64(limit/2))
		assert.Less(t, fetched.Load(), int64(3*limit))

		partitions := map[byte]bool{}
		for _, v := range w.take(c, 1900) {
			partitions[v[0]] = true
		}
		assert.Len(t, partitions, 4, "a long partition does not starve the others")
	})
}

func TestARecreatedTopicIsReportedAndThenReadFromItsStart(t *testing.T) {
	for name, cfg := range map[string]consumer.Config{
		"whole":       {Topics: []string{"t"}},
		"chosen":      {Partitions: []partition{{Topic: "t"}}},
		"range":       {Topics: []string{"t"}, Group: "g"},
		"cooperative": {Topics: []string{"t"}, Group: "g", Assignors: []consumer.Assignor{consumer.CooperativeSticky}},
		"pattern":     {Match: consumer.Pattern(regexp.MustCompile("t"))},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				w.create("t", 1)
				w.send("t", 0, "old", "old")
				cfg.MetadataMaxAge, cfg.FetchMaxWait = time.Hour, time.Second
				c := w.consumer(cfg)
				require.Len(t, w.catchUp(c), 2)

				// Paused for longer than FetchMaxWait, the consumer has no fetch in flight to tell it of the deletion.
				require.NoError(t, c.Pause(partition{Topic: "t"}))
				time.Sleep(4999 * time.Millisecond)
				require.NoError(t, w.admin.DeleteTopic(w.ctx, "t"))
				w.create("t", 1)
				w.producer = w.newProducer(producer.Config{})
				w.send("t", 0, "a", "b", "c")
				time.Sleep(time.Second)
				if cfg.Group != "" {
					assert.LessOrEqual(t, w.committed("g", "t"), int64(0), "the old position is not committed to the new topic")
				}

				require.NoError(t, c.Resume(partition{Topic: "t"}))
				if cfg.Match == nil {
					_, err := c.Poll(w.ctx)
					require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
					require.ErrorContains(t, err, "deleted")
				}
				assert.Equal(t, []string{"a", "b", "c"}, w.take(c, 3))
			})
		})
	}
}

// fetchingByName stands for a broker that knows topic ids only in its metadata.
func (w *world) fetchingByName(topic string) *tap {
	conn := newTap(w.conn)
	conn.before = func(req kmsg.Request) error {
		fetch, ok := req.(*kmsg.FetchRequest)
		if !ok {
			return nil
		}
		info, err := w.admin.DescribeTopic(w.ctx, topic)
		if err == nil {
			_, err = base64.RawURLEncoding.Decode(fetch.Topics[0].TopicID[:], []byte(info.ID))
		}
		return err
	}
	conn.after = func(_ kmsg.Request, resp kmsg.Response) {
		if fetched, ok := resp.(*kmsg.FetchResponse); ok {
			fetched.Version, fetched.Topics[0].Topic, fetched.Topics[0].TopicID = 12, topic, [16]byte{}
		}
	}
	return conn
}

func TestATopicReplacedBetweenFetchesIsNotMisread(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.create("t", 1)
		w.send("t", 0, "old")
		cfg := consumer.Config{Topics: []string{"t"}, MetadataMaxAge: time.Hour}
		consumers := []*consumer.Consumer{w.consumer(cfg), w.consumerOn(w.fetchingByName("t"), cfg)}
		for _, c := range consumers {
			require.NoError(t, c.Pause(partition{Topic: "t"}))
			require.NoError(t, c.Seek(w.ctx, partition{Topic: "t"}, consumer.Latest()))
		}
		require.NoError(t, w.admin.DeleteTopic(w.ctx, "t"))
		w.create("t", 1)
		w.producer = w.newProducer(producer.Config{})
		w.send("t", 0, "a", "b")

		for _, c := range consumers {
			require.NoError(t, c.Resume(partition{Topic: "t"}))
			_, err := c.Poll(w.ctx)
			require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
			assert.Equal(t, []string{"a", "b"}, w.catchUp(c))
		}
	})
}

func TestAFetchThatIsNeverAnsweredIsSentAgain(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn, swallowed := w.topic(1), newTap(w.conn), atomic.Bool{}
		conn.before = func(req kmsg.Request) error {
			if fetch, ok := req.(*kmsg.FetchRequest); ok && !swallowed.Swap(true) {
				fetch.MinBytes, fetch.MaxWaitMillis = 1<<20, math.MaxInt32
			}
			return nil
		}
		w.send(topic, 0, "a")
		began := time.Now()
		assert.Equal(t, []string{"a"}, w.take(w.consumerOn(conn, consumer.Config{Topics: []string{topic}}), 1))
		assert.WithinRange(t, time.Now(), began.Add(30*time.Second), began.Add(30*time.Second+10*time.Millisecond), "the timeout, and at most the pause after a lookup")
	})
}

func TestFetchMinBytesDelaysAFollowerButNotACatchUp(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		c := w.consumer(consumer.Config{Topics: []string{topic}, FetchMinBytes: 1 << 20, FetchMaxWait: 2 * time.Second})
		began := time.Now()
		assert.Empty(t, w.catchUp(c))
		synctest.Wait()
		w.send(topic, 0, "a")
		assert.Equal(t, []string{"a"}, w.catchUp(c))
		assert.Zero(t, time.Since(began))
		w.send(topic, 0, "b")
		assert.Equal(t, []string{"b"}, w.take(c, 1))
		assert.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestAnyMixOfCallsReadsEachOffsetOnceInOrder(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				random, topic := rand.New(rand.NewPCG(seed, 0)), w.topic(3)
				c := w.consumer(consumer.Config{Topics: []string{topic}, FetchMaxBytes: 900, PartitionMaxBytes: 300, MaxPollRecords: 7})
				var next, end [3]int64
				var paused [3]bool
				check := func(rec consumer.Record) {
					require.False(t, paused[rec.Partition])
					require.Equal(t, next[rec.Partition], rec.Offset)
					next[rec.Partition]++
				}
				unread := func() bool {
					return slices.ContainsFunc([]int{0, 1, 2}, func(p int) bool { return !paused[p] && next[p] < end[p] })
				}
				meddle := func() {
					tp := partition{Topic: topic, Partition: random.Int32N(3)}
					switch p := tp.Partition; random.IntN(12) {
					case 0:
						n := 1 + random.IntN(9)
						w.fill(topic, p, n)
						end[p] += int64(n)
					case 1:
						paused[p] = true
						require.NoError(t, c.Pause(tp))
					case 2, 3:
						paused[p] = false
						require.NoError(t, c.Resume(tp))
					case 4:
						next[p] = random.Int64N(end[p] + 1)
						require.NoError(t, c.Seek(w.ctx, tp, consumer.AtOffset(next[p])))
					case 5:
						synctest.Wait()
					}
				}
				w.positions(c)
				began := time.Now()
				for range 300 {
					if meddle(); !unread() {
						continue
					}
					if random.IntN(3) == 0 {
						records, err := c.Poll(w.ctx)
						require.NoError(t, err)
						for _, rec := range records {
							check(rec)
						}
						continue
					}
					loop := [](func(context.Context) iter.Seq2[consumer.Record, error]){c.Records, c.CatchUp}[random.IntN(2)]
					for rec, err := range loop(w.ctx) {
						require.NoError(t, err)
						check(rec)
						if meddle(); !unread() || random.IntN(8) == 0 {
							break
						}
					}
				}
				assert.Zero(t, time.Since(began), "no read waited for a long poll")
			})
		})
	}
}
