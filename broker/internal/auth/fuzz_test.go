package auth

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
)

func FuzzStoredRightsAndUsers(f *testing.F) {
	p := pattern{topic, literal, "a:b.c"}
	f.Add(p.key(), encodeEntries([]entry{{"User:a", wildcard, all, allow}}))
	f.Add("", encodeUser(map[string]Credential{"SCRAM-SHA-256": {Salt: []byte("s"), Iterations: secure.MinIterations}}))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		entries := decodeEntries(p, value)
		for _, e := range entries {
			require.NoError(t, acl{p, e}.check())
		}
		require.Equal(t, entries, decodeEntries(p, encodeEntries(entries)))

		named := pattern{group, prefixed, key}
		again, ok := patternOf(named.key())
		require.True(t, ok)
		require.Equal(t, named, again)
		if read, ok := patternOf(key); ok {
			require.Equal(t, key, read.key())
		}

		credentials, err := decodeUser(value)
		if err != nil {
			require.ErrorIs(t, err, rillog.ErrNewerFormat)
		}
		for _, c := range credentials {
			require.True(t, c.Iterations >= secure.MinIterations && c.Iterations <= secure.MaxIterations)
		}
	})
}
