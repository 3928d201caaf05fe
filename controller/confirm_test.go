package controller_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
)

func TestAControllerThatHasYetToHearOfItsFallConfirmsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, ask := range []func() error{
			func() error { return errOf(controller.OpConfirm.Call(t.Context(), r, struct{}{})) },
			func() error { _, err := controller.OpReadConsumerKeys.Call(t.Context(), r, ""); return err },
		} {
			require.NoError(t, ask())
			r.coord.intercept(func(commit func() error) error {
				r.coord.onCommit.Store(nil)
				r.coord.expire(t)
				return commit()
			})
			require.ErrorIs(t, ask(), rillog.ErrNotController)
			r.settle()
		}
	})
}
