package stream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
)

const accounts = 7

type transfer struct{ ID, From, To, Amount int }

// entry is one half of a transfer.
type entry struct{ Transfer, Account, Change int }

// mortal is the network of a process that can be killed. From its fatal request on, nothing leaves it.
type mortal struct {
	rillog.Dialer
	fatal atomic.Int32 // a request key, which is the last to arrive; -1 for none
	dead  chan struct{}
	died  atomic.Bool
}

func (m *mortal) Done() <-chan struct{} { return m.dead }

func (m *mortal) kill() {
	if !m.died.Swap(true) {
		close(m.dead)
	}
}

func (m *mortal) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := m.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return &mortalLink{link, m}, nil
}

type mortalLink struct {
	rillog.Link
	process *mortal
}

func (l *mortalLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if l.process.died.Load() {
		return nil, rillog.ErrClosed
	}
	reply, err := l.Link.Send(ctx, req)
	if err != nil || int32(req.Key()) != l.process.fatal.Load() {
		return reply, err
	}
	return func(ctx context.Context) (kmsg.Response, error) {
		_, _ = reply(ctx)
		l.process.kill()
		return nil, rillog.ErrClosed
	}, nil
}

// teller is one instance of the stream.
type teller struct {
	*mortal
	stop context.CancelFunc
	done chan struct{}
}

func hire(t *testing.T, conn rillog.Conn) *teller {
	ctx, stop := context.WithCancel(t.Context())
	w := &teller{mortal: &mortal{Dialer: conn.Dialer(), dead: make(chan struct{})}, stop: stop, done: make(chan struct{})}
	w.fatal.Store(-1)
	cfg := stream.Config{Group: "bank", Topics: []string{"transfers"}, CommitInterval: 500 * time.Millisecond}
	cfg.Consumer.SessionTimeout, cfg.Producer.TransactionTimeout = 6*time.Second, 6*time.Second
	ledger := stream.To("ledger", producer.JSON[int], producer.JSON[entry])
	go func() {
		defer close(w.done)
		err := stream.Run(ctx, wire.NewConn(w.mortal), cfg, consumer.Bytes, consumer.JSON[transfer],
			func(_ context.Context, in consumer.TypedRecord[[]byte, transfer], out *stream.Output) error {
				v := in.Value
				ledger.Emit(out, v.From, entry{v.ID, v.From, -v.Amount})
				time.Sleep(time.Millisecond) // so that the halves travel apart
				ledger.Emit(out, v.To, entry{v.ID, v.To, v.Amount})
				return nil
			})
		if !w.died.Load() {
			assert.NoError(t, err, "a living worker must ride through every fault")
		}
	}()
	t.Cleanup(func() {
		stop()
		<-w.done
	})
	return w
}

// order sends transfers until the returned function is called, which lists them.
func order(t *testing.T, conn rillog.Conn, seed uint64) func() []transfer {
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	random, typed := rand.New(rand.NewPCG(seed, 1)), producer.NewTyped(p, "transfers", producer.JSON[int], producer.JSON[transfer])
	ctx, cancel := context.WithCancel(t.Context())
	var sent []transfer
	done := make(chan struct{})
	go func() {
		defer close(done)
		for id := 0; ctx.Err() == nil; id++ {
			sent = append(sent, transfer{id, random.IntN(accounts), random.IntN(accounts), 1 + random.IntN(100)})
			assert.NoError(t, typed.SendAsync(context.WithoutCancel(ctx), id, sent[id], nil))
			time.Sleep(200 * time.Millisecond)
		}
		assert.NoError(t, p.Close(context.WithoutCancel(ctx)))
	}()
	stop := func() []transfer {
		cancel()
		<-done
		return sent
	}
	t.Cleanup(func() { stop() })
	return stop
}

// RILLOG_TEST_SEEDS runs more seeds.
func TestMoneyIsConservedWhileWorkersLeadersAndCoordinatorsAreKilled(t *testing.T) {
	seeds, _ := strconv.ParseUint(os.Getenv("RILLOG_TEST_SEEDS"), 10, 64)
	for seed := range max(seeds, 1) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			brokertest.Each(t, brokertest.Config{Seed: seed, SessionTimeout: 3 * time.Second, Configure: func(_ int32, cfg *broker.Config) {
				cfg.Groups.OffsetsPartitions, cfg.Transactions.StatePartitions = 1, 1
			}}, func(t *testing.T, c *brokertest.Cluster) { runBank(t, c, seed) })
		})
	}
}

// awaitFullISRs stands in for Settle, which needs the followers level and so the writers at rest.
func awaitFullISRs(t *testing.T, c *brokertest.Cluster) {
	for _, topic := range []string{"transfers", "ledger", "__consumer_offsets", "__transaction_state"} {
		c.Await("three replicas of "+topic+" in sync", func() bool {
			info, err := admin.New(c.Broker(c.Controller())).DescribeTopic(t.Context(), topic)
			return err == nil && !slices.ContainsFunc(info.Partitions, func(p admin.PartitionInfo) bool { return len(p.ISR) < 3 })
		})
	}
}

func runBank(t *testing.T, c *brokertest.Cluster, seed uint64) {
	c.CreateTopic(admin.Topic{Name: "transfers", Partitions: 2})
	c.CreateTopic(admin.Topic{Name: "ledger", Partitions: 3})
	random, orders := rand.New(rand.NewPCG(seed, 0)), order(t, c.Conn(), seed)
	tellers := []*teller{hire(t, c.Conn()), hire(t, c.Conn())}
	time.Sleep(2 * time.Second)
	awaitFullISRs(t, c)

	leaderOf := func(topic string) func() int32 { return func() int32 { return c.Leader(topic, 0) } }
	victims := []func() int32{leaderOf("__transaction_state"), leaderOf("__consumer_offsets"), leaderOf("ledger"), leaderOf("transfers"), c.Controller}
	fatal := []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn}
	for round, victim := range victims {
		// A worker dies at a chosen step of a transaction, and a broker at any moment near that.
		crashing := tellers[round%2]
		crashing.fatal.Store(int32(fatal[(round+int(seed))%len(fatal)]))
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		id := victim()
		how := random.IntN(4)
		[]func(){func() { c.Kill(id) }, func() { c.PowerOff(id) }, func() { c.Isolate(id) }, func() { c.Pause(id) }}[how]()
		c.Await("the worker's death", crashing.died.Load)
		crashing.stop()
		tellers[round%2] = hire(t, c.Conn())
		time.Sleep(time.Duration(random.IntN(8000)) * time.Millisecond)
		[]func(){func() { c.Restart(id) }, func() { c.Restart(id) }, c.Heal, func() { c.Resume(id) }}[how]()
		awaitFullISRs(t, c)
	}

	want := map[entry]int{}
	sent := orders()
	for _, v := range sent {
		want[entry{v.ID, v.From, -v.Amount}], want[entry{v.ID, v.To, v.Amount}] = 1, 1
	}
	reader, err := consumer.New(c.Conn(), consumer.Config{Topics: []string{"ledger"}})
	require.NoError(t, err)
	defer func() { require.NoError(t, reader.Close(t.Context())) }()
	got, total := map[entry]int{}, 0
	readLedger := func() bool {
		for rec, err := range consumer.NewTyped(reader, consumer.Bytes, consumer.JSON[entry]).CatchUp(t.Context()) {
			require.NoError(t, err)
			got[rec.Value]++
			total += rec.Value.Change
		}
		return len(got) >= len(want)
	}
	c.Await("every transfer", readLedger)
	for _, w := range tellers {
		w.stop()
		<-w.done
	}
	time.Sleep(20 * time.Second) // until the transactions of the dead have timed out, and hide nothing
	readLedger()
	assert.Zero(t, total)
	assert.Equal(t, want, got)
}
