package authn

import (
	"fmt"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/controller/metadata"
)

// untilChanged gives a check that fails once a stored user's passwords differ from those in the image.
func (a *Authenticator) untilChanged(name string, image *metadata.Image) rillog.LoginCheck {
	// same is the latest metadata known to have those passwords, so most calls compare only a pointer.
	var same atomic.Pointer[metadata.Shared]
	same.Store(image.Shared)
	return func() (<-chan struct{}, error) {
		image, newer := a.view.Watch()
		if old := same.Load(); old != image.Shared {
			if !auth.SameUser(old, image.Shared, name) {
				return nil, fmt.Errorf("%w: a password of %q was changed or deleted", rillog.ErrAuthenticationFailed, name)
			}
			same.Store(image.Shared)
		}
		return newer, nil
	}
}
