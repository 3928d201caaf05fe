package broker_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure/securetest"
	"github.com/rillog/rillog/internal/simnet"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
)

func issue(ca *securetest.Authority, name string, hosts ...string) *rillog.TLS {
	return new(ca.Issue(name, hosts...))
}

func TestMutualTLSAdmitsOnlyTrustedCertificatesAndNamesThem(t *testing.T) {
	ca, other := securetest.NewAuthority(t), securetest.NewAuthority(t)
	b := openSecured(t, security.Config{TLS: issue(ca, "broker"), ClientCerts: security.RequireClientCerts, ACLs: true, SuperUsers: []string{"User:CN=root"}})
	for name, files := range map[string]*rillog.TLS{
		"no certificate":       {CAFile: ca.File},
		"a stranger's":         {CAFile: ca.File, CertFile: other.Issue("root").CertFile},
		"distrusts the broker": {CAFile: other.File, CertFile: ca.Issue("root").CertFile},
		"even for any host":    {CAFile: other.File, CertFile: ca.Issue("root").CertFile, AnyHost: true},
	} {
		_, err := tryDial(t, b, remote.Config{TLS: files})
		require.ErrorIs(t, err, rillog.ErrAuthenticationFailed, name)
	}
	for _, files := range []*rillog.TLS{nil, issue(ca, "")} {
		_, err := tryDial(t, b, remote.Config{TLS: files})
		require.ErrorIs(t, err, rillog.ErrNetwork)
	}
	root, err := tryDial(t, b, remote.Config{TLS: issue(ca, "root")})
	require.NoError(t, err)
	assert.Equal(t, send(t, newProducer(t, root), "t", 3, 100_000), read(t, root, "t", "g"))
	alice, err := tryDial(t, b, remote.Config{TLS: issue(ca, "alice")})
	require.NoError(t, err)
	require.ErrorIs(t, admin.New(alice).DeleteTopic(t.Context(), "t"), rillog.ErrTopicAuthorizationFailed)
}

func TestCertificatesAreReloadedAndABadFileChangesNothing(t *testing.T) {
	old, fresh := securetest.NewAuthority(t), securetest.NewAuthority(t)
	files, next, oldClient := issue(old, "broker"), issue(fresh, "broker"), &rillog.TLS{CAFile: old.File}
	b := openSecured(t, security.Config{TLS: files})
	require.NoError(t, os.WriteFile(files.CertFile, []byte("-----BEGIN CERT"), 0o600))
	_, err := tryDial(t, b, remote.Config{TLS: oldClient})
	require.NoError(t, err)

	require.NoError(t, os.Rename(next.CertFile, files.CertFile))
	_, err = tryDial(t, b, remote.Config{TLS: &rillog.TLS{CAFile: fresh.File}})
	require.NoError(t, err)
	_, err = tryDial(t, b, remote.Config{TLS: oldClient})
	require.ErrorIs(t, err, rillog.ErrAuthenticationFailed)
}

func TestUsersLogInByEveryMechanismAndNoSecretIsShown(t *testing.T) {
	s, disk, log := withACLs(), simdisk.New(1), new(transcript)
	s.Mechanisms = []rillog.Mechanism{rillog.Plain, rillog.ScramSHA256, rillog.ScramSHA512}
	cfg := broker.Config{Listener: listen(t), Security: s, Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	b := open(t, disk, cfg)
	const bob = "b/o.b=,é"
	root := admin.New(dialAs(t, b, "root"))
	stored := []admin.Credential{{User: bob, Mechanism: rillog.ScramSHA256, Iterations: 4096}, {User: bob, Mechanism: rillog.ScramSHA512, Iterations: 5000}}
	for _, c := range stored {
		require.NoError(t, root.SetPassword(t.Context(), c, passwordOf(bob)))
	}
	require.ErrorIs(t, root.SetPassword(t.Context(), admin.Credential{User: "broker", Mechanism: rillog.ScramSHA256}, "x"), rillog.ErrUnacceptableCredential)
	require.NoError(t, b.Close(t.Context()))
	cfg.Listener = listen(t)
	b = open(t, disk, cfg)
	root = admin.New(dialAs(t, b, "root"))
	listed, err := root.ListCredentials(t.Context())
	require.NoError(t, err)
	assert.Equal(t, stored, listed)

	try := func(m rillog.Mechanism, user string, password rillog.Secret) error {
		_, err := tryDial(t, b, remote.Config{Login: rillog.Login{Mechanism: m, User: user, Password: password}})
		_, _ = fmt.Fprintln(log, err)
		return err
	}
	for _, m := range s.Mechanisms {
		require.NoError(t, try(m, "alice", passwordOf("alice")), m)
		require.NoError(t, try(m, bob, passwordOf(bob)), m)
		wrong, unknown := try(m, bob, passwordOf("alice")), try(m, string(passwordOf(bob)), passwordOf(bob))
		require.ErrorIs(t, wrong, rillog.ErrAuthenticationFailed, m)
		require.EqualError(t, unknown, wrong.Error())
	}
	require.ErrorIs(t, try("", "", ""), rillog.ErrAuthenticationFailed)
	require.NoError(t, root.DeletePassword(t.Context(), bob, rillog.ScramSHA256))
	require.ErrorIs(t, root.DeletePassword(t.Context(), bob, rillog.ScramSHA256), rillog.ErrUserNotFound)
	require.ErrorIs(t, try(rillog.ScramSHA256, bob, passwordOf(bob)), rillog.ErrAuthenticationFailed)
	require.NoError(t, try(rillog.Plain, bob, passwordOf(bob)))

	settings, err := root.BrokerSettings(t.Context(), b.ID())
	require.NoError(t, err)
	require.NoError(t, b.Close(t.Context()))
	require.NoError(t, json.NewEncoder(log).Encode(s))
	_, _ = fmt.Fprintf(log, "%v %+v %#v", settings, s, s)
	assert.Contains(t, log.String(), "SASL_PLAINTEXT://")
	assert.Contains(t, log.String(), "wrong password for")
	assert.NotContains(t, log.String(), "hunter2")
}

func TestTheOldestHandshakeIsFollowedByBareMessages(t *testing.T) {
	c := connect(t, openSecured(t, withACLs()))
	require.Zero(t, answerTo[*kmsg.SASLHandshakeResponse](t, c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode)
	proof := "\x00root\x00" + string(passwordOf("root"))
	_, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(proof))), proof...))
	require.NoError(t, err)
	_, err = c.frame()
	require.NoError(t, err)
	assert.Zero(t, answerTo[*kmsg.DescribeLogDirsResponse](t, c, &kmsg.DescribeLogDirsRequest{Version: 3}).ErrorCode)
}

func TestARequestSentBehindALoginIsServedOnlyIfItSucceeds(t *testing.T) {
	b := openSecured(t, withACLs())
	for topic, password := range map[string]rillog.Secret{"kept-out": "wrong", "let-in": passwordOf("root")} {
		var burst []byte
		for _, req := range []kmsg.Request{
			&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
			&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00root\x00" + string(password))},
			&kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}},
		} {
			burst = append(burst, kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)...)
		}
		c := connect(t, b)
		_, err := c.Write(burst)
		require.NoError(t, err)
		for range 3 {
			_, err = c.frame()
		}
		assert.Equal(t, topic == "let-in", err == nil, "%s: %v", topic, err)
	}
	topics := answerTo[*kmsg.MetadataResponse](t, connectAs(t, b, "root"), &kmsg.MetadataRequest{}).Topics
	require.Len(t, topics, 1)
	assert.Equal(t, "let-in", *topics[0].Topic)
}

// listenerFrom gives all its clients one address.
type listenerFrom struct {
	net.Listener
	addr net.Addr
}

type connFrom struct {
	net.Conn
	addr net.Addr
}

func (l listenerFrom) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return connFrom{conn, l.addr}, err
}

func (c connFrom) RemoteAddr() net.Addr { return c.addr }

func TestNoAddressPassesForTheBrokersOwnProcessOrForAnotherHost(t *testing.T) {
	// The client of a Unix socket chooses its own name.
	for _, addr := range []net.Addr{&net.TCPAddr{}, &net.UnixAddr{Net: "unix", Name: ":1"}, &net.UnixAddr{Name: ":1"}, &net.UnixAddr{Net: "unix", Name: "192.0.2.1:1"}, nil} {
		b := open(t, simdisk.New(1), broker.Config{Listener: listenerFrom{listen(t), addr}, Security: withACLs()})
		require.NoError(t, admin.New(b).CreateACLs(t.Context(),
			admin.ACL{Principal: "User:alice", Host: "192.0.2.1", Resource: admin.OnCluster, Name: "kafka-cluster", Operation: admin.OpAll}))
		resp := answerTo[*kmsg.DescribeLogDirsResponse](t, connectAs(t, b, "alice"), &kmsg.DescribeLogDirsRequest{Version: 3})
		require.Equal(t, errcode.Of(rillog.ErrClusterAuthorizationFailed), resp.ErrorCode, "%#v", addr)
	}
}

func TestUnauthenticatedClientsGetSmallFramesAndLittleTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := simnet.New().Boot("broker")
		listener, err := host.Listen("broker:9092")
		require.NoError(t, err)
		open(t, simdisk.New(1), broker.Config{Listener: listener, Security: withACLs()})
		for size, lasts := range map[uint32]time.Duration{16 << 10: 10 * time.Second, 16<<10 + 1: 0} {
			conn, err := host.Dial(t.Context(), "broker:9092")
			require.NoError(t, err)
			began := time.Now()
			require.NoError(t, binary.Write(conn, binary.BigEndian, size))
			_, _ = io.Copy(io.Discard, conn)
			assert.InDelta(t, lasts, time.Since(began), float64(time.Second/2))
			require.NoError(t, conn.Close())
		}
	})
}

func TestWhatIsKeptForBrokersGoesOnlyToProvenOnes(t *testing.T) {
	b := open(t, simdisk.New(1), broker.Config{Listener: listen(t), Security: withACLs(), Limits: broker.Limits{Connections: 1, RequestBytes: 64 << 10}})
	large := &wire.Private{Kind: wire.KeyControllerRequest, Body: make([]byte, 128<<10)}
	within := connectAs(t, b, "root")
	_, err := connectAs(t, b, "root").ask(requestFor(wire.KeyControllerRequest))
	require.Error(t, err)
	answerTo[*wire.PrivateReply](t, connectAs(t, b, "broker"), large)
	_, err = within.ask(large)
	require.Error(t, err)
}

func TestAListenerBeyondLoopbackNeedsAuthenticationOrAnOptIn(t *testing.T) {
	ca := securetest.NewAuthority(t)
	for _, c := range []struct {
		security.Config
		opens bool
	}{
		{}, {Config: security.Config{TLS: issue(ca, "b")}}, {Config: security.Config{TLS: issue(ca, "b"), ClientCerts: security.RequestClientCerts}},
		{security.Config{TLS: issue(ca, "b"), ClientCerts: security.RequireClientCerts}, true}, {withACLs(), true}, {security.Config{AllowUnauthenticated: true}, true},
	} {
		for _, ip := range []net.IP{net.IPv6unspecified, net.IPv4(192, 0, 2, 1)} {
			_, err := tryOpen(t, simdisk.New(1), broker.Config{Listener: securetest.Claiming(listen(t), ip), AdvertisedAddr: "127.0.0.1:9092", Security: c.Config})
			if c.opens {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, rillog.ErrInvalidConfig)
				require.ErrorContains(t, err, "allow.unauthenticated=kafka")
			}
		}
	}
	cfg := raft.Config{Dir: t.TempDir(), Listener: securetest.Claiming(listen(t), net.IPv4zero), AdvertisedAddr: "127.0.0.1:9093"}
	_, err := raft.Open(t.Context(), cfg)
	require.ErrorContains(t, err, "allow.unauthenticated=raft")
	cfg.Listener, cfg.AllowUnauthenticated = securetest.Claiming(listen(t), net.IPv4zero), true
	node, err := raft.Open(t.Context(), cfg)
	require.NoError(t, err)
	closeAtEnd(t, node)
}

func TestDataIsPrivateToItsOwner(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no modes")
	}
	root := filepath.Join(t.TempDir(), "new")
	node, err := raft.Open(t.Context(), raft.Config{Dir: filepath.Join(root, "nested", "raft"), ID: 1})
	require.NoError(t, err)
	for _, cfg := range []broker.Config{{Dir: filepath.Join(root, "nested", "lone")}, {Dir: filepath.Join(root, "on-raft"), Coordinator: node}} {
		cfg.Groups.OffsetsPartitions = 1
		b, err := broker.Open(t.Context(), cfg)
		require.NoError(t, err)
		assert.Equal(t, send(t, newProducer(t, b), "t", 1, 1), read(t, b, "t", "g"))
		require.NoError(t, b.Close(context.WithoutCancel(t.Context())))
	}
	seen := 0
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if seen++; err == nil {
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return err
	}))
	assert.Greater(t, seen, 15)
}

// joinRecorder notes how a broker describes itself to its coordinator.
type joinRecorder struct {
	coordinator.Coordinator
	joined chan coordinator.Member
}

func (r joinRecorder) Join(ctx context.Context, m coordinator.Member) (coordinator.Session, error) {
	r.joined <- m
	return r.Coordinator.Join(ctx, m)
}

func TestABrokerRegistersTheProtocolOfItsListener(t *testing.T) {
	for want, s := range map[string]security.Config{"": {}, "SASL_PLAINTEXT": withACLs()} {
		tree, err := watch.Open(t.Context(), watch.Config{Dir: "/tree", FS: simdisk.New(1)})
		require.NoError(t, err)
		r := joinRecorder{tree, make(chan coordinator.Member, 1)}
		open(t, simdisk.New(1), broker.Config{Listener: listen(t), Security: s, Coordinator: r})
		assert.Equal(t, want, (<-r.joined).Protocol)
	}
}
