package broker_test

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/secure/securetest"
)

// One subject, as Java spells it and as the first release did.
const (
	javaSpelling  = `User:CN=a\=b,DC=com`
	firstSpelling = `User:CN=a=b,0.9.2342.19200300.100.1.25=#1303636f6d`
)

func issueInDomain(ca *securetest.Authority, name string) *rillog.TLS {
	return new(ca.IssueSubject(pkix.RDNSequence{
		{{Type: []int{0, 9, 2342, 19200300, 100, 1, 25}, Value: asn1.RawValue{Tag: asn1.TagIA5String, Bytes: []byte("com")}}},
		{{Type: []int{2, 5, 4, 3}, Value: name}},
	}))
}

func TestASubjectIsTheSameInEitherSpelling(t *testing.T) {
	ca, ctx := securetest.NewAuthority(t), t.Context()
	for given, other := range map[string]string{javaSpelling: firstSpelling, firstSpelling: javaSpelling} {
		start := func(superUsers ...string) (operator *admin.Client, create func(name, topic string) error) {
			b := openSecured(t, security.Config{TLS: issue(ca, "broker"), ClientCerts: security.RequireClientCerts, ACLs: true, SuperUsers: superUsers})
			return admin.New(b), func(name, topic string) error {
				conn, err := tryDial(t, b, remote.Config{TLS: issueInDomain(ca, name)})
				require.NoError(t, err)
				return admin.New(conn).CreateTopic(ctx, admin.Topic{Name: topic})
			}
		}
		_, create := start(given)
		require.NoError(t, create("a=b", "t"), given)
		require.ErrorIs(t, create("A=b", "u"), rillog.ErrTopicAuthorizationFailed)

		operator, create := start()
		require.NoError(t, operator.CreateACLs(ctx,
			admin.ACL{Principal: given, Resource: admin.OnTopic, Name: "*", Operation: admin.OpAll},
			admin.ACL{Principal: other, Resource: admin.OnTopic, Name: "secret", Operation: admin.OpAll, Permission: admin.Deny},
			admin.ACL{Principal: "User:CN=a=b", Resource: admin.OnGroup, Name: "g", Operation: admin.OpAll}))
		require.NoError(t, create("a=b", "t"), given)
		require.ErrorIs(t, create("a=b", "secret"), rillog.ErrTopicAuthorizationFailed, given)
		require.ErrorIs(t, create("A=b", "u"), rillog.ErrTopicAuthorizationFailed)

		listed, err := operator.ListACLs(ctx, admin.ACL{Principal: given})
		require.NoError(t, err)
		require.Len(t, listed, 2)
		assert.ElementsMatch(t, []string{given, other}, []string{listed[0].Principal, listed[1].Principal})
		gone, err := operator.DeleteACLs(ctx, admin.ACL{Principal: other})
		require.NoError(t, err)
		assert.Equal(t, listed, gone)
		require.ErrorIs(t, create("a=b", "u"), rillog.ErrTopicAuthorizationFailed)
	}
}

func TestUsersWhoseNamesLookLikeOneSubjectStayApart(t *testing.T) {
	s := withACLs()
	s.SuperUsers = []string{"User:CN=root"}
	for _, user := range []string{"CN=root", "cn=root", "CN=a", "cn=a"} {
		s.Users[user] = passwordOf(user)
	}
	b := openSecured(t, s)
	require.NoError(t, admin.New(b).CreateACLs(t.Context(), admin.ACL{Principal: "User:CN=a", Resource: admin.OnTopic, Name: "*", Operation: admin.OpAll}))
	for user, want := range map[string]error{"CN=root": nil, "CN=a": nil, "cn=root": rillog.ErrTopicAuthorizationFailed, "cn=a": rillog.ErrTopicAuthorizationFailed} {
		require.ErrorIs(t, admin.New(dialAs(t, b, user)).CreateTopic(t.Context(), admin.Topic{Name: user[3:]}), want, user)
	}
	gone, err := admin.New(b).DeleteACLs(t.Context(), admin.ACL{Principal: "User:cn=a"})
	require.NoError(t, err)
	assert.Empty(t, gone)
}
