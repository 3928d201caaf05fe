package interop

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

// saslSettings suit either broker. Each user's password is its name.
const saslSettings = `sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
sasl.mechanism.inter.broker.protocol=PLAIN
security.inter.broker.protocol=SASL_PLAINTEXT
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  username="broker" password="broker" user_broker="broker" user_root="root" user_alice="alice" user_bob="bob" user_carol="carol";
listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:root;User:broker;User:ANONYMOUS
delegation.token.secret.key=a secret
`

func startKafkaWithSASL(t *testing.T, more string) *server {
	addrs := freeAddresses(t, 2)
	s := launchKafka(t, brokerID, addrs[0], addrs[1], []string{
		"listeners=SASL_PLAINTEXT://" + addrs[0] + ",CONTROLLER://" + addrs[1],
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT", saslSettings, more,
	})
	s.awaitLog(t, kafkaStarted)
	return s
}

func startBrokerWithSASL(t *testing.T) *server {
	if *brokerKind == "kafka" {
		return startKafkaWithSASL(t, "")
	}
	buildRillog(t)
	s := &server{dir: t.TempDir()}
	settings := propertiesFile(t, "listeners=SASL_PLAINTEXT://127.0.0.1:0\noffsets.topic.num.partitions=1\n%s", saslSettings)
	s.process = start(t, "rillog serve", exec.Command(filepath.Join(built, "rillog"), "serve", "--data-dir", s.dir, "--config", settings))
	s.addr = strings.TrimPrefix(s.awaitLog(t, `listening on \S+`), "listening on ")
	t.Cleanup(func() { s.stop(t) })
	return s
}

func (s *server) logIn(t *testing.T, login rillog.Login) (*remote.Conn, error) {
	conn, err := remote.Dial(t.Context(), remote.Config{Brokers: []string{s.addr}, Login: login})
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, conn.Close(context.WithoutCancel(t.Context()))) })
	}
	return conn, err
}

func (s *server) dialAs(t *testing.T, user string) *remote.Conn {
	conn, err := s.logIn(t, rillog.Login{Mechanism: rillog.Plain, User: user, Password: rillog.Secret(user)})
	require.NoError(t, err)
	return conn
}

func javaLogin(t *testing.T, user string) string {
	return propertiesFile(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%[1]q password=%[1]q;", user)
}

// allowAlice returns once the broker applies the ACL.
func allowAlice(t *testing.T, root *admin.Client, op admin.Operation, kind admin.ResourceType, name string) {
	acl := admin.ACL{Principal: "User:alice", Operation: op, Resource: kind, Name: name}
	require.NoError(t, root.CreateACLs(t.Context(), acl))
	await(t, "the ACL", func() bool {
		found, err := root.ListACLs(t.Context(), acl)
		return err == nil && len(found) == 1
	})
}

func TestKafkasDelegationTokensToolMakesATokenThatClientsLogInWith(t *testing.T) {
	t.Parallel()
	const tokensTool = "DelegationTokenCommand"
	ctx, s := t.Context(), startBrokerWithSASL(t)
	root := admin.New(s.dialAs(t, "root"))
	require.NoError(t, root.CreateTopic(ctx, admin.Topic{Name: "t"}))
	allowAlice(t, root, admin.OpAll, admin.OnTopic, "t")

	out := s.tool(t, tokensTool, "--create --max-life-time-period -1 --renewer-principal User:bob --command-config", javaLogin(t, "alice"))
	var token admin.Token
	await(t, "the token", func() bool {
		tokens, err := root.ListTokens(ctx)
		require.NoError(t, err)
		if len(tokens) > 0 {
			token = tokens[0]
		}
		return len(tokens) > 0
	})
	row := fmt.Sprintf("%s %s User:alice User:alice [User:bob]", token.ID, string(token.HMAC))
	assert.Contains(t, out, row)
	assert.Equal(t, []time.Duration{24 * time.Hour, 7 * 24 * time.Hour}, []time.Duration{token.Expires.Sub(token.Issued), token.MaxExpires.Sub(token.Issued)})
	assert.Contains(t, s.tool(t, tokensTool, "--describe --owner-principal User:alice --command-config", javaLogin(t, "bob")), row)

	withToken := propertiesFile(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q tokenauth=true;", token.ID, string(token.HMAC))
	s.startTool(t, "java\n", producerTool, "--topic t --command-config", withToken).finish(t)
	franz := s.franz(t, kgo.SASL(scram.Auth{User: token.ID, Pass: string(token.HMAC), IsToken: true}.AsSha256Mechanism()))
	require.NoError(t, franz.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr())
	conn, err := s.logIn(t, token.Login(rillog.ScramSHA256))
	require.NoError(t, err)
	p, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	at, err := p.Send(ctx, rillog.Record{Topic: "t"})
	require.NoError(t, err)
	require.NoError(t, p.Close(ctx))
	assert.EqualValues(t, 2, at.Offset)
	_, err = admin.New(conn).CreateToken(ctx, admin.NewToken{})
	require.ErrorIs(t, err, rillog.ErrTokenRequestNotAllowed)

	assert.Contains(t, s.tool(t, tokensTool, "--renew --renew-time-period -1 --command-config", javaLogin(t, "bob"), "--hmac", string(token.HMAC)), "Completed renew")
	assert.Contains(t, s.tool(t, tokensTool, "--expire --expiry-time-period -1 --command-config", javaLogin(t, "alice"), "--hmac", string(token.HMAC)), "Completed expire")
	await(t, "the token's end", func() bool {
		_, err = s.logIn(t, token.Login(rillog.ScramSHA256))
		return err != nil
	})
	require.ErrorIs(t, err, rillog.ErrAuthenticationFailed)
}

func TestWhoMayDoWhatWithADelegationToken(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), startBrokerWithSASL(t)
	as := map[string]*admin.Client{}
	for _, user := range []string{"root", "alice", "bob", "carol"} {
		as[user] = admin.New(s.dialAs(t, user))
	}
	sees := func(user string, principals ...string) int {
		tokens, err := as[user].ListTokens(ctx, principals...)
		require.NoError(t, err)
		return len(tokens)
	}
	_, err := as["alice"].CreateToken(ctx, admin.NewToken{Owner: "User:bob"})
	require.ErrorIs(t, err, rillog.ErrTokenAuthorizationFailed)
	allowAlice(t, as["root"], admin.OpCreateTokens, admin.OnUser, "User:bob")
	token, err := as["alice"].CreateToken(ctx, admin.NewToken{Owner: "User:bob", MaxLifetime: time.Hour})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 1, 0, 1, 0}, []int{sees("root"), sees("alice"), sees("bob"), sees("carol"), sees("root", "User:alice"), sees("root", "User:carol")})

	for user, want := range map[string]error{"root": rillog.ErrTokenOwnerMismatch, "alice": rillog.ErrTokenOwnerMismatch, "bob": nil, "carol": rillog.ErrTokenOwnerMismatch} {
		expires, err := as[user].RenewToken(ctx, token.HMAC, 2*time.Hour)
		if assert.ErrorIs(t, err, want, user) && want == nil {
			assert.Equal(t, token.MaxExpires, expires)
		}
		require.ErrorIs(t, as[user].ExpireToken(ctx, token.HMAC, time.Minute), want, user)
	}
	require.NoError(t, as["bob"].ExpireToken(ctx, token.HMAC, time.Millisecond))
	await(t, "the token's expiry", func() bool {
		tokens, err := as["bob"].ListTokens(ctx)
		require.NoError(t, err)
		return time.Since(tokens[0].Expires) > time.Millisecond
	})
	_, err = as["bob"].RenewToken(ctx, token.HMAC, 0)
	require.ErrorIs(t, err, rillog.ErrTokenExpired)
	require.NoError(t, as["bob"].ExpireToken(ctx, token.HMAC, 0))
	require.ErrorIs(t, as["bob"].ExpireToken(ctx, token.HMAC, 0), rillog.ErrTokenNotFound)

	carols, err := as["carol"].CreateToken(ctx, admin.NewToken{})
	require.NoError(t, err)
	_, err = as["bob"].CreateToken(ctx, admin.NewToken{})
	require.NoError(t, err)
	assert.Zero(t, sees("alice"))
	allowAlice(t, as["root"], admin.OpDescribe, admin.OnToken, carols.ID)
	assert.Equal(t, 1, sees("alice"))
	allowAlice(t, as["root"], admin.OpDescribeTokens, admin.OnUser, "User:bob")
	assert.Equal(t, 2, sees("alice"))
}

// Rillog's sessions do not end, so this is always against Kafka.
func TestOurProducerLosesNoUnacknowledgedRecordAsKafkasSessionsEnd(t *testing.T) {
	t.Parallel()
	// Kafka hangs up on a request that it reads half a session late, and a new JVM on busy cores can lag by seconds.
	const count, session = 500, 10 * time.Second
	ctx, s := t.Context(), startKafkaWithSASL(t, fmt.Sprint("listener.name.sasl_plaintext.plain.connections.max.reauth.ms=", session.Milliseconds()))
	conn := s.dialAs(t, "root")
	require.NoError(t, admin.New(conn).CreateTopic(ctx, admin.Topic{Name: "t"}))
	var cfg producer.Config
	require.NoError(t, cfg.Set("acks", "0"))
	p, err := producer.New(conn, cfg)
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close(ctx)) }()
	acknowledged, err := producer.New(conn, producer.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, acknowledged.Close(ctx)) }()
	_, err = acknowledged.Send(ctx, rillog.Record{Topic: "t"}) // the partition has its leader
	require.NoError(t, err)

	pace := time.NewTicker(5 * session / 2 / count)
	defer pace.Stop()
	for range count {
		<-pace.C
		_, err := p.Send(ctx, rillog.Record{Topic: "t"})
		require.NoError(t, err)
	}
	s.franzOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "root", Pass: "root"}.AsMechanism())}
	lister := s.admin(t)
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		ends, err := lister.ListEndOffsets(ctx, "t")
		require.NoError(t, err)
		assert.EqualValues(t, count+1, ends["t"][0].Offset)
	}, patience, pollEvery)
}
