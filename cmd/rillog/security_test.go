package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure/securetest"
)

func TestASecuredServerIsSetUpAndUsedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	ca := securetest.NewAuthority(t)
	server := onServer(t, "--config", writeFile(t, fmt.Sprintf(`
		listeners=SASL_SSL://127.0.0.1:0
		ssl.keystore.type=PEM
		ssl.keystore.location=%s
		sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN
		listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_root="a \\"b\\";";
		authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
		super.users=User:root;User:other
		offsets.topic.num.partitions=1`, ca.Issue("broker").CertFile)))
	as := func(login string) shell {
		file := writeFile(t, "security.protocol=SASL_SSL\nssl.truststore.location="+ca.File+"\n"+login)
		return shell{t, append([]string{"--command-config", file}, server.target...)}
	}
	root := as("sasl.mechanism=PLAIN\nsasl.username=root\nsasl.password=a \"b\";")
	alice := as("sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=ScramLoginModule required username=alice password='p,w';")

	alice.fails("topics --list", "wrong user or password")
	as("").fails("topics --list", "needs sasl.mechanism")
	root.run("configs --alter --user alice --add-config SCRAM-SHA-256=[iterations=5000,password=x],SCRAM-SHA-512=[password=p,w]")
	assert.Regexp(t, `alice +SCRAM-SHA-256 +5000\nalice +SCRAM-SHA-512 +4096`, root.run("configs --describe --entity-type users"))
	alice.fails("topics --create --topic a-t", "not authorized for the topic")
	alice.fails("acls --list", "not authorized for the cluster")

	root.run("acls --add --allow-principal User:alice --producer --consumer --topic a- --group a- --resource-pattern-type prefixed")
	alice.feed("hello\n", "produce --topic a-t")
	assert.Equal(t, "hello\n", alice.run("consume --topic a-t --group a-g --from-beginning --max-messages 1"))
	assert.Regexp(t, `TOPIC +PREFIXED +a- +User:alice +\* +WRITE +ALLOW`, root.run("acls --list --topic a-t --resource-pattern-type match"))
	root.run("acls --add --deny-principal User:* --deny-host 127.0.0.1 --topic a-t")
	assert.Empty(t, alice.run("topics --list"))
	assert.Equal(t, exitUsage, root.start(nil, "acls --remove --topic a-t").wait())
	assert.Contains(t, root.run("acls --remove --topic a-t --force"), "DENY")
	assert.Equal(t, "a-t\n", alice.run("topics --list"))

	root.run("configs --alter --user alice --delete-config SCRAM-SHA-512")
	alice.fails("topics --list", "wrong user or password")
	typo := root.start(nil, "configs --alter --user alice --add-config SCRAM-SHA-512=[password=hunter2")
	assert.Equal(t, exitUsage, typo.wait())
	assert.NotContains(t, typo.stderr.String(), "hunter2")
}

func serverFrom(t *testing.T, args ...string) (server, error) {
	f := new(serveFlags)
	cmd := f.command()
	require.NoError(t, cmd.ParseFlags(append(args, "--data-dir", t.TempDir())))
	return f.settings(cmd)
}

func TestServeChecksAnAddressBeforeItBindsIt(t *testing.T) {
	wildcard := &net.TCPAddr{Port: 9092}
	s, err := serverFrom(t, "--coordinator", "raft")
	require.NoError(t, err)
	for _, check := range []func(net.Addr) error{s.CheckListener, s.backend.raft.CheckListener} {
		require.ErrorIs(t, check(wildcard), rillog.ErrInvalidConfig)
	}
	for line, want := range map[string][3]bool{
		"--allow-unauthenticated kafka":                                       {true, false, false},
		"--allow-unauthenticated raft":                                        {false, true, false},
		"--allow-unauthenticated http":                                        {false, false, true},
		"--allow-unauthenticated kafka --allow-unauthenticated http":          {true, false, true},
		"--override allow.unauthenticated=Raft,kafka":                         {true, true, false},
		"--override allow.unauthenticated=kafka --allow-unauthenticated raft": {false, true, false},
	} {
		s, err = serverFrom(t, strings.Fields("--coordinator raft "+line)...)
		require.NoError(t, err, line)
		assert.Equal(t, want, [3]bool{s.CheckListener(wildcard) == nil, s.backend.raft.CheckListener(wildcard) == nil, s.openHTTP}, line)
	}
	_, err = serverFrom(t, "--override", "allow.unauthenticated=true")
	require.ErrorContains(t, err, "kafka, raft or http")

	_, err = listenIf(t.Context(), "127.0.0.1:0", func(net.Addr) error { return context.Canceled })
	require.ErrorIs(t, err, context.Canceled)
}

func TestRaftTakesItsTLSFromTheSettings(t *testing.T) {
	const general = "security.protocol=SSL\nssl.keystore.location=b.pem\nssl.truststore.location=ca.pem\nssl.client.auth=required\nbroker.principals=User:CN=b\n"
	for text, want := range map[string]*rillog.TLS{
		general: {CertFile: "b.pem", CAFile: "ca.pem"},
		general + "listener.name.controller.ssl.keystore.location=r.pem":                            {CertFile: "r.pem", CAFile: "ca.pem"},
		general + "process.roles=controller":                                                        {CertFile: "b.pem", CAFile: "ca.pem"},
		general + "controller.listener.names=C\nlistener.security.protocol.map=C:PLAINTEXT,SSL:SSL": nil,
	} {
		s, err := serverFrom(t, "--coordinator", "raft", "--config", writeFile(t, text))
		require.NoError(t, err, text)
		if assert.Equal(t, want, s.backend.raft.TLS, text) && want != nil {
			assert.Equal(t, []string{"User:CN=b"}, s.backend.raft.Principals)
		}
	}
}
