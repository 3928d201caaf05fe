package broker_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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

// withTokens is withACLs, with the users bob and carol too.
func withTokens() security.Config {
	s := withACLs()
	s.Mechanisms = append(s.Mechanisms, rillog.ScramSHA256, rillog.ScramSHA512)
	s.Users["bob"], s.Users["carol"] = passwordOf("bob"), passwordOf("carol")
	s.Tokens = security.Tokens{Secret: "token-secret", RenewPeriod: time.Hour, MaxLifetime: 3 * time.Hour}
	return s
}

// securedCluster is on a simulated network.
type securedCluster struct {
	shared
	brokers []*broker.Broker
	dial    rillog.DialFunc
}

func withSecuredCluster(t *testing.T, brokers int32, s broker.Security, test func(*testing.T, *securedCluster)) {
	withSharedTree(t, func(t *testing.T, tree shared) {
		c := &securedCluster{shared: tree, dial: tree.net.Boot("clients").Dial}
		for id := range brokers {
			c.start(simdisk.New(1), broker.Config{ID: id + 1, Coordinator: tree.handle(), Security: s})
		}
		test(t, c)
	})
}

func (c *securedCluster) start(disk *simdisk.Disk, cfg broker.Config) *broker.Broker {
	name := fmt.Sprint("n", len(c.brokers))
	host := c.net.Boot(name)
	listener, err := host.Listen(name + ":9092")
	require.NoError(c.t, err)
	cfg.Dial, cfg.Listener = host.Dial, listener
	c.brokers = append(c.brokers, open(c.t, disk, cfg))
	return c.brokers[len(c.brokers)-1]
}

// logIn starts at the newest broker, which is not the controller if there is another.
func (c *securedCluster) logIn(login rillog.Login) (*remote.Conn, error) {
	return tryDial(c.t, c.brokers[len(c.brokers)-1], remote.Config{Login: login, Dial: c.dial})
}

func (c *securedCluster) connAs(login rillog.Login) *remote.Conn {
	c.t.Helper()
	conn, err := c.logIn(login)
	require.NoError(c.t, err)
	return conn
}

func (c *securedCluster) as(user string) *admin.Client { return admin.New(c.connAs(loginOf(user))) }

func (c *securedCluster) requireRefused(login rillog.Login) {
	c.t.Helper()
	_, err := c.logIn(login)
	require.ErrorIs(c.t, err, rillog.ErrAuthenticationFailed)
}

func createToken(t *testing.T, by *admin.Client, spec admin.NewToken) admin.Token {
	t.Helper()
	token, err := by.CreateToken(t.Context(), spec)
	require.NoError(t, err)
	time.Sleep(time.Second) // of fake time, for every broker to hear
	return token
}

func TestATokenLogsInAsItsOwnerAndCannotManageTokens(t *testing.T) {
	withSecuredCluster(t, 2, withTokens(), func(t *testing.T, c *securedCluster) {
		ctx, b := t.Context(), c.brokers[0]
		createTopic(t, b, "mine", nil)
		createTopic(t, b, "theirs", nil)
		grant(t, b, admin.OnTopic, "mine", admin.OpAll)
		token := createToken(t, c.as("alice"), admin.NewToken{})
		assert.Equal(t, []string{"User:alice", "User:alice"}, []string{token.Owner, token.Requester})
		assert.NotContains(t, fmt.Sprintf("%v %+v", token, token), string(token.HMAC))

		for _, mechanism := range []rillog.Mechanism{rillog.ScramSHA256, rillog.ScramSHA512} {
			conn := c.connAs(token.Login(mechanism))
			send(t, newProducer(t, conn), "mine", 1, 1)
			holder := admin.New(conn)
			topics, err := holder.ListTopics(ctx)
			require.NoError(t, err)
			assert.Equal(t, []string{"mine"}, topics)

			_, createErr := holder.CreateToken(ctx, admin.NewToken{})
			_, renewErr := holder.RenewToken(ctx, token.HMAC, 0)
			_, listErr := holder.ListTokens(ctx)
			for _, err := range []error{createErr, renewErr, listErr, holder.ExpireToken(ctx, token.HMAC, 0)} {
				require.ErrorIs(t, err, rillog.ErrTokenRequestNotAllowed)
			}
		}

		other := createToken(t, c.as("bob"), admin.NewToken{})
		c.requireRefused(admin.Token{ID: token.ID, HMAC: other.HMAC}.Login(rillog.ScramSHA256))
		c.requireRefused(admin.Token{ID: "alice", HMAC: passwordOf("alice")}.Login(rillog.ScramSHA256))
		c.requireRefused(rillog.Login{Mechanism: rillog.ScramSHA256, User: token.ID, Password: token.HMAC})
	})
}

func TestATokenOfABrokersPrincipalIsNoBroker(t *testing.T) {
	withSecuredCluster(t, 1, withTokens(), func(t *testing.T, c *securedCluster) {
		dialer := c.connAs(createToken(t, c.as("root"), admin.NewToken{Owner: "User:broker"}).Login(rillog.ScramSHA256)).Dialer()
		link, err := dialer.Dial(t.Context(), dialer.Seeds()[0], "test")
		require.NoError(t, err)
		reply, err := link.Send(t.Context(), requestFor(wire.KeyReplicate))
		require.NoError(t, err)
		resp, err := reply(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, resp.(*wire.PrivateReply).Err, rillog.ErrClusterAuthorizationFailed)
	})
}

func TestWhoMayCreateSeeRenewAndExpireAToken(t *testing.T) {
	withSecuredCluster(t, 1, withTokens(), func(t *testing.T, c *securedCluster) {
		ctx, b := t.Context(), c.brokers[0]
		alice, bob, carol, root := c.as("alice"), c.as("bob"), c.as("carol"), c.as("root")
		requireSees := func(who *admin.Client, filter []string, want ...admin.Token) {
			t.Helper()
			got, err := who.ListTokens(ctx, filter...)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		bobs := createToken(t, bob, admin.NewToken{Renewers: []string{"User:carol"}})
		carols := createToken(t, carol, admin.NewToken{})
		requireSees(alice, nil)
		requireSees(bob, nil, bobs)
		requireSees(carol, nil, bobs, carols)
		requireSees(root, nil, bobs, carols)
		requireSees(root, []string{"User:bob"}, bobs)
		grant(t, b, admin.OnToken, carols.ID, admin.OpDescribe)
		requireSees(alice, nil, carols)
		grant(t, b, admin.OnUser, "User:bob", admin.OpDescribeTokens)
		requireSees(alice, nil, bobs, carols)

		for _, stranger := range []*admin.Client{alice, root} {
			_, err := stranger.RenewToken(ctx, bobs.HMAC, 0)
			require.ErrorIs(t, err, rillog.ErrTokenOwnerMismatch)
			require.ErrorIs(t, stranger.ExpireToken(ctx, bobs.HMAC, 0), rillog.ErrTokenOwnerMismatch)
		}
		require.NoError(t, carol.ExpireToken(ctx, bobs.HMAC, 0))
		require.ErrorIs(t, bob.ExpireToken(ctx, bobs.HMAC, 0), rillog.ErrTokenNotFound)
		require.NoError(t, admin.New(b).ExpireToken(ctx, carols.HMAC, 0))

		_, err := alice.CreateToken(ctx, admin.NewToken{Owner: "User:bob"})
		require.ErrorIs(t, err, rillog.ErrTokenAuthorizationFailed)
		grant(t, b, admin.OnUser, "User:bob", admin.OpCreateTokens)
		forBob := createToken(t, alice, admin.NewToken{Owner: "User:bob"})
		assert.Equal(t, []string{"User:bob", "User:alice"}, []string{forBob.Owner, forBob.Requester})
		requireSees(bob, nil, forBob)
		require.ErrorIs(t, alice.ExpireToken(ctx, forBob.HMAC, 0), rillog.ErrTokenOwnerMismatch)

		_, err = admin.New(b).CreateToken(ctx, admin.NewToken{})
		require.ErrorIs(t, err, rillog.ErrInvalidPrincipalType)
		_, err = bob.CreateToken(ctx, admin.NewToken{Renewers: slices.Repeat([]string{"User:" + strings.Repeat("x", 1000)}, 5)})
		require.ErrorIs(t, err, rillog.ErrInvalidRequest)
	})
}

func TestATokenLastsWhileItIsRenewedAndIsThenRemovedWithItsConnections(t *testing.T) {
	s := withTokens()
	s.Tokens.RenewPeriod, s.Tokens.MaxLifetime = 100*time.Second, 150*time.Second
	withSecuredCluster(t, 2, s, func(t *testing.T, c *securedCluster) {
		ctx, alice := t.Context(), c.as("alice")
		token := createToken(t, alice, admin.NewToken{MaxLifetime: time.Hour})
		assert.Equal(t, 100*time.Second, token.Expires.Sub(token.Issued))
		assert.Equal(t, 150*time.Second, token.MaxExpires.Sub(token.Issued))
		login := token.Login(rillog.ScramSHA512)
		dialer := c.connAs(login).Dialer()
		link, err := dialer.Dial(ctx, dialer.Seeds()[0], "test")
		require.NoError(t, err)
		ask := func() error {
			reply, err := link.Send(ctx, kmsg.NewPtrMetadataRequest())
			if err == nil {
				_, err = reply(ctx)
			}
			return err
		}

		time.Sleep(90 * time.Second)
		expires, err := alice.RenewToken(ctx, token.HMAC, 0)
		require.NoError(t, err)
		require.Equal(t, token.MaxExpires, expires)
		time.Sleep(time.Until(expires) - time.Second)
		require.NoError(t, ask())

		time.Sleep(time.Second)
		require.ErrorIs(t, ask(), rillog.ErrNetwork)
		c.requireRefused(login)
		_, err = alice.RenewToken(ctx, token.HMAC, 0)
		require.ErrorIs(t, err, rillog.ErrTokenExpired)

		// The next controller takes over the timer.
		require.NoError(t, c.brokers[0].Close(ctx))
		time.Sleep(70 * time.Second)
		left, err := alice.ListTokens(ctx)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestAnOwnerHasOnlySoManyTokens(t *testing.T) {
	withSecuredCluster(t, 1, withTokens(), func(t *testing.T, c *securedCluster) {
		conn, err := c.dial(t.Context(), c.brokers[0].Addr())
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		raw := rawClient{conn}.logIn(t, "alice")
		for range 500 {
			require.Zero(t, answerTo[*kmsg.CreateDelegationTokenResponse](t, raw, &kmsg.CreateDelegationTokenRequest{Version: 3}).ErrorCode)
		}
		_, err = c.as("alice").CreateToken(t.Context(), admin.NewToken{})
		require.ErrorIs(t, err, rillog.ErrPolicyViolation)
		createToken(t, c.as("bob"), admin.NewToken{})
	})
}

func TestTokensNeedASecretAndALogin(t *testing.T) {
	withSecuredCluster(t, 1, withACLs(), func(t *testing.T, c *securedCluster) {
		_, err := c.as("alice").CreateToken(t.Context(), admin.NewToken{})
		require.ErrorIs(t, err, rillog.ErrTokensDisabled)
	})
	withSecuredCluster(t, 1, nil, func(t *testing.T, c *securedCluster) {
		_, err := admin.New(c.connAs(rillog.Login{})).ListTokens(t.Context())
		require.ErrorIs(t, err, rillog.ErrTokenRequestNotAllowed)
	})
}

func TestABackupHasTokensAndQuotasButNoTokensPassword(t *testing.T) {
	withSecuredCluster(t, 2, withTokens(), func(t *testing.T, c *securedCluster) {
		token, quota := createToken(t, c.as("alice"), admin.NewToken{}), admin.Quota{User: "alice", FetchRate: 1000}
		require.NoError(t, c.as("root").SetQuota(t.Context(), quota))
		var backup bytes.Buffer
		require.NoError(t, c.brokers[0].Backup(t.Context(), &backup))

		again := c.start(restored(t, backup.Bytes()), broker.Config{Security: withTokens()})
		c.connAs(token.Login(rillog.ScramSHA256))
		quotas, err := admin.New(again).ListQuotas(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []admin.Quota{quota}, quotas)

		otherSecret := withTokens()
		otherSecret.Tokens.Secret = "another"
		c.start(restored(t, backup.Bytes()), broker.Config{Security: otherSecret})
		c.requireRefused(token.Login(rillog.ScramSHA256))
	})
}
