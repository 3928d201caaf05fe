package auth

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

const alice = "User:alice"

func onTopic(match kmsg.ACLResourcePatternType, name string, e entry) acl {
	return acl{pattern{topic, match, name}, e}
}

func rightsFrom(acls ...acl) *rights {
	values := map[string][]byte{}
	for _, a := range acls {
		values[a.key()] = encodeEntries(append(decodeEntries(a.pattern, values[a.key()]), a.entry))
	}
	return &rights{acls: newIndex(&metadata.Shared{Values: values}, secure.Subjects), principal: alice, host: "::1"}
}

func TestACLsDecideAsInKafka(t *testing.T) {
	reads, never := entry{alice, "*", read, allow}, entry{everyone, "*", all, deny}
	for name, c := range map[string]struct {
		acls           []acl
		read, describe bool
	}{
		"none":                    {},
		"literal":                 {[]acl{onTopic(literal, "a.b:c", reads)}, true, true},
		"a literal is no prefix":  {[]acl{onTopic(literal, "a", reads)}, false, false},
		"prefix":                  {[]acl{onTopic(prefixed, "a.", reads), onTopic(prefixed, "a.b:cd", never)}, true, true},
		"wildcard":                {[]acl{onTopic(literal, "*", entry{everyone, "*", all, allow})}, true, true},
		"a star is no prefix":     {[]acl{onTopic(prefixed, "*", reads)}, false, false},
		"another type":            {[]acl{{pattern{group, literal, "*"}, reads}}, false, false},
		"another user":            {[]acl{onTopic(literal, "*", entry{"User:bob", "*", read, allow})}, false, false},
		"another host":            {[]acl{onTopic(literal, "*", entry{alice, "127.0.0.1", read, allow})}, false, false},
		"Java's spelling of host": {[]acl{onTopic(literal, "*", entry{alice, "0:0:0:0:0:0:0:1", read, allow})}, true, true},
		"a denial wins":           {[]acl{onTopic(literal, "a.b:c", reads), onTopic(prefixed, "a", never)}, false, false},
		"a denial implies none":   {[]acl{onTopic(literal, "*", reads), onTopic(literal, "*", entry{alice, "*", read, deny})}, false, true},
	} {
		r := rightsFrom(c.acls...)
		assert.Equal(t, c.read, r.may(read, topic, "a.b:c"), name)
		assert.Equal(t, c.describe, r.may(describe, topic, "a.b:c"), name)
	}

	r := rightsFrom(onTopic(prefixed, "b", entry{"User:bob", "*", write, allow}))
	r.openIfNoACL = true
	assert.True(t, r.may(read, topic, "a"))
	assert.False(t, r.may(read, topic, "b1"))

	writes := onTopic(prefixed, "ab", entry{alice, "*", write, allow})
	assert.True(t, rightsFrom(writes, onTopic(literal, "ab", never)).mayWriteSomeTopic())
	assert.False(t, rightsFrom(writes, onTopic(prefixed, "a", never)).mayWriteSomeTopic())
}

func TestACLsThatCannotBeReadDenyEverything(t *testing.T) {
	for _, value := range []string{"{", `{"version":2,"acls":[]}`, `{"version":1,"acls":[{"principal":"alice"}]}`} {
		r := rightsFrom(onTopic(literal, "*", entry{alice, "*", all, allow}))
		r.acls.of.Values[pattern{topic, literal, "t"}.key()] = []byte(value)
		r.acls = newIndex(r.acls.of, secure.Subjects)
		assert.False(t, r.may(read, topic, "t"), value)
		assert.True(t, r.may(read, topic, "u"), value)
	}
}

func TestAnACLThatCouldNeverMatchIsRefused(t *testing.T) {
	good := entry{alice, "*", read, allow}
	require.NoError(t, onTopic(literal, "t", good).check())
	for _, a := range []acl{
		onTopic(literal, "", good), onTopic(kmsg.ACLResourcePatternTypeMatch, "t", good), {pattern{cluster, literal, "mine"}, good},
		onTopic(literal, "t", entry{"alice", "*", read, deny}), onTopic(literal, "t", entry{alice, "db.example", read, deny}),
		onTopic(literal, "t", entry{alice, "*", kmsg.ACLOperationAny, deny}), onTopic(literal, "t", entry{alice, "*", read, 0}),
	} {
		require.ErrorIs(t, a.check(), rillog.ErrInvalidRequest, "%+v", a)
	}
}

func TestARequestWithoutARuleOrABackupBeforeAnyMetadataIsRefused(t *testing.T) {
	authorizer := NewAuthorizer(nil, Policy{ACLs: true, OpenIfNoACL: true}, metadata.NewView(), slog.New(slog.DiscardHandler))
	ask := func(req kmsg.Request) (kmsg.Response, error) {
		return authorizer.Handle(t.Context(), wire.Caller{Host: "::1", Principal: alice, Canonical: alice}, req)(t.Context())
	}
	for _, req := range []kmsg.Request{new(kmsg.AlterReplicaLogDirsRequest), &kmsg.ProduceRequest{Version: 14}} {
		_, err := ask(req)
		require.ErrorIs(t, err, rillog.ErrClusterAuthorizationFailed)
	}
	resp, err := ask(&wire.Private{Kind: wire.KeyBackup})
	require.NoError(t, err)
	require.ErrorIs(t, resp.(*wire.PrivateReply).Err, rillog.ErrClusterAuthorizationFailed)
}
