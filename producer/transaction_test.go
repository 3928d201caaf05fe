package producer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/conntest"
)

// older hides a broker's features, so that producers speak the protocol before KIP-890.
type older struct{ rillog.Dialer }

type olderLink struct{ rillog.Link }

func (d older) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := d.Dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return &olderLink{link}, nil
}

func (l *olderLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	pass := func() (rillog.Reply, error) { return l.Link.Send(ctx, req) }
	if kmsg.Key(req.Key()) == kmsg.ApiVersions {
		return edited(func(resp *kmsg.ApiVersionsResponse) { resp.FinalizedFeatures = nil })(req, pass)
	}
	return pass()
}

func speaking(conn rillog.Conn, v2 bool) rillog.Conn {
	if v2 {
		return conn
	}
	return wire.NewConn(older{conn.Dialer()})
}

// bothProtocols runs a test on each kind of connection, with and without KIP-890.
func bothProtocols(t *testing.T, test func(t *testing.T, conn rillog.Conn, v2 bool)) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		for _, v2 := range []bool{true, false} {
			t.Run(fmt.Sprint("v2=", v2), func(t *testing.T) { test(t, speaking(conn, v2), v2) })
		}
	})
}

func reader(t *testing.T, conn rillog.Conn, cfg consumer.Config) *consumer.Consumer {
	c, err := consumer.New(conn, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close(context.WithoutCancel(t.Context()))) })
	return c
}

func catchUp(t *testing.T, c *consumer.Consumer) (values []string) {
	t.Helper()
	for rec, err := range c.CatchUp(t.Context()) {
		require.NoError(t, err)
		values = append(values, string(rec.Value))
	}
	return values
}

// requireCommitted waits for the markers, which Apache Kafka writes after it has answered a commit.
func requireCommitted(t *testing.T, conn rillog.Conn, topic string, want ...string) {
	t.Helper()
	c := reader(t, conn, consumer.Config{Topics: []string{topic}})
	got := catchUp(t, c)
	for deadline := time.Now().Add(30 * time.Second); len(got) < len(want) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		got = append(got, catchUp(t, c)...)
	}
	require.ElementsMatch(t, want, got)
}

var errChangedMind = errors.New("changed my mind")

// transact sends each value, and then returns result to Transact.
func transact(t *testing.T, p *producer.Producer, topic string, result error, values ...string) error {
	return p.Transact(t.Context(), func(ctx context.Context) error {
		for _, v := range values {
			if _, err := p.Send(ctx, record(topic, v)); err != nil {
				return err
			}
		}
		return result
	})
}

func TestBehaviourOnlyCommittedTransactionsAreRead(t *testing.T) {
	bothProtocols(t, func(t *testing.T, conn rillog.Conn, v2 bool) {
		a, b := conntest.Topic(t, conn, 2, nil), conntest.Topic(t, conn, 1, nil)
		p := open(t, conn, producer.Config{TransactionalID: conntest.Name(), Compression: producer.Snappy})
		require.NoError(t, p.Begin(t.Context()))
		for _, rec := range []rillog.Record{record(a, "a1"), record(a, "a2"), record(b, padded(1, 500))} {
			require.NoError(t, p.SendAsync(t.Context(), rec, nil))
		}
		require.NoError(t, p.Flush(t.Context()))
		assert.Empty(t, catchUp(t, reader(t, conn, consumer.Config{Topics: []string{a, b}})), "the transaction is open")
		require.NoError(t, p.Commit(t.Context()))

		require.ErrorIs(t, transact(t, p, b, errChangedMind, "aborted"), errChangedMind)
		require.NoError(t, transact(t, p, b, nil))
		require.NoError(t, transact(t, p, b, nil, "b2"))
		require.ErrorIs(t, transact(t, p, b, errChangedMind, "aborted last"), errChangedMind)
		require.NoError(t, transact(t, p, a, nil, "a3")) // so the abort is complete

		requireCommitted(t, conn, a, "a1", "a2", "a3")
		requireCommitted(t, conn, b, padded(1, 500), "b2")
		assert.Equal(t, []string{padded(1, 500), "aborted", "b2", "aborted last"},
			catchUp(t, reader(t, conn, consumer.Config{Topics: []string{b}, ReadUncommitted: true})))

		stored := batches(t, conn, b, 0)
		require.Len(t, stored, 8)
		assert.Equal(t, v2, stored[2].Producer().Epoch > stored[0].Producer().Epoch, "whether a commit raises the epoch")
		assert.Greater(t, stored[4].Producer().Epoch, stored[2].Producer().Epoch, "an abort always does")
	})
}

func TestBehaviourANewProducerFencesTheOldAndAbortsItsTransaction(t *testing.T) {
	bothProtocols(t, func(t *testing.T, conn rillog.Conn, _ bool) {
		topic, cfg := conntest.Topic(t, conn, 1, nil), producer.Config{TransactionalID: conntest.Name()}
		first, second, third := open(t, conn, cfg), open(t, conn, cfg), open(t, conn, cfg)
		require.NoError(t, first.Begin(t.Context()))
		send(t, first, record(topic, "left open"))
		require.NoError(t, transact(t, second, topic, nil, "second"))

		err := first.Commit(t.Context())
		require.ErrorIs(t, err, rillog.ErrProducerFenced)
		require.ErrorIs(t, err, rillog.ErrTransactionAborted)
		require.ErrorIs(t, first.Begin(t.Context()), rillog.ErrProducerFenced)

		require.NoError(t, transact(t, third, topic, nil, "third"))
		require.ErrorIs(t, transact(t, second, topic, nil, "too late"), rillog.ErrProducerFenced)
		require.NoError(t, transact(t, third, topic, nil, "unharmed"))
		requireCommitted(t, conn, topic, "second", "third", "unharmed")
	})
}

func TestBehaviourAFailedRecordAbortsItsTransactionAndNoOther(t *testing.T) {
	bothProtocols(t, func(t *testing.T, conn rillog.Conn, _ bool) {
		topic := conntest.Topic(t, conn, 1, map[string]string{"max.message.bytes": "1000"})
		p := open(t, conn, producer.Config{TransactionalID: conntest.Name()})
		require.NoError(t, p.Begin(t.Context()))
		send(t, p, record(topic, "lost with it"))
		require.NoError(t, p.SendAsync(t.Context(), record(topic, padded(0, 2000)), nil))
		err := p.Commit(t.Context())
		require.ErrorIs(t, err, rillog.ErrTransactionAborted)
		require.ErrorIs(t, err, rillog.ErrRecordTooLarge)

		require.NoError(t, transact(t, p, topic, nil, "next"))
		requireCommitted(t, conn, topic, "next")
	})
}

func TestBehaviourCloseAndAPanicAbort(t *testing.T) {
	bothProtocols(t, func(t *testing.T, conn rillog.Conn, _ bool) {
		topic := conntest.Topic(t, conn, 1, nil)
		p := open(t, conn, producer.Config{TransactionalID: conntest.Name()})
		assert.Panics(t, func() {
			_ = p.Transact(t.Context(), func(context.Context) error {
				send(t, p, record(topic, "panicked"))
				panic(errChangedMind)
			})
		})
		require.NoError(t, p.Begin(t.Context()))
		send(t, p, record(topic, "closed"))
		require.NoError(t, p.Close(t.Context()))

		send(t, open(t, conn, producer.Config{}), record(topic, "plain"))
		requireCommitted(t, conn, topic, "plain")
	})
}

func TestBehaviourOffsetsCommitAndAbortWithTheirTransaction(t *testing.T) {
	bothProtocols(t, func(t *testing.T, conn rillog.Conn, _ bool) {
		in, out := conntest.Topic(t, conn, 1, nil), conntest.Topic(t, conn, 1, nil)
		plain, p := open(t, conn, producer.Config{}), open(t, conn, producer.Config{TransactionalID: conntest.Name()})
		cfg := consumer.Config{Topics: []string{in}, Group: conntest.Name(), Commit: consumer.CommitManual}
		c := reader(t, conn, cfg)
		relay := func(result error) (read []string) {
			err := p.Transact(t.Context(), func(ctx context.Context) error {
				read = catchUp(t, c)
				for _, v := range read {
					send(t, p, record(out, v))
				}
				return errors.Join(p.AddOffsets(ctx, c), result)
			})
			require.ErrorIs(t, err, result)
			if err != nil {
				require.NoError(t, c.Rewind(t.Context()))
			}
			return read
		}
		for _, v := range []string{"1", "2"} {
			send(t, plain, record(in, v))
			assert.Equal(t, []string{v}, relay(errChangedMind))
			assert.Equal(t, []string{v}, relay(nil))
		}
		send(t, plain, record(in, "3"))
		relay(errChangedMind)
		require.NoError(t, c.Close(t.Context()))
		assert.Equal(t, []string{"3"}, catchUp(t, reader(t, conn, cfg)))
		requireCommitted(t, conn, out, "1", "2")
	})
}

func TestBehaviourMisuseOfTransactionsIsNamed(t *testing.T) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		ctx, topic := t.Context(), conntest.Topic(t, conn, 1, nil)
		plain, p := open(t, conn, producer.Config{}), open(t, conn, producer.Config{TransactionalID: conntest.Name()})
		for _, err := range []error{plain.Begin(ctx), plain.Commit(ctx), plain.Abort(ctx), plain.AddOffsets(ctx, nil)} {
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		}

		pos, err := p.Send(ctx, record(topic, "outside"))
		requireNotDone(t, pos, err, rillog.ErrInvalidTransactionState)
		require.ErrorIs(t, p.Commit(ctx), rillog.ErrInvalidTransactionState)
		require.ErrorIs(t, p.AddOffsets(ctx, nil), rillog.ErrInvalidTransactionState)
		require.NoError(t, p.Abort(ctx))
		require.NoError(t, p.Begin(ctx))
		require.ErrorIs(t, p.Begin(ctx), rillog.ErrInvalidTransactionState)
		require.NoError(t, p.Commit(ctx))
		require.ErrorIs(t, p.Commit(ctx), rillog.ErrInvalidTransactionState)
		require.NoError(t, p.Abort(ctx))

		automatic := reader(t, conn, consumer.Config{Topics: []string{topic}, Group: conntest.Name()})
		for _, c := range []producer.Consumer{nil, automatic, reader(t, conn, consumer.Config{Topics: []string{topic}})} {
			require.NoError(t, p.Begin(ctx))
			require.ErrorIs(t, p.AddOffsets(ctx, c), rillog.ErrInvalidConfig)
			require.ErrorIs(t, p.Commit(ctx), rillog.ErrTransactionAborted)
		}

		patient := open(t, conn, producer.Config{TransactionalID: conntest.Name(), TransactionTimeout: time.Hour})
		require.ErrorIs(t, patient.Begin(ctx), rillog.ErrInvalidTransactionTimeout)
		for _, cfg := range []producer.Config{
			{TransactionalID: "x", Acks: producer.AcksLeader}, {TransactionalID: "x", DisableIdempotence: true}, {TransactionalID: "x", TransactionTimeout: -1},
		} {
			_, err := producer.New(conn, cfg)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		}
	})
}
