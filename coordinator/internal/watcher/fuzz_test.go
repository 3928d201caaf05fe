package watcher

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

func FuzzRegistrationsAndEpochs(f *testing.F) {
	f.Add(encodeMember(coordinator.Member{Host: "::1", Port: 9092, Rack: "r", Directory: "d"}, 1))
	f.Add([]byte("2147483647\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decodeMember(data); err == nil {
			again, err := decodeMember(encodeMember(m, 1))
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
		n, err := decodeNumber("/n", data)
		if err != nil {
			require.ErrorIs(t, err, rillog.ErrCorrupt)
		}
		again, err := decodeNumber("/n", encodeNumber(n))
		require.NoError(t, err)
		require.Equal(t, n, again)
	})
}
