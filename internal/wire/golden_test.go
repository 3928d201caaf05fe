package wire

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

type reworded struct{ kind error }

func (reworded) Error() string   { return "reworded" }
func (r reworded) Unwrap() error { return r.kind }

func TestKindsWithoutACodeKeepTheirBytesWhenReworded(t *testing.T) {
	for want, kind := range map[string]error{
		"\x00\x38\x00\x16disk is full: reworded":       rillog.ErrDiskFull,
		"\x00\x07\x00\x1coutcome is unknown: reworded": rillog.ErrOutcomeUnknown,
	} {
		require.Equal(t, want, string((&PrivateReply{Err: reworded{kind}}).AppendTo(nil)))
		var reply PrivateReply
		require.NoError(t, reply.ReadFrom([]byte(want)))
		require.ErrorIs(t, reply.Err, kind)
	}
}
