package consumer_test

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/consumer"
)

// countFetched counts the partitions that fetches name, and those that they take out of their sessions.
func countFetched(conn *tap) (named, forgotten *atomic.Int64) {
	named, forgotten = new(atomic.Int64), new(atomic.Int64)
	conn.before = func(req kmsg.Request) error {
		if fetch, ok := req.(*kmsg.FetchRequest); ok {
			for _, topic := range fetch.Topics {
				named.Add(int64(len(topic.Partitions)))
			}
			for _, topic := range fetch.ForgottenTopics {
				forgotten.Add(int64(len(topic.Partitions)))
			}
		}
		return nil
	}
	return named, forgotten
}

func TestBehaviourFetchesNameOnlyThePartitionsThatMoved(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(8), newTap(w.conn)
		named, forgotten := countFetched(conn)
		c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}})
		for p := range int32(8) {
			w.send(topic, p, "first")
		}
		w.take(c, 8)
		w.send(topic, 0, "second")
		w.take(c, 1)

		named.Store(0)
		for _, p := range []int32{3, 5, 3} {
			w.send(topic, p, "more")
			require.Equal(t, []string{"more"}, w.take(c, 1))
		}
		assert.LessOrEqual(t, named.Load(), int64(4))

		paused := partition{Topic: topic, Partition: 3}
		require.NoError(t, c.Pause(paused))
		w.send(topic, 5, "goes on")
		require.Equal(t, []string{"goes on"}, w.take(c, 1))
		w.eventually("the paused partition to leave the session", func() bool { return forgotten.Load() == 1 })
		w.send(topic, 3, "held")
		require.NoError(t, c.Resume(paused))
		require.Equal(t, []string{"held"}, w.take(c, 1))
	})
}

func TestALostSessionOrAThrottledFetchIsNoFailure(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(2), newTap(w.conn)
		var lose, throttle atomic.Bool
		conn.before = func(req kmsg.Request) error {
			if fetch, ok := req.(*kmsg.FetchRequest); ok && fetch.SessionEpoch > 0 && lose.CompareAndSwap(true, false) {
				fetch.SessionID++
			}
			return nil
		}
		conn.after = func(req kmsg.Request, resp kmsg.Response) {
			if fetched, ok := resp.(*kmsg.FetchResponse); ok && throttle.CompareAndSwap(true, false) {
				// As Apache Kafka answers, which opens no session then.
				if fetched.ThrottleMillis, fetched.Topics = 100, nil; req.(*kmsg.FetchRequest).SessionEpoch == 0 {
					fetched.SessionID = 0
				}
			}
		}
		var logged bytes.Buffer
		throttle.Store(true)
		c := w.consumerOn(conn, consumer.Config{Topics: []string{topic}, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		for _, fault := range []*atomic.Bool{&throttle, &throttle, &lose} {
			fault.Store(true)
			began := time.Now()
			for p := range int32(2) {
				w.send(topic, p, "v")
				require.Equal(t, []string{"v"}, w.take(c, 1))
			}
			synctest.Wait()
			require.False(t, fault.Load())
			require.Less(t, time.Since(began), time.Second)
		}
		require.NoError(t, c.Close(w.ctx))
		assert.Empty(t, logged.String())
	})
}
