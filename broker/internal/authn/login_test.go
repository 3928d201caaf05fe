package authn

import (
	"crypto/pbkdf2"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
)

// repeatNonce begins a login as an older librdkafka does. It returns the last message, and the answer that it expects.
func repeatNonce(t *testing.T, a *Authenticator, s secure.Scram, user, password string) (login rillog.SASLStep, last []byte, expected string) {
	login, bare := a.Begin(s.Name), "n="+user+",r=abc"
	challenge, _, err := login(t.Context(), []byte("n,,"+bare))
	require.NoError(t, err)
	fields := strings.Split(string(challenge), ",")
	salt, err := base64.StdEncoding.DecodeString(fields[1][2:])
	require.NoError(t, err)
	salted, err := pbkdf2.Key(s.Hash, password, salt, secure.MinIterations, s.Hash().Size())
	require.NoError(t, err)

	final := "c=biws,r=abc" + fields[0][2:]
	signed, keys := bare+","+string(challenge)+","+final, auth.NewCredential(s, salted, salt, secure.MinIterations)
	proof := s.Sign(salted, "Client Key")
	subtle.XORBytes(proof, proof, s.Sign(keys.StoredKey, signed))
	return login, []byte(final + ",p=" + base64.StdEncoding.EncodeToString(proof)), "v=" + base64.StdEncoding.EncodeToString(s.Sign(keys.ServerKey, signed))
}

func TestARepeatedNonceNeedsThePasswordAndCannotBeReplayed(t *testing.T) {
	view := metadata.NewView()
	view.Apply(1, metadata.Delta{Full: true})
	for _, s := range secure.Scrams() {
		a, err := New(Config{SASL: []string{s.Name}, Users: map[string]string{"alice": "pw"}}, view)
		require.NoError(t, err)
		login, overheard, expected := repeatNonce(t, a, s, "alice", "pw")
		toSend, principal, err := login(t.Context(), overheard)
		require.NoError(t, err)
		assert.Equal(t, "User:alice", principal.Principal)
		assert.Equal(t, expected, string(toSend))

		for _, c := range []struct {
			user, password string
			replay         bool
		}{{"alice", "wrong", false}, {"nobody", "pw", false}, {"nobody", "", false}, {"alice", "pw", true}} {
			login, last, _ := repeatNonce(t, a, s, c.user, c.password)
			if c.replay {
				last = overheard
			}
			toSend, principal, err := login(t.Context(), last)
			require.ErrorIs(t, err, rillog.ErrAuthenticationFailed, c)
			assert.Empty(t, principal, c)
			assert.Empty(t, toSend, c)
		}
	}
}

func TestALoginFailsIfThePasswordChangesBetweenItsMessages(t *testing.T) {
	s := secure.Scrams()[0]
	stored := func(passwords map[string]string) metadata.Delta {
		values := map[string][]byte{}
		for name, password := range passwords {
			c, err := auth.HashPassword(s, password, []byte("salt"), secure.MinIterations)
			require.NoError(t, err)
			values[metadata.UserPrefix+name], err = json.Marshal(map[string]any{"version": 1, "scram": map[string]auth.Credential{s.Name: c}})
			require.NoError(t, err)
		}
		return metadata.Delta{Full: true, Shared: &metadata.Shared{Values: values}}
	}
	for name, c := range map[string]struct {
		then map[string]string
		want error
	}{
		"changed":               {map[string]string{"alice": "new"}, rillog.ErrAuthenticationFailed},
		"deleted":               {nil, rillog.ErrAuthenticationFailed},
		"another user is added": {map[string]string{"alice": "pw", "bob": "pw"}, nil},
	} {
		view := metadata.NewView()
		view.Apply(1, stored(map[string]string{"alice": "pw"}))
		a, err := New(Config{SASL: []string{s.Name}}, view)
		require.NoError(t, err)
		login, last, _ := repeatNonce(t, a, s, "alice", "pw")
		view.Apply(1, stored(c.then))
		_, who, err := login(t.Context(), last)
		require.ErrorIs(t, err, c.want, name)
		assert.Equal(t, c.want == nil, who != nil, name)
	}
}

func TestAStoredUserIsNotRefusedForGoodBeforeAnyMetadata(t *testing.T) {
	a, err := New(Config{SASL: []string{secure.Plain}}, metadata.NewView())
	require.NoError(t, err)
	_, _, err = a.Begin(secure.Plain)(t.Context(), []byte("\x00alice\x00pw"))
	require.ErrorIs(t, err, rillog.ErrBrokerNotAvailable)
}

func FuzzNoLoginWithoutThePassword(f *testing.F) {
	a, err := New(Config{SASL: []string{secure.ScramSHA256}, Users: map[string]string{"alice": "pw"}}, metadata.NewView())
	require.NoError(f, err)
	const proof = ",p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	f.Add("n,,n=alice,r=abc", "c=biws,r=", proof)
	f.Add("n,,n=alice,r=abc", "c=biws,r=abc", proof)
	f.Add("n,,n=alice,r=abc", "c=biws,r=abc", ",p=")
	f.Add("n,a=root,n=alice,r=abc", "", "")
	f.Add("", "", "")
	f.Fuzz(func(t *testing.T, first, beforeNonce, afterNonce string) {
		login := a.Begin(secure.ScramSHA256)
		challenge, principal, err := login(t.Context(), []byte(first))
		require.Empty(t, principal)
		if err == nil {
			nonce, _, _ := strings.Cut(string(challenge[2:]), ",")
			_, principal, err = login(t.Context(), []byte(beforeNonce+nonce+afterNonce))
			require.ErrorIs(t, err, rillog.ErrAuthenticationFailed)
			require.Empty(t, principal)
		}
	})
}
