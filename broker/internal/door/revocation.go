package door

import (
	"fmt"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
)

// untilChanged holds for as long as a stored user's passwords are those of the image.
func (g *Guard) untilChanged(name string, image *metadata.Image) wire.Check {
	// same is the latest metadata known to have those passwords, so most calls compare only a pointer.
	var same atomic.Pointer[metadata.Shared]
	same.Store(image.Shared)
	return func() (<-chan struct{}, error) {
		image, newer := g.view.Watch()
		if old := same.Load(); old != image.Shared {
			if !auth.SameUser(old, image.Shared, name) {
				return nil, fmt.Errorf("%w: a password of %q was changed or deleted", rillog.ErrAuthenticationFailed, name)
			}
			same.Store(image.Shared)
		}
		return newer, nil
	}
}
