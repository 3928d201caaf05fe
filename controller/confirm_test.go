package controller_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestAControllerThatHasYetToHearOfItsFallConfirmsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, ask := range []func() error{
			func() error { return r.Confirm(t.Context()) },
			func() error { _, err := r.ReadConsumerKeys(t.Context(), ""); return err },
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
