package broker_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

// blocked starts a call, and checks that it waits.
func blocked(t *testing.T, call func() error) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	require.Empty(t, result)
	return result
}

func nextError(ctx context.Context, c *consumer.Consumer) error {
	for _, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestEveryCallAfterCloseGivesErrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, b := t.Context(), open(t, simdisk.New(1), broker.Config{})
		used, unused := newProducer(t, b), newProducer(t, b)
		send(t, used, "orders", 1, 10)
		alone := newConsumer(t, b, consumer.Config{Topics: []string{"orders"}})
		member := newConsumer(t, b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
		require.NoError(t, b.Close(ctx))

		began := time.Now()
		second := func(_ any, err error) error { return err }
		for name, err := range map[string]error{
			"Partition":        second(b.Partition("orders", 0)),
			"CreateTopic":      b.Controller().CreateTopic(ctx, controller.Topic{Name: "more"}),
			"ListTopics":       second(b.Controller().ListTopics(ctx)),
			"Send":             second(used.Send(ctx, rillog.Record{Topic: "orders"})),
			"first Send":       second(unused.Send(ctx, rillog.Record{Topic: "orders"})),
			"Records":          nextError(ctx, alone),
			"Records of group": nextError(ctx, member),
		} {
			require.ErrorIs(t, err, rillog.ErrClosed, name)
		}
		assert.Zero(t, time.Since(began))
	})
}

func TestCloseMayBeCalledTwiceAndConcurrently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{})
		sent := send(t, newProducer(t, b), "orders", 3, 10)
		var closers sync.WaitGroup
		for range 8 {
			closers.Go(func() {
				if assert.NoError(t, b.Close(t.Context())) {
					assert.Zero(t, disk.OpenFiles(), "a Close returned early")
				}
			})
		}
		closers.Wait()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, b.Close(ended))
		assert.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
	})
}

func TestCloseMeetsItsDeadlineOnAStalledDiskAndReleasesCallers(t *testing.T) {
	for _, kind := range []simdisk.Kind{simdisk.Sync, simdisk.Write} {
		t.Run(string(kind), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, disk := t.Context(), simdisk.New(1)
				b := open(t, disk, broker.Config{})
				p := newProducer(t, b)
				sent := send(t, p, "orders", 3, 10)
				alone := newConsumer(t, b, consumer.Config{Topics: []string{"orders"}})
				member := newConsumer(t, b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
				waiting := map[string]<-chan error{
					"reader": blocked(t, func() error { return nextError(ctx, alone) }),
					"member": blocked(t, func() error { return nextError(ctx, member) }),
				}
				time.Sleep(time.Second)

				resume := stall(disk, kind)
				defer resume()
				waiting["sender"] = blocked(t, func() error {
					_, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: value(0, 200<<10)})
					assert.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
					return err
				})
				waiting["admin"] = blocked(t, func() error { return b.Controller().CreateTopic(ctx, controller.Topic{Name: "more"}) })

				began := time.Now()
				short, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				require.ErrorIs(t, b.Close(short), context.DeadlineExceeded)
				for name, result := range waiting {
					require.ErrorIs(t, <-result, rillog.ErrClosed, name)
				}
				assert.Equal(t, time.Second, time.Since(began))
				_, err := tryOpen(t, disk, broker.Config{})
				require.ErrorIs(t, err, rillog.ErrLocked, "the directory was given up while it was being written")

				resume()
				require.NoError(t, b.Close(ctx))
				assert.Zero(t, disk.OpenFiles())
				assert.Subset(t, read(t, open(t, disk, broker.Config{}), "orders", ""), sent)
			})
		})
	}
}

func TestCloseUnderLoadLosesNothingAcknowledged(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(seed)
			b := open(t, disk, broker.Config{Partitions: 2})
			p := newProducer(t, b)
			var senders sync.WaitGroup
			var closeErr error
			acked := []stored{{}, {}, {}, {}}
			for sender, mine := range acked {
				senders.Go(func() {
					for n := range 200 {
						if sender == 0 && n == int(seed) {
							closeErr = b.Close(t.Context())
						}
						v := value(n, sender)
						pos, err := p.Send(t.Context(), rillog.Record{Topic: "orders", Value: v})
						if err != nil {
							assert.ErrorIs(t, err, rillog.ErrClosed)
							return
						}
						mine[pos] = string(v)
					}
				})
			}
			senders.Wait()
			require.NoError(t, closeErr)
			got := read(t, open(t, disk.PowerOff(), broker.Config{}), "orders", "")
			for _, mine := range acked {
				require.Subset(t, got, mine)
			}
		})
	}
}

func TestCloseWithTheContextThatStoppedTheProgramFlushesCommitsAndUnlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		b := open(t, disk, broker.Config{})
		p, err := producer.New(b, producer.Config{Linger: time.Hour})
		require.NoError(t, err)
		send(t, newProducer(t, b), "orders", 3, 10)
		c := newConsumer(t, b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
		ctx, stop := context.WithCancel(t.Context())
		for _, err := range c.CatchUp(ctx) {
			require.NoError(t, err)
		}
		require.NoError(t, p.SendAsync(ctx, rillog.Record{Topic: "orders", Value: []byte("last")}, nil))

		stop()
		require.NoError(t, c.Close(ctx))
		require.NoError(t, p.Close(ctx))
		require.NoError(t, b.Close(ctx))
		assert.Equal(t, stored{{Offset: 3}: "last"}, read(t, open(t, disk, broker.Config{}), "orders", "billing"))
	})
}

func TestCloseWithACancelledContextWaitsFiveSecondsAtMost(t *testing.T) {
	for deadline, want := range map[time.Duration]time.Duration{0: 0, time.Second: time.Second, time.Hour: 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(1)
			b := open(t, disk, broker.Config{})
			send(t, newProducer(t, b), "orders", 3, 10)
			defer stall(disk, simdisk.Sync)()
			parent, stop := context.WithCancel(t.Context())
			stop()
			ctx, cancel := context.WithTimeout(parent, deadline)
			defer cancel()
			began := time.Now()
			require.ErrorIs(t, b.Close(ctx), context.DeadlineExceeded)
			assert.Equal(t, want, time.Since(began))
		})
	}
}
