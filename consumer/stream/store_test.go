package stream_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

var sums = stream.NewStore("sums", producer.JSON[int], consumer.JSON[int])

// sum emits the total of its partition's inputs. A zero deletes the total.
func (w *world) sum(_ context.Context, in input, out *stream.Output) error {
	total, _ := sums.Get(out, "all")
	if total += in.Value; in.Value == 0 {
		sums.Delete(out, "all")
	} else {
		sums.Put(out, "all", total)
	}
	out.Emit(rillog.Record{Topic: w.out, Route: rillog.ToPartition(in.Partition), Value: []byte(strconv.Itoa(total))})
	return nil
}

// sumThen is sum, which then calls a function with the input.
func (w *world) sumThen(then func(value int)) stream.Func[[]byte, int] {
	return func(ctx context.Context, in input, out *stream.Output) error {
		defer then(in.Value)
		return w.sum(ctx, in, out)
	}
}

func (w *world) changelog() string { return w.cfg.Group + "-sums-" + w.in + "-changelog" }

func (w *world) sendTo(topic string, partitions int32, value string) {
	p, err := producer.New(w.conn, producer.Config{})
	require.NoError(w.t, err)
	for partition := range partitions {
		require.NoError(w.t, p.SendAsync(w.ctx, rillog.Record{Topic: topic, Route: rillog.ToPartition(partition), Value: []byte(value)}, nil))
	}
	require.NoError(w.t, p.Close(w.ctx))
}

func statefulEverywhere(t *testing.T, partitions int, test func(t *testing.T, w *world)) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		w := newWorld(t, conn, partitions, 45*time.Second)
		w.cfg.Stores = []stream.AnyStore{sums}
		test(t, w)
	})
}

func statefulSimulated(t *testing.T, test func(t *testing.T, w *world)) {
	simulated(t, func(t *testing.T, w *world) {
		w.cfg.Stores = []stream.AnyStore{sums}
		test(t, w)
	})
}

func TestBehaviourAStoreOutlastsARestartWithOnlyWhatWasCommitted(t *testing.T) {
	statefulEverywhere(t, 1, func(t *testing.T, w *world) {
		w.send("1", "2")
		stop := w.start(w.sum)
		w.outputs(2)
		stop()

		w.send("4", "0")
		broken := errors.New("broken")
		require.ErrorIs(t, w.run(w.ctx, func(ctx context.Context, in input, out *stream.Output) error {
			sums.Put(out, "all", 1000)
			return broken
		}), broken)

		stop = w.start(w.sum)
		w.outputs(4)
		stop()
		w.send("5")
		w.start(w.sum)
		assert.Equal(t, []string{"1", "3", "7", "7", "5"}, w.outputs(5))

		settings, err := admin.New(w.conn).TopicSettings(w.ctx, w.changelog())
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(settings), "cleanup.policy compact ")
	})
}

func TestBehaviourAStoreMovesWithItsPartitionAndBack(t *testing.T) {
	for _, assignor := range []consumer.Assignor{consumer.Range, consumer.CooperativeSticky} {
		t.Run(string(assignor), func(t *testing.T) {
			const partitions = 4
			statefulEverywhere(t, partitions, func(t *testing.T, w *world) {
				w.cfg.Consumer.Assignors = []consumer.Assignor{assignor}
				sent := 0
				send := func() {
					w.sendTo(w.in, partitions, "1")
					sent++
					w.outputs(sent * partitions)
				}
				w.start(w.sum)
				send()
				var helped atomic.Bool
				stopSecond := w.start(w.sumThen(func(int) { helped.Store(true) }))
				for !helped.Load() {
					send()
				}
				stopSecond()
				send()

				got := map[int32][]string{}
				for _, rec := range w.read(w.out, sent*partitions) {
					got[rec.Partition] = append(got[rec.Partition], string(rec.Value))
				}
				for partition := range int32(partitions) {
					assert.Equal(t, numbers(1, sent+1), got[partition])
				}
			})
		})
	}
}

// lines collects a log.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) count(phrase string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), phrase)
}

func (w *world) log() *lines {
	l := new(lines)
	w.cfg.Consumer.Logger = slog.New(slog.NewTextHandler(l, nil))
	return l
}

func TestAnAbortRollsAStoreBackInMemoryAndCallsOnRewind(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		log := w.log()
		var events []string
		w.cfg.OnRewind = func(_ context.Context, partition consumer.TopicPartition, offset int64) error {
			assert.Equal(t, consumer.TopicPartition{Topic: w.in}, partition)
			events = append(events, fmt.Sprint("rewind to ", offset))
			return nil
		}
		w.cfg.OnCommit = func(offsets map[consumer.TopicPartition]int64) {
			events = append(events, fmt.Sprint("commit at ", offsets[consumer.TopicPartition{Topic: w.in}]))
		}
		stall := sync.OnceFunc(func() { time.Sleep(time.Minute) })
		stop := w.start(w.sumThen(func(value int) {
			if value == 4 {
				stall()
			}
		}))
		w.send("1")
		w.outputs(1)
		w.send("0", "2", "4")
		assert.Equal(t, []string{"1", "1", "2", "6"}, w.outputs(4))
		stop()
		assert.Equal(t, []string{"commit at 1", "rewind to 1", "commit at 2", "commit at 4"}, events)
		assert.Equal(t, 1, log.count("has restored"))
	})
}

func TestAnErrorOfOnRewindStopsTheStream(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		broken := errors.New("broken")
		w.cfg.OnRewind = func(context.Context, consumer.TopicPartition, int64) error { return broken }
		w.send("1", "2")
		require.ErrorIs(t, w.run(w.ctx, w.stallingAt(2, func() { time.Sleep(time.Minute) })), broken)
		assert.Empty(t, w.outputs(0))
	})
}

func TestARebalanceDoesNotReloadAPartitionThatStays(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		other := *w
		other.cfg.Topics = []string{conntest.Topic(t, w.conn, 1, nil)}
		log := w.log()
		var assignments atomic.Int32
		w.cfg.Consumer.OnAssign = func(context.Context, []consumer.TopicPartition) error { assignments.Add(1); return nil }
		w.start(w.sum)
		w.send("1")
		w.outputs(1)
		other.start(other.sum)
		time.Sleep(time.Minute)
		w.send("2")
		assert.Equal(t, []string{"1", "3"}, w.outputs(2))
		assert.EqualValues(t, 2, assignments.Load())
		assert.Equal(t, 1, log.count("has restored"))
	})
}

func TestAnInstanceThatGetsALostPartitionBackSeesWhatAnotherDid(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		w.cfg.Consumer.MaxPollInterval, w.cfg.Producer.TransactionTimeout = 10*time.Second, 10*time.Minute
		wake := make(chan struct{})
		w.start(w.sumThen(func(value int) {
			if value == 2 {
				<-wake
			}
		}))
		w.send("1")
		w.outputs(1)
		w.send("2", "4")
		time.Sleep(time.Minute)
		stop := w.start(w.sum)
		time.Sleep(time.Minute)
		stop()
		close(wake)
		w.send("8")
		assert.Equal(t, []string{"1", "3", "7", "15"}, w.outputs(4))
	})
}

// deaf is a network that, while set, carries commits out and loses their replies.
type deaf struct {
	rillog.Dialer
	set atomic.Bool
}

type deafLink struct {
	rillog.Link
	network *deaf
}

func (d *deaf) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	return deafLink{link, d}, err
}

func (l deafLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	reply, err := l.Link.Send(ctx, req)
	if end, ok := req.(*kmsg.EndTxnRequest); err != nil || !ok || !end.Commit || !l.network.set.Load() {
		return reply, err
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		_, _ = reply(ctx)
		return nil, rillog.ErrTimeout
	}, nil
}

func TestACommitThatSucceedsUnheardCountsOnceInAStore(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		network, instance := &deaf{Dialer: w.conn.Dialer()}, *w
		log := instance.log()
		instance.conn = wire.NewConn(network)
		instance.start(w.sumThen(func(value int) { network.set.Store(value == 2) }))
		w.send("1", "2")
		time.Sleep(5 * time.Minute)
		network.set.Store(false)
		w.send("4")
		assert.Equal(t, []string{"1", "3", "7"}, w.outputs(3))
		assert.Equal(t, 2, log.count("has restored"))
	})
}

func TestARestoreWaitsForWhatAnOpenTransactionHides(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		stop := w.start(w.sum)
		w.send("1")
		w.outputs(1)
		p, err := producer.New(w.conn, producer.Config{TransactionalID: "crashed", TransactionTimeout: time.Minute})
		require.NoError(t, err)
		defer func() { _ = p.Close(w.ctx) }()
		require.NoError(t, p.Begin(w.ctx))
		_, err = p.Send(w.ctx, rillog.Record{Topic: w.changelog(), Key: []byte("all"), Value: []byte("1000")})
		require.NoError(t, err)
		w.send("2")
		w.outputs(2)
		stop()

		log := w.log()
		w.start(w.sum)
		w.send("4")
		assert.Equal(t, []string{"1", "3", "7"}, w.outputs(3))
		assert.Equal(t, 1, log.count("waits for an open transaction"))
	})
}

// once runs fn on one more input, in an instance of its own.
func (w *world) once(fn func(out *stream.Output)) error {
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	w.send("1")
	return w.run(ctx, func(_ context.Context, _ input, out *stream.Output) error {
		fn(out)
		stop()
		return nil
	})
}

func TestStoresAreApartAndKeepEmptyKeysAndValues(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		blobs := stream.NewStore("blobs", producer.Bytes, consumer.Bytes)
		w.cfg.Stores = append(w.cfg.Stores, blobs)
		check := func(out *stream.Output) {
			assert.Equal(t, map[string][]byte{"": {}, "a": {1}}, maps.Collect(blobs.All(out)))
			assert.Equal(t, map[string]int{"a": 7}, maps.Collect(sums.All(out)))
			_, ok := blobs.Get(out, "gone")
			assert.False(t, ok)
		}
		require.NoError(t, w.once(func(out *stream.Output) {
			sums.Put(out, "a", 7)
			blobs.Put(out, "", []byte{})
			blobs.Put(out, "a", []byte{1})
			blobs.Put(out, "gone", []byte{2})
			blobs.Put(out, "gone", nil)
			blobs.Delete(out, "never")
			got, _ := blobs.Get(out, "a")
			got[0] = 9
			check(out)
		}))
		require.NoError(t, w.once(check))
	})
}

func TestEachInputTopicHasItsOwnStateAndAPatternSkipsChangelogs(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		second := conntest.Topic(t, w.conn, 1, nil)
		w.cfg.Topics, w.cfg.Consumer.Match = nil, func(topic string) bool { return topic != w.out }
		w.start(w.sum)
		for i, topic := range []string{w.in, second, w.in} {
			w.sendTo(topic, 1, "1")
			w.outputs(i + 1)
		}
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"1", "1", "2"}, w.outputs(3))
	})
}

func TestStatePastItsLimitStopsTheStreamAndLosesNothing(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		const perKey = 100 + len("0") + len("1")
		fill := func(from, to int) func(*stream.Output) {
			return func(out *stream.Output) {
				for _, key := range numbers(from, to) {
					sums.Put(out, key, 1)
				}
			}
		}
		w.cfg.MaxStateBytes = int64(3 * perKey)
		require.NoError(t, w.once(fill(0, 3)))
		require.NoError(t, w.once(func(out *stream.Output) { sums.Delete(out, "0") }))
		require.NoError(t, w.once(fill(1, 4)))
		err := w.once(fill(4, 5))
		require.ErrorIs(t, err, stream.ErrStateTooLarge)
		require.ErrorContains(t, err, `store "sums", key "4"`)
		require.ErrorContains(t, err, "MaxStateBytes")

		w.cfg.MaxStateBytes--
		require.ErrorIs(t, w.once(func(*stream.Output) { t.Error("it ran without its state") }), stream.ErrStateTooLarge)
		w.cfg.MaxStateBytes = 0
		require.NoError(t, w.once(func(out *stream.Output) {
			assert.Equal(t, map[string]int{"1": 1, "2": 1, "3": 1}, maps.Collect(sums.All(out)))
		}))
	})
}

func TestAValueThatCannotBeKeptOrReadStopsTheStream(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		asText := stream.NewStore("sums", producer.String, consumer.String)
		require.ErrorIs(t, w.once(func(out *stream.Output) { asText.Put(out, "k", strings.Repeat("x", 2<<20)) }), rillog.ErrRecordTooLarge)
		require.ErrorIs(t, w.once(func(out *stream.Output) {
			stream.NewStore("sums", producer.JSON[func()], consumer.JSON[func()]).Put(out, "k", func() {})
		}), rillog.ErrInvalidRecord)
		require.ErrorContains(t, w.once(func(out *stream.Output) {
			stream.NewStore("other", producer.String, consumer.String).Get(out, "k")
		}), `store "other" is not in Config.Stores`)

		require.NoError(t, w.once(func(out *stream.Output) { asText.Put(out, "k", "no number") }))
		err := w.once(func(out *stream.Output) { sums.Get(out, "k") })
		require.ErrorIs(t, err, rillog.ErrInvalidRecord)
		require.ErrorContains(t, err, `key "k"`)
	})
}

func TestAChangelogThatWouldLoseStateIsRefused(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		topics := admin.New(w.conn)
		require.NoError(t, topics.CreateTopic(w.ctx, admin.Topic{Name: w.changelog(), Partitions: 1}))
		require.ErrorContains(t, w.once(func(*stream.Output) {}), "cleanup.policy=delete")

		require.NoError(t, topics.ReconfigureTopic(w.ctx, w.changelog(), map[string]string{"cleanup.policy": "compact"}))
		require.NoError(t, topics.IncreasePartitions(w.ctx, w.in, 2))
		require.ErrorContains(t, w.once(func(*stream.Output) {}), "keys may have moved")

		require.NoError(t, topics.IncreasePartitions(w.ctx, w.changelog(), 2))
		require.NoError(t, w.once(func(*stream.Output) {}))
	})
}

func TestBadStoresAreNamed(t *testing.T) {
	statefulSimulated(t, func(t *testing.T, w *world) {
		good := w.cfg
		for want, misconfigure := range map[string]func(*stream.Config){
			"need ExactlyOnce":      func(c *stream.Config) { c.Guarantee = stream.AtLeastOnce },
			"MaxStateBytes":         func(c *stream.Config) { c.MaxStateBytes = -1 },
			"two stores":            func(c *stream.Config) { c.Stores = []stream.AnyStore{sums, sums} },
			"needs a name":          func(c *stream.Config) { c.Stores = []stream.AnyStore{(*stream.Store[int])(nil)} },
			"a serializer":          func(c *stream.Config) { c.Stores = []stream.AnyStore{stream.NewStore("a", nil, consumer.String)} },
			"name of its changelog": func(c *stream.Config) { c.Group = "with spaces" },
		} {
			w.cfg = good
			misconfigure(&w.cfg)
			err := w.run(w.ctx, w.sum)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig, want)
			require.ErrorContains(t, err, want)
		}
	})
}
