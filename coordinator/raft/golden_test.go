package raft

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/golden"
)

// pinned checks a sample that has every field set. A field whose name has changed is dropped in decoding.
func pinned[T any](t *testing.T, sample string) {
	t.Helper()
	golden.AssertNamed(t, reflect.TypeFor[T](), "codec")
	data, err := hex.DecodeString(sample)
	require.NoError(t, err)
	v, err := decodeChecksummed[T](data)
	require.NoError(t, err)
	require.Equal(t, data, encodeChecksummed(v))
}

func TestStoredValuesAndMessagesKeepTheirBytes(t *testing.T) {
	samples := golden.Read(t, "testdata/format1.golden")
	pinned[command](t, samples["command"])
	pinned[storedState](t, samples["state"])
	pinned[snapshotFile](t, samples["snapshot"])
	pinned[voteRecord](t, samples["vote"])
	pinned[request](t, samples["request"])
	pinned[reply](t, samples["reply"])
	require.Equal(t, []op{1, 2, 3, 4, 5, 6}, []op{opBarrier, opLead, opJoin, opEnd, opCommit, opResign})
}
