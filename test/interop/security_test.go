package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/rillog/rillog/internal/secure/securetest"
)

func propertiesFile(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "settings.properties")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

// serveSecured starts a Rillog with ACLs, and a certificate from the authority.
func serveSecured(t *testing.T, ca *securetest.Authority, settings string) *server {
	buildRillog(t)
	s := &server{dir: t.TempDir()}
	config := propertiesFile(t, "ssl.keystore.location=%s\nssl.truststore.location=%s\noffsets.topic.num.partitions=1\n"+
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n%s", ca.Issue("broker").CertFile, ca.File, settings)
	s.process = start(t, "rillog serve", exec.Command(filepath.Join(built, "rillog"), "serve", "--data-dir", s.dir, "--config", config))
	s.addr = strings.TrimPrefix(s.awaitLog(t, `listening on \S+`), "listening on ")
	t.Cleanup(func() { s.stop(t) })
	return s
}

func trusting(t *testing.T, ca *securetest.Authority) *tls.Config {
	pem, err := os.ReadFile(ca.File)
	require.NoError(t, err)
	cfg := &tls.Config{RootCAs: x509.NewCertPool()}
	require.True(t, cfg.RootCAs.AppendCertsFromPEM(pem))
	return cfg
}

// relayAsAlice has each client write a record to the topic a-t, and read the
// others' in a group. Alice has rights only to the names that begin with a-.
func relayAsAlice(t *testing.T, s *server, javaSettings string, kcatSettings []string, franz ...kgo.Opt) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var kcat []string
	for _, setting := range kcatSettings {
		kcat = append(kcat, "-X", setting)
	}
	runKcat(t, s, "kcat\n", append(kcat, "-P", "-t", "a-t", "-X", "enable.idempotence=true")...)
	s.startTool(t, "java\n", producerTool, "--topic a-t --command-config", javaSettings).finish(t)
	c := s.franz(t, append(franz, kgo.ConsumerGroup("a-franz"), kgo.ConsumeTopics("a-t"))...)
	require.NoError(t, c.ProduceSync(ctx, &kgo.Record{Topic: "a-t", Value: []byte("franz")}).FirstErr())
	require.ErrorIs(t, c.ProduceSync(ctx, &kgo.Record{Topic: "b-t"}).FirstErr(), kerr.TopicAuthorizationFailed)

	const want = "kcat\njava\nfranz\n"
	var got strings.Builder
	for got.Len() < len(want) {
		fetches := c.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got.WriteString(string(r.Value) + "\n") })
	}
	assert.Equal(t, want, got.String())
	assert.Equal(t, want, runKcat(t, s, "", append(kcat, "-G", "a-kcat", "-c", "3", "-X", "auto.offset.reset=earliest", "a-t")...))
	assert.Equal(t, want, s.tool(t, consumerTool, "--topic a-t --group a-java --from-beginning --max-messages 3 --command-config", javaSettings))
}

func grantAlice(t *testing.T, s *server, principal, rootSettings string) {
	const acls = "AclCommand"
	s.tool(t, acls, "--add --producer --consumer --topic a- --group a- --resource-pattern-type prefixed --allow-principal", principal, "--command-config", rootSettings)
	assert.Contains(t, s.tool(t, acls, "--list --command-config", rootSettings), "principal="+principal+", host=*, operation=WRITE, permissionType=ALLOW")
}

func TestClientsConnectWithMutualTLS(t *testing.T) {
	t.Parallel()
	ca := securetest.NewAuthority(t)
	s := serveSecured(t, ca, "listeners=SSL://127.0.0.1:0\nssl.client.auth=required\nsuper.users=User:CN=root")
	javaAs := func(cert string) string {
		return propertiesFile(t, "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=%s\nssl.truststore.type=PEM\nssl.truststore.location=%s", cert, ca.File)
	}
	grantAlice(t, s, "User:CN=alice", javaAs(ca.Issue("root").CertFile))

	alice, forFranz := ca.Issue("alice").CertFile, trusting(t, ca)
	cert, err := tls.LoadX509KeyPair(alice, alice)
	require.NoError(t, err)
	forFranz.Certificates = []tls.Certificate{cert}
	relayAsAlice(t, s, javaAs(alice), []string{"security.protocol=SSL", "ssl.ca.location=" + ca.File, "ssl.certificate.location=" + alice, "ssl.key.location=" + alice},
		kgo.DialTLSConfig(forFranz))
}

func TestClientsLogInWithSCRAMOverTLS(t *testing.T) {
	t.Parallel()
	ca := securetest.NewAuthority(t)
	s := serveSecured(t, ca, "listeners=SASL_SSL://127.0.0.1:0\nsasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\nsuper.users=User:root\n"+
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_root="root-secret";`)
	javaAs := func(mechanism, module, user, password string) string {
		return propertiesFile(t, "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\nsasl.mechanism=%s\n"+
			"sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", ca.File, mechanism, module, user, password)
	}
	root := javaAs("PLAIN", "plain.PlainLoginModule", "root", "root-secret")
	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		s.tool(t, configsTool, "--alter --user alice --add-config", mechanism+"=[password=secret]", "--command-config", root)
	}
	grantAlice(t, s, "User:alice", root)

	kcat := []string{"security.protocol=SASL_SSL", "ssl.ca.location=" + ca.File, "sasl.mechanism=SCRAM-SHA-256", "sasl.username=alice", "sasl.password=secret"}
	relayAsAlice(t, s, javaAs("SCRAM-SHA-512", "scram.ScramLoginModule", "alice", "secret"), kcat,
		kgo.DialTLSConfig(trusting(t, ca)), kgo.SASL(scram.Auth{User: "alice", Pass: "secret"}.AsSha512Mechanism()))

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	guesser := s.franz(t, kgo.DialTLSConfig(trusting(t, ca)), kgo.SASL(scram.Auth{User: "alice", Pass: "wrong"}.AsSha256Mechanism()))
	require.ErrorIs(t, guesser.Ping(ctx), kerr.SaslAuthenticationFailed)
}
