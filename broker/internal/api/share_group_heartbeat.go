package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// refuseShareGroup answers as Kafka does with share groups turned off. If the
// request were not advertised, librdkafka's share consumer would wait for good without a word.
func refuseShareGroup(_ context.Context, _ wire.Caller, req *kmsg.ShareGroupHeartbeatRequest) kmsg.Response {
	resp := &kmsg.ShareGroupHeartbeatResponse{Version: req.Version}
	resp.ErrorCode, resp.ErrorMessage = errcode.Encode(fmt.Errorf("%w: this broker does not serve share groups", rillog.ErrUnsupportedVersion))
	return resp
}
