package wire

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

func TestARequestThatIsNotServedIsRefusedByNameAndTheConnectionGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, parking(), Limits{})
		conn := r.raw(frameOf(kmsg.NewPtrShareGroupHeartbeatRequest(), 1, 1), frameOf(kmsg.NewPtrShareFetchRequest(), 1, 2), frameOf(kmsg.NewPtrHeartbeatRequest(), 4, 3))
		share, fetch, heartbeat := &kmsg.ShareGroupHeartbeatResponse{Version: 1}, &kmsg.ShareFetchResponse{Version: 1}, &kmsg.HeartbeatResponse{Version: 4}
		for _, resp := range []kmsg.Response{share, fetch, heartbeat} {
			_, body := readFrame(t, conn)
			require.NoError(t, decodeResponse(body, resp))
		}
		err := errcode.Decode(share.ErrorCode, share.ErrorMessage)
		require.ErrorIs(t, err, rillog.ErrUnsupportedVersion)
		require.ErrorContains(t, err, "does not serve ShareGroupHeartbeat")
		assert.Equal(t, share.ErrorCode, fetch.ErrorCode)
		assert.Zero(t, heartbeat.ErrorCode)
		assert.Equal(t, 1, strings.Count(r.log.String(), "does not serve"))
	})
}

func TestEveryKnownResponseEitherCarriesTheRefusalOrIsNotSent(t *testing.T) {
	for key := range int16(kmsg.MaxKey + 2) {
		for version := int16(-1); version < 25; version++ {
			if resp := failedResponse(key, version, rillog.ErrUnsupportedVersion); resp != nil {
				assert.Contains(t, string(resp.AppendTo(nil)), "\x00\x23", "key %d, version %d", key, version)
			}
		}
	}
}
