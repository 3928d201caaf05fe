package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Admin serves the requests about users and ACLs.
type Admin struct {
	View       *metadata.View
	Controller controller.Caller
	// ACLs says that they are applied. If not, only this process can manage them.
	ACLs bool
	// FixedUsers names those of the broker's configuration, which no request can change.
	FixedUsers []string
	// Naming lets a filter find a subject's ACLs in any spelling.
	Naming secure.Naming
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
	}
}

const (
	// controllerWait is below the 30 s that clients wait by default, so that they get the cause.
	controllerWait = 25 * time.Second
	// maxValueBytes keeps a key well within one commit of any coordinator.
	maxValueBytes = 512 << 10
)

// update changes one key. Edit is run again whenever the value has changed meanwhile.
func (a Admin) update(ctx context.Context, key string, edit func(old []byte) ([]byte, error)) error {
	for {
		image, newer := a.View.Watch()
		change := controller.SharedWrite{Key: key, Old: valuesOf(image.Shared)[key]}
		var refusal error
		if change.New, refusal = edit(change.Old); len(change.New) > max(maxValueBytes, len(change.Old)) {
			refusal = fmt.Errorf("%w: %s would hold over %d bytes", rillog.ErrInvalidRequest, key, maxValueBytes)
		}
		// Even a write that changes nothing is sent, as only the controller knows that Old is current.
		if refusal != nil {
			change.New = change.Old
		}
		if _, err := controller.OpWriteShared.Call(ctx, a.Controller, []controller.SharedWrite{change}); err == nil {
			return refusal
		} else if !errors.Is(err, rillog.ErrInvalidUpdateVersion) {
			return err
		}
		select {
		case <-newer:
		case <-ctx.Done():
			return fmt.Errorf("wait for the latest value of %s: %w", key, ctx.Err())
		}
	}
}
