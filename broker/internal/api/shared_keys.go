package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
)

const (
	// ControllerWait is below the 30 s that clients wait by default, so that they get the cause.
	ControllerWait = 25 * time.Second
	// maxValueBytes keeps a key well within one commit of any coordinator.
	maxValueBytes = 512 << 10
)

// UpdateShared changes one shared key. Edit is run again whenever the value has changed meanwhile.
func UpdateShared(ctx context.Context, view *metadata.View, via controller.Caller, key string, edit func(old []byte) ([]byte, error)) error {
	for {
		image, newer := view.Watch()
		change := controller.SharedWrite{Key: key, Old: image.Shared.All()[key]}
		var refusal error
		if change.New, refusal = edit(change.Old); len(change.New) > max(maxValueBytes, len(change.Old)) {
			refusal = fmt.Errorf("%w: %s would hold over %d bytes", rillog.ErrInvalidRequest, key, maxValueBytes)
		}
		// Even a write that changes nothing is sent, as only the controller knows that Old is current.
		if refusal != nil {
			change.New = change.Old
		}
		if _, err := controller.OpWriteShared.Call(ctx, via, []controller.SharedWrite{change}); err == nil {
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
