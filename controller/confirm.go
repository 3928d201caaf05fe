package controller

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
)

func (e *engine) Confirm(ctx context.Context) error {
	_, err := ask(ctx, e, confirmTerm{})
	return err
}

// confirmTerm asks the coordinator, since a controller is the last to hear that it was deposed.
type confirmTerm struct{}

func (confirmTerm) run(r *reign) (none, condition, error) {
	if r.over != nil {
		return none{}, nil, notController(r.over)
	}
	err := r.term.Commit(r.ctx, nil)
	if overtaken(err) || errors.Is(err, rillog.ErrOutcomeUnknown) {
		r.over = err
		err = notController(err)
	}
	return none{}, nil, err
}
