package stream_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

type input = consumer.TypedRecord[[]byte, int]

// world has a topic of numbers, and one for what a stream makes of them.
type world struct {
	t       *testing.T
	ctx     context.Context
	conn    rillog.Conn
	in, out string
	cfg     stream.Config
	sink    stream.Sink[[]byte, string]
}

func newWorld(t *testing.T, conn rillog.Conn, partitions int, patience time.Duration) *world {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	w := &world{t: t, ctx: ctx, conn: conn, in: conntest.Topic(t, conn, partitions, nil), out: conntest.Topic(t, conn, partitions, nil)}
	w.cfg = stream.Config{Group: conntest.Name(), Topics: []string{w.in}, CommitInterval: 20 * time.Millisecond}
	w.cfg.Consumer.HeartbeatInterval = 50 * time.Millisecond
	w.sink = stream.To(w.out, producer.Bytes, producer.String)
	return w
}

func everywhere(t *testing.T, partitions int, test func(t *testing.T, w *world)) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		for name, guarantee := range map[string]stream.Guarantee{"exactly": stream.ExactlyOnce, "at least": stream.AtLeastOnce} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t, conn, partitions, 45*time.Second)
				w.cfg.Guarantee = guarantee
				test(t, w)
			})
		}
	})
}

func numbers(from, to int) (values []string) {
	for n := from; n < to; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

func (w *world) send(values ...string) {
	p, err := producer.New(w.conn, producer.Config{})
	require.NoError(w.t, err)
	for _, v := range values {
		require.NoError(w.t, p.SendAsync(w.ctx, rillog.Record{Topic: w.in, Value: []byte(v)}, nil))
	}
	require.NoError(w.t, p.Close(w.ctx))
}

func (w *world) relay(_ context.Context, in input, out *stream.Output) error {
	w.sink.Emit(out, nil, strconv.Itoa(in.Value))
	return nil
}

func (w *world) run(ctx context.Context, fn stream.Func[[]byte, int]) error {
	return stream.Run(ctx, w.conn, w.cfg, consumer.Bytes, consumer.JSON[int], fn)
}

// start runs an instance until stop, which wants no error of it.
func (w *world) start(fn stream.Func[[]byte, int]) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	snapshot := *w
	running.Go(func() { assert.NoError(w.t, snapshot.run(ctx, fn)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

// read waits for n committed records, and returns all that there are by then.
func (w *world) read(topic string, n int) (records []consumer.Record) {
	w.t.Helper()
	c, err := consumer.New(w.conn, consumer.Config{Topics: []string{topic}})
	require.NoError(w.t, err)
	defer func() { require.NoError(w.t, c.Close(w.ctx)) }()
	for len(records) < n {
		polled, err := c.Poll(w.ctx)
		require.NoError(w.t, err, "after %d of %d records", len(records), n)
		records = append(records, polled...)
	}
	for rec, err := range c.CatchUp(w.ctx) {
		require.NoError(w.t, err)
		records = append(records, rec)
	}
	return records
}

func (w *world) outputs(n int) (values []string) {
	w.t.Helper()
	for _, rec := range w.read(w.out, n) {
		values = append(values, string(rec.Value))
	}
	return values
}

func TestBehaviourAnInputBecomesAnyNumberOfOutputsAndARestartRepeatsNone(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		other := conntest.Topic(t, w.conn, 2, nil)
		stars := func(_ context.Context, in input, out *stream.Output) error {
			for i := range in.Value {
				w.sink.Emit(out, nil, strings.Repeat("*", i+1))
			}
			out.Emit(rillog.Record{Topic: other, Value: in.Record.Value})
			return nil
		}
		w.send("2", "0", "1")
		stop := w.start(stars)
		w.outputs(3)
		stop()
		w.send("3")
		w.start(stars)
		assert.Equal(t, []string{"*", "**", "*", "*", "**", "***"}, w.outputs(6))
		assert.Len(t, w.read(other, 4), 4)
	})
}

func TestBehaviourInstancesComeAndGoWithoutRepeatingAnInput(t *testing.T) {
	comeAndGo(t, consumer.ClassicProtocol)
}

func TestBehaviourInstancesComeAndGoOnTheConsumerProtocol(t *testing.T) {
	comeAndGo(t, consumer.ConsumerProtocol)
}

func comeAndGo(t *testing.T, protocol consumer.Protocol) {
	everywhere(t, 4, func(t *testing.T, w *world) {
		w.cfg.Consumer.Protocol = protocol
		var helped atomic.Bool
		stopFirst := w.start(w.relay)
		w.send(numbers(0, 50)...)
		w.outputs(50)
		stopSecond := w.start(func(ctx context.Context, in input, out *stream.Output) error {
			helped.Store(true)
			return w.relay(ctx, in, out)
		})
		sent := 50
		for ; !helped.Load(); sent += 8 {
			w.send(numbers(sent, sent+8)...)
		}
		stopFirst()
		w.send(numbers(sent, sent+50)...)
		w.outputs(sent + 50)
		stopSecond()
		assert.ElementsMatch(t, numbers(0, sent+50), w.outputs(sent+50))
	})
}

func TestBehaviourAFailingFunctionStopsTheStreamBeforeItsRecord(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		w.send(numbers(0, 5)...)
		broken := errors.New("broken")
		err := w.run(w.ctx, func(ctx context.Context, in input, out *stream.Output) error {
			if err := w.relay(ctx, in, out); err != nil || in.Value < 3 {
				return err
			}
			return broken
		})
		require.ErrorIs(t, err, broken)
		require.ErrorContains(t, err, "offset 3")

		want := numbers(0, 5)
		if w.cfg.Guarantee == stream.AtLeastOnce {
			want = []string{"0", "1", "2", "3", "3", "4"}
		}
		w.start(w.relay)
		assert.Equal(t, want, w.outputs(len(want)))
	})
}

func TestBehaviourAnOutputThatIsRefusedStopsTheStreamAndIsNotSkipped(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		w.send("7")
		small := conntest.Topic(t, w.conn, 1, map[string]string{"max.message.bytes": "200"})
		for kind, emit := range map[error]func(*stream.Output){
			rillog.ErrRecordTooLarge: func(out *stream.Output) { out.Emit(rillog.Record{Topic: small, Value: make([]byte, 1000)}) },
			rillog.ErrInvalidTopic:   func(out *stream.Output) { out.Emit(rillog.Record{}) },
			rillog.ErrInvalidRecord: func(out *stream.Output) {
				stream.To(small, producer.Bytes, producer.JSON[func()]).Emit(out, nil, func() {})
			},
		} {
			require.ErrorIs(t, w.run(w.ctx, func(_ context.Context, _ input, out *stream.Output) error {
				emit(out)
				return nil
			}), kind)
		}
		w.start(w.relay)
		assert.Equal(t, []string{"7"}, w.outputs(1))
	})
}

func TestBehaviourAnUndecodableRecordMeetsThePolicy(t *testing.T) {
	everywhere(t, 1, func(t *testing.T, w *world) {
		w.send("not a number", "1")
		require.ErrorIs(t, w.run(w.ctx, w.relay), rillog.ErrInvalidRecord)

		dead := conntest.Topic(t, w.conn, 1, nil)
		w.cfg.OnUndecodable = stream.DeadLetter(dead)
		stop := w.start(w.relay)
		w.outputs(1)
		stop()

		w.send("nor this", "2")
		w.cfg.OnUndecodable = stream.Skip
		w.start(w.relay)
		assert.Equal(t, []string{"1", "2"}, w.outputs(2))
		letters := w.read(dead, 1)
		require.Len(t, letters, 1)
		assert.Equal(t, "not a number", string(letters[0].Value))
		assert.Contains(t, fmt.Sprintf("%s", letters[0].Headers), fmt.Sprintf("{rillog.topic %s} {rillog.partition 0} {rillog.offset 0} {rillog.error", w.in))
	})
}
