package group

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

// An offset in the coordinator is two keys, and operators edit the one that is text.
func FuzzOffsetsInTheCoordinator(f *testing.F) {
	f.Add("a/b", "42\n", committed{offset: 42, leaderEpoch: 3}.encode())
	f.Add("/consumers/%2E/offsets/t/0", "7", []byte{})
	f.Fuzz(func(t *testing.T, id, text string, commit []byte) {
		parseOffsetName(id)
		n := offsetName{id, rillog.TopicPartition{Topic: "t", Partition: 1}}
		again, ok := parseOffsetName(n.key(offsetsNode))
		require.True(t, ok)
		require.Equal(t, n, again)

		n.group = "g"
		r, err := n.record(map[string][]byte{n.key(offsetsNode): []byte(text), n.key(commitsNode): commit}, 1)
		if err != nil {
			return
		}
		_, _, c, err := decodeOffset(r)
		require.NoError(t, err)
		want, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		require.NoError(t, err)
		require.Equal(t, want, c.offset)
	})
}
