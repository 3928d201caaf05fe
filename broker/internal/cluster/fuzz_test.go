package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// A message is delivered only as the pieces of one sender and serial, whole and in order.
func FuzzPieces(f *testing.F) {
	f.Add([]byte(`{"Run":"a","More":true}` + "\nab|" + `{"Run":"b","Serial":1,"More":true}` + "\nxy|" + `{"Run":"a","Offset":2}` + "\ncd"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var a assembler
		sent := map[header]string{}
		for body := range bytes.SplitSeq(input, []byte("|")) {
			h, piece, err := decodePiece(body)
			if err != nil {
				require.ErrorIs(t, err, rillog.ErrInvalidRequest)
				continue
			}
			whole, err := a.add(h, piece)
			if h.Offset == 0 && !h.More {
				require.Equal(t, piece, whole)
				continue
			}
			message := header{Run: h.Run, Serial: h.Serial}
			before := sent[message]
			if delete(sent, message); err != nil {
				continue
			}
			require.Len(t, before, h.Offset)
			if h.More {
				sent[message] = before + string(piece)
			} else {
				require.Equal(t, before+string(piece), string(whole))
			}
		}
		require.LessOrEqual(t, len(a.partial), maxPartial)
	})
}

// A broker that passes on another's error must not turn an unknown outcome into a refusal, or either into a success.
func FuzzRepliesAndErrors(f *testing.F) {
	body, err := encodeResponse(1, errors.Join(rillog.ErrOutcomeUnknown, rillog.ErrTimeout))
	require.NoError(f, err)
	f.Add((&wire.PrivateReply{Body: body}).AppendTo(nil))
	f.Add((&wire.PrivateReply{Err: errors.Join(rillog.ErrOutcomeUnknown, rillog.ErrDiskFull)}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		same := func(first, passedOn error) {
			require.Equal(t, first == nil, passedOn == nil)
			require.Equal(t, errors.Is(first, rillog.ErrOutcomeUnknown), errors.Is(passedOn, rillog.ErrOutcomeUnknown), "%v became %v", first, passedOn)
		}
		var reply, again wire.PrivateReply
		if reply.ReadFrom(data) != nil {
			return
		}
		require.NoError(t, again.ReadFrom(reply.AppendTo(nil)))
		require.Equal(t, reply.Body, again.Body)
		same(reply.Err, again.Err)
		same(reply.Err, toWireError(reply.Err).err())
		var a response[int]
		if json.Unmarshal(reply.Body, &a) == nil {
			same(a.Err.err(), toWireError(a.Err.err()).err())
		}
	})
}
