package controller

import (
	"errors"

	"github.com/rillog/rillog"
)

// OpConfirm shows that the controller was still active when the call began. So after
// an OpAwaitApplied that follows, the broker's view lacks nothing that an earlier call decided.
var OpConfirm = declare("Confirm", Traits{Idempotent: true, Harmless: true}, func(ac *activeController, _ none) (none, condition, error) {
	return none{}, nil, ac.confirm()
}).timedAs("confirmTerm")

// confirm asks the coordinator, since a controller is the last to hear that it was replaced.
func (ac *activeController) confirm() error {
	if ac.mustResign != nil {
		return notController(ac.mustResign)
	}
	err := ac.term.Commit(ac.ctx, nil)
	if isFenced(err) || errors.Is(err, rillog.ErrOutcomeUnknown) {
		ac.mustResign = err
		return notController(err)
	}
	return err
}
