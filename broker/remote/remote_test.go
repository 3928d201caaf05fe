package remote_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const advertised = "broker.invalid:9092"

// network resolves the advertised name to the broker that runs now. Its other
// hosts refuse connections or are silent.
type network struct{ bound chan string }

func (n network) dial(ctx context.Context, addr string) (net.Conn, error) {
	switch addr {
	case advertised:
		bound := <-n.bound
		n.bound <- bound
		return new(net.Dialer).DialContext(ctx, "tcp", bound)
	case "silent.invalid:1":
		<-ctx.Done()
		return nil, ctx.Err()
	default:
		return nil, errors.New("refused by " + addr)
	}
}

func (n network) serve(t *testing.T, dir string) *broker.Broker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b, err := broker.Open(t.Context(), broker.Config{Dir: dir, Listener: listener, AdvertisedAddr: advertised})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close(context.WithoutCancel(t.Context()))) })
	n.bound <- listener.Addr().String()
	return b
}

func TestOneLiveSeedIsEnoughAndAConnOutlastsARestart(t *testing.T) {
	n, dir := network{make(chan string, 1)}, t.TempDir()
	ctx, b := t.Context(), n.serve(t, dir)
	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{"dead.invalid:1", " PLAINTEXT://" + advertised, "silent.invalid:1"}, Dial: n.dial})
	require.NoError(t, err)
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	_, err = p.Send(ctx, rillog.Record{Topic: "orders"})
	require.NoError(t, err)

	<-n.bound
	require.NoError(t, b.Close(ctx))
	n.serve(t, dir)
	pos, err := p.Send(ctx, rillog.Record{Topic: "orders"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, pos.Offset)

	require.NoError(t, p.Close(ctx))
	require.NoError(t, conn.Close(ctx))
	require.NoError(t, conn.Close(ctx))
	_, err = admin.New(conn).ListTopics(ctx)
	require.ErrorIs(t, err, rillog.ErrClosed)
}

func TestDialNamesEverySeedThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		cfg := remote.Config{Brokers: []string{"dead.invalid:1", "silent.invalid:1"}, DialTimeout: 3 * time.Second, Dial: network{}.dial}
		_, err := remote.Dial(ctx, cfg)
		require.ErrorIs(t, err, rillog.ErrNetwork)
		require.ErrorContains(t, err, "refused by dead.invalid:1")
		require.ErrorContains(t, err, "silent.invalid:1 did not answer within 3s")

		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err = remote.Dial(ctx, cfg)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestDialRefusesWhatIsNotAnAddress(t *testing.T) {
	ctx := t.Context()
	for _, brokers := range [][]string{nil, {""}, {"host"}, {"host:0"}, {"host:port"}, {"a:1,b:2"}, {"SSL://host:1"}} {
		_, err := remote.Dial(ctx, remote.Config{Brokers: brokers, Dial: network{}.dial})
		require.ErrorIs(t, err, rillog.ErrInvalidConfig, brokers)
	}
}
