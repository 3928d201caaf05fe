package errcode

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestErrorsAreTheSameAfterCrossingTheWire(t *testing.T) {
	for _, c := range []struct {
		err       error
		code      int16
		kinds     []error
		retriable bool
	}{
		{fmt.Errorf("a-0: %w", rillog.ErrNotLeader), 6, []error{rillog.ErrNotLeader}, true},
		{fmt.Errorf("%w: no space", rillog.ErrDiskFull), 56, []error{rillog.ErrDiskFull}, false},
		{fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, rillog.ErrStorage), 56, []error{rillog.ErrOutcomeUnknown, rillog.ErrStorage}, false},
		{fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, context.DeadlineExceeded), 7, []error{rillog.ErrOutcomeUnknown}, false},
		{errors.New("odd"), -1, nil, false},
	} {
		got := Decode(Encode(c.err))
		require.Equal(t, c.code, Of(got), c.err)
		require.ErrorContains(t, got, c.err.Error())
		for _, err := range []error{c.err, got} {
			require.Equal(t, c.retriable, Retriable(err), err)
			for _, kind := range c.kinds {
				require.ErrorIs(t, err, kind)
			}
		}
	}
	long := strings.Repeat("é", 1<<15)
	_, message := Encode(fmt.Errorf("%s: %w: %s", long, rillog.ErrOutcomeUnknown, long))
	require.Less(t, len(*message), 1<<12)
	require.ErrorIs(t, Decode(7, message), rillog.ErrOutcomeUnknown)
	require.NotErrorIs(t, Decode(Encode(fmt.Errorf("%w: %s", rillog.ErrStorage, rillog.ErrDiskFull.Error()))), rillog.ErrDiskFull)
	require.NoError(t, Decode(Encode(nil)))
	require.EqualValues(t, 999, Of(Decode(999, nil)))
}
