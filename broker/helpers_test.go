package broker_test

import (
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // simulated disks make much garbage, and keep little
	goleak.VerifyTestMain(m)
}

const dir = "/data"

type closer interface {
	Close(ctx context.Context) error
}

// closeAtEnd leaves the result to the tests that care: some end with a dead disk.
func closeAtEnd(t *testing.T, c closer) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
		defer cancel()
		assert.NotErrorIs(t, c.Close(ctx), context.DeadlineExceeded)
	})
}

func tryOpen(t *testing.T, disk *simdisk.Disk, cfg broker.Config) (*broker.Broker, error) {
	cfg.Dir = dir
	cfg.FS = disk
	b, err := broker.Open(t.Context(), cfg)
	if err == nil {
		closeAtEnd(t, b)
	}
	return b, err
}

func open(t *testing.T, disk *simdisk.Disk, cfg broker.Config) *broker.Broker {
	t.Helper()
	b, err := tryOpen(t, disk, cfg)
	require.NoError(t, err)
	return b
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

func newProducer(t *testing.T, conn rillog.Conn) *producer.Producer {
	t.Helper()
	p, err := producer.New(conn, producer.Config{DeliveryTimeout: 5 * time.Second})
	require.NoError(t, err)
	closeAtEnd(t, p)
	return p
}

func newConsumer(t *testing.T, conn rillog.Conn, cfg consumer.Config) *consumer.Consumer {
	t.Helper()
	c, err := consumer.New(conn, cfg)
	require.NoError(t, err)
	closeAtEnd(t, c)
	return c
}

func createTopic(t *testing.T, b *broker.Broker, name string, settings map[string]string) {
	t.Helper()
	require.NoError(t, b.Controller().CreateTopic(t.Context(), controller.Topic{Name: name, Partitions: 1, Settings: settings}))
}

// value is recognizable at any size.
func value(n, size int) []byte {
	return []byte(fmt.Sprint(n, ":", strings.Repeat(string(rune('a'+n%26)), size)))
}

// stored holds values by where they are.
type stored map[rillog.Position]string

func send(t *testing.T, p *producer.Producer, topic string, count, size int) stored {
	t.Helper()
	sent := stored{}
	for n := range count {
		pos, err := p.Send(t.Context(), rillog.Record{Topic: topic, Value: value(n, size)})
		require.NoError(t, err)
		sent[pos] = string(value(n, size))
	}
	return sent
}

func read(t *testing.T, conn rillog.Conn, topic, group string) stored {
	t.Helper()
	c, got := newConsumer(t, conn, consumer.Config{Topics: []string{topic}, Group: group}), stored{}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for rec, err := range c.CatchUp(ctx) {
		require.NoError(t, err)
		got[rec.Position] = string(rec.Value)
	}
	require.NoError(t, c.Close(ctx))
	return got
}

// stall blocks every call of one kind until the returned function is called.
func stall(disk *simdisk.Disk, kind simdisk.Kind) (resume func()) {
	resumed := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == kind {
			<-resumed
		}
		return nil
	})
	return sync.OnceFunc(func() { close(resumed) })
}
