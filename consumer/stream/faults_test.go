package stream_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

func simulated(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := context.WithoutCancel(t.Context())
		b, err := broker.Open(ctx, broker.Config{Dir: "data", FS: simdisk.New(1), Groups: broker.Groups{OffsetsPartitions: 1}})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, b.Close(ctx)) })
		w := newWorld(t, b, 1, time.Hour)
		w.cfg.Consumer.HeartbeatInterval = 0
		test(t, w)
	})
}

// stallingAt relays, but first waits at one value.
func (w *world) stallingAt(value int, wait func()) stream.Func[[]byte, int] {
	return func(ctx context.Context, in input, out *stream.Output) error {
		if in.Value == value {
			wait()
		}
		return w.relay(ctx, in, out)
	}
}

func TestAnInstanceThatWakesAfterLosingItsPartitionsCommitsNothing(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.cfg.Consumer.MaxPollInterval, w.cfg.Producer.TransactionTimeout = 10*time.Second, 10*time.Minute
		w.send(numbers(0, 5)...)
		wake := make(chan struct{})
		w.start(w.stallingAt(3, func() { <-wake }))
		time.Sleep(time.Minute)
		stop := w.start(w.relay)
		time.Sleep(time.Minute)
		stop()

		close(wake)
		w.send("5")
		time.Sleep(time.Minute)
		assert.Equal(t, numbers(0, 6), w.outputs(6))
	})
}

func TestARecordThatOutlastsATransactionStillGetsThrough(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.send(numbers(0, 5)...)
		w.start(w.stallingAt(2, func() { time.Sleep(time.Minute) }))
		assert.Equal(t, numbers(0, 5), w.outputs(5))
	})
}

func TestASuccessorWithTheSameIDFencesAnInstanceAndNeedNotWaitForIt(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.cfg.Consumer.InstanceID, w.cfg.Producer.TransactionTimeout = "a", 10*time.Minute
		w.send(numbers(0, 5)...)
		wake, result := make(chan struct{}), make(chan error)
		go func() { result <- w.run(w.ctx, w.stallingAt(3, func() { <-wake })) }()
		time.Sleep(10 * time.Second)

		start := time.Now()
		w.start(w.relay)
		w.outputs(5)
		assert.Less(t, time.Since(start), 5*time.Second)
		close(wake)
		require.Error(t, <-result)
		w.send("5")
		assert.Equal(t, numbers(0, 6), w.outputs(6))
	})
}

func TestAPanicCommitsNothingOfItsRound(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.send(numbers(0, 5)...)
		assert.Panics(t, func() { _ = w.run(w.ctx, w.stallingAt(3, func() { panic("stop") })) })
		w.start(w.relay)
		assert.Equal(t, numbers(0, 5), w.outputs(5))
	})
}

func TestStoppingCommitsWhatIsFinished(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		w.cfg.CommitInterval = 5 * time.Minute
		w.send("0")
		stop := w.start(w.relay)
		time.Sleep(time.Minute)
		require.Empty(t, w.outputs(0))
		stop()
		assert.Equal(t, []string{"0"}, w.outputs(0))
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		good := w.cfg
		for want, misconfigure := range map[string]func(*stream.Config){
			"Group is empty":     func(c *stream.Config) { c.Group = "" },
			"nothing to read":    func(c *stream.Config) { c.Topics = nil },
			"unknown Guarantee":  func(c *stream.Config) { c.Guarantee = 7 },
			"CommitInterval is":  func(c *stream.Config) { c.CommitInterval = -1 },
			"the stream sets":    func(c *stream.Config) { c.Consumer.Commit = consumer.CommitBefore },
			"AcksNone":           func(c *stream.Config) { c.Producer.Acks = producer.AcksNone },
			"needs AcksAll":      func(c *stream.Config) { c.Producer.Acks = producer.AcksLeader },
			"ReadUncommitted":    func(c *stream.Config) { c.Consumer.ReadUncommitted = true },
			"TransactionTimeout": func(c *stream.Config) { c.Producer.TransactionTimeout = time.Millisecond },
		} {
			w.cfg = good
			misconfigure(&w.cfg)
			err := w.run(w.ctx, w.relay)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig, want)
			require.ErrorContains(t, err, want)
		}
		w.cfg = good
		require.ErrorIs(t, w.run(w.ctx, nil), rillog.ErrInvalidConfig)
		w.cfg.Producer.TransactionTimeout = time.Hour
		require.ErrorIs(t, w.run(w.ctx, w.relay), rillog.ErrInvalidTransactionTimeout)
	})
}
