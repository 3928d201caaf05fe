package member

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/client"
)

// A stream rewinds after a refused commit and tries again, so only the pause keeps it from a busy loop.
func TestARefusedCommitPausesOnlyBetweenAFailedSyncAndTheNextJoin(t *testing.T) {
	for name, tc := range map[string]struct {
		generation int32
		pauses     bool
	}{"joined": {6, true}, "assigned": {5, false}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := client.New(noBrokers{}, client.Options{})
				defer c.Close()
				m := New(c, nil, Config{Group: "g", Strategies: []string{"range"}})
				m.id, m.generation, m.synced = "member", tc.generation, 5
				pick := func() ([]fetch.OffsetCommit, error) { return make([]fetch.OffsetCommit, 1), nil }
				refuse := func(context.Context, membership, []fetch.OffsetCommit, []string) (bool, error) {
					return true, rillog.ErrRebalanceInProgress
				}
				began := time.Now()
				require.ErrorIs(t, m.commit(t.Context(), pick, refuse, nil, nil), rillog.ErrRebalanced)
				assert.Equal(t, tc.pauses, time.Since(began) > 0)
			})
		})
	}
}

// noBrokers is the dialer of a client that sends nothing.
type noBrokers struct{ rillog.Dialer }

func (noBrokers) Seeds() []rillog.Node  { return nil }
func (noBrokers) Done() <-chan struct{} { return nil }
