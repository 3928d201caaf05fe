package broker_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
)

func passwordOf(user string) rillog.Secret { return rillog.Secret("hunter2-" + user) }

func loginOf(user string) rillog.Login {
	return rillog.Login{Mechanism: rillog.Plain, User: user, Password: passwordOf(user)}
}

// withACLs has the users root, who is a super user, and alice.
func withACLs() security.Config {
	return security.Config{
		Mechanisms: []rillog.Mechanism{rillog.Plain}, Login: loginOf("broker"),
		Users: map[string]rillog.Secret{"root": passwordOf("root"), "alice": passwordOf("alice")},
		ACLs:  true, SuperUsers: []string{"User:root"},
	}
}

func openSecured(t *testing.T, s security.Config) *broker.Broker {
	return open(t, simdisk.New(1), broker.Config{Listener: listen(t), Security: s,
		Groups: broker.Groups{OffsetsPartitions: 1}, Transactions: broker.Transactions{StatePartitions: 1}})
}

func tryDial(t *testing.T, b *broker.Broker, cfg remote.Config) (*remote.Conn, error) {
	cfg.Brokers = []string{b.Addr()}
	conn, err := remote.Dial(t.Context(), cfg)
	if err == nil {
		closeAtEnd(t, conn)
	}
	return conn, err
}

func dialAs(t *testing.T, b *broker.Broker, user string) *remote.Conn {
	t.Helper()
	conn, err := tryDial(t, b, remote.Config{Login: loginOf(user)})
	require.NoError(t, err)
	return conn
}

func grant(t *testing.T, b *broker.Broker, kind admin.ResourceType, name string, operations ...admin.Operation) {
	t.Helper()
	for _, op := range operations {
		require.NoError(t, admin.New(b).CreateACLs(t.Context(), admin.ACL{Principal: "User:alice", Resource: kind, Name: name, Operation: op}))
	}
}

// rawClient sends requests at the versions that they have.
type rawClient struct{ net.Conn }

func connect(t *testing.T, b *broker.Broker) rawClient {
	conn, err := net.Dial("tcp", b.Addr())
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() { _ = conn.Close() })
	return rawClient{conn}
}

func connectAs(t *testing.T, b *broker.Broker, user string) rawClient {
	return connect(t, b).logIn(t, user)
}

func (c rawClient) logIn(t *testing.T, user string) rawClient {
	require.Zero(t, answerTo[*kmsg.SASLHandshakeResponse](t, c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode)
	proof := []byte("\x00" + user + "\x00" + string(passwordOf(user)))
	require.Zero(t, answerTo[*kmsg.SASLAuthenticateResponse](t, c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: proof}).ErrorCode)
	return c
}

func (c rawClient) frame() ([]byte, error) {
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	body := make([]byte, size)
	_, err := io.ReadFull(c, body)
	return body, err
}

func (c rawClient) ask(req kmsg.Request) (kmsg.Response, error) {
	if _, err := c.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)); err != nil {
		return nil, err
	}
	body, err := c.frame()
	if err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	if body = body[4:]; resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	return resp, resp.ReadFrom(body)
}

func answerTo[R kmsg.Response](t *testing.T, c rawClient, req kmsg.Request) R {
	t.Helper()
	resp, err := c.ask(req)
	require.NoError(t, err, "%T version %d", req, req.GetVersion())
	return resp.(R)
}

func requestFor(key int16) kmsg.Request {
	if wire.IsPrivate(key) {
		return &wire.Private{Kind: key}
	}
	return kmsg.RequestForKey(key)
}

// transcript collects a log.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
