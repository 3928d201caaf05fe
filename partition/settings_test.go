package partition

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/partition/topicconfig"
)

func (f *fixture) roleWith(settings map[string]string) Role {
	cfg, err := topicconfig.Parse(settings)
	require.NoError(f.t, err)
	role := f.Role()
	role.Config = cfg
	return role
}

func (f *fixture) kill() { f.open(f.disk.Kill(), f.Role()) }

func TestOptingOutAcknowledgesNothingThatIsOnlyInMemory(t *testing.T) {
	f := newFixture(t, nil)
	a, err := f.append(f.encode(batch.NoProducer(), time.Now().UnixMilli(), "a"))
	require.NoError(t, err)
	require.NoError(t, f.SetRole(t.Context(), f.roleWith(map[string]string{"flush.messages": "100"})))
	require.NoError(t, f.Await(t.Context(), a))
	f.kill()
	require.Equal(t, a.Next, f.Offsets().End)
}

func TestAnAbandonedChangeOfSettingsLeavesTheOldOnesInForce(t *testing.T) {
	optedOut := map[string]string{"flush.messages": "100"}
	for name, change := range map[string][2]map[string]string{"opting in": {optedOut, nil}, "opting out": {nil, optedOut}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, change[0])
				f.wantAt(0, 7, 0, 0)
				require.NoError(t, f.log.Sync(t.Context()))
				// The log begins the change, and its caller stops waiting.
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				err := f.SetRole(endsOnceAwaited{ctx, cancel}, f.roleWith(change[1]))
				synctest.Wait()
				t.Log("the change gave", err)

				ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				a, err := f.append(f.encode(batch.NoProducer(), time.Now().UnixMilli(), "a"))
				require.NoError(t, err)
				require.NoError(t, f.Await(ctx, a))
				f.kill()
				require.Equal(t, a.Next, f.Offsets().End)
			})
		})
	}
}

// endsOnceAwaited is a context that ends as soon as anything waits on it.
type endsOnceAwaited struct {
	context.Context
	cancel context.CancelFunc
}

func (c endsOnceAwaited) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}
