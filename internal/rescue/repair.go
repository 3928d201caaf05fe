package rescue

import (
	"context"
	"errors"
	"fmt"

	"github.com/rillog/rillog"
)

// Repair mends what examine finds, and nothing else. If that uncovers more, as
// finishing an earlier repair can, it is returned with an error: nobody has seen it yet.
func Repair(ctx context.Context, examine func() (Case, error)) (found []rillog.Damage, aside []string, err error) {
	c, err := examine()
	if err != nil {
		return nil, nil, err
	}
	found = c.Damage()
	aside, err = c.Repair(ctx)
	if err = errors.Join(err, c.Close()); err != nil || !c.Partial() {
		return found, aside, err
	}
	if c, err = examine(); err != nil {
		return found, aside, err
	}
	more := c.Damage()
	if err = c.Close(); len(more) == 0 {
		return found, aside, err
	}
	return more, aside, errors.Join(err, fmt.Errorf(
		"%w: the earlier repair is finished, but it hid more damage, which is unchanged; repair again to accept what that loses", rillog.ErrCorrupt))
}
