package auth

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Admin serves the requests about users, ACLs and delegation tokens.
type Admin struct {
	View       *metadata.View
	Controller controller.Caller
	// ACLs says that they are applied. If not, only this process can manage them.
	ACLs bool
	// FixedUsers names those of the broker's configuration, which no request can change.
	FixedUsers []string
	// Naming lets a filter find a subject's ACLs in any spelling.
	Naming secure.Naming
	Tokens secure.Tokens
	// Logger gets the causes that a response has no room for.
	Logger *slog.Logger
}

// Routes lists the requests that it serves.
func (a Admin) Routes() []api.Route {
	return []api.Route{
		// wire.Server handles a login itself, so one that gets here is unexpected.
		api.Direct(func(_ context.Context, _ wire.Caller, req *kmsg.SASLHandshakeRequest) kmsg.Response {
			return &kmsg.SASLHandshakeResponse{Version: req.Version, ErrorCode: errcode.Of(rillog.ErrIllegalSASLState)}
		}),
		api.Direct(func(_ context.Context, _ wire.Caller, req *kmsg.SASLAuthenticateRequest) kmsg.Response {
			return &kmsg.SASLAuthenticateResponse{Version: req.Version, ErrorCode: errcode.Of(rillog.ErrIllegalSASLState)}
		}),
		api.Direct(a.describeACLs),
		api.Direct(a.createACLs),
		api.Direct(a.deleteACLs),
		api.Direct(a.describeUsers),
		api.Direct(a.alterUsers),
		api.Direct(a.createToken),
		api.Direct(a.renewToken),
		api.Direct(a.expireToken),
		api.Direct(a.describeTokens),
	}
}
