package base

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKindsWithoutACodeKeepTheirBytesWhenReworded(t *testing.T) {
	for want, kind := range map[string]*Error{
		"\x00\x38\x00\x16disk is full: reworded":       ErrDiskFull,
		"\x00\x07\x00\x1coutcome is unknown: reworded": ErrOutcomeUnknown,
	} {
		text := kind.text
		t.Cleanup(func() { kind.text = text })
		kind.text = "reworded"
		require.Equal(t, want, string((&PrivateReply{Err: kind}).AppendTo(nil)))
		var reply PrivateReply
		require.NoError(t, reply.ReadFrom([]byte(want)))
		require.ErrorIs(t, reply.Err, kind)
	}
}
