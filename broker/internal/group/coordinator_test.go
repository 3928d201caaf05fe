package group

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
)

// refreshingController has been deposed, and has nothing more to tell.
type refreshingController struct {
	told *int
}

func (c refreshingController) Call(_ context.Context, req controller.Request) error {
	if req.Name() != controller.OpConfirm.Name() {
		return nil
	}
	*c.told++
	return rillog.ErrNotController
}

func TestALoadAsksTheControllerBeforeItTakesATopicForDeleted(t *testing.T) {
	s, told := newScript(t, Config{}), 0
	c := &Coordinator{host: Host{Controller: refreshingController{told: &told}}}
	require.NoError(t, s.commit(outsider, orders, 1))
	require.NoError(t, c.refreshImage(t.Context(), s.m))
	for _, stale := range []map[string]rillog.TopicID{nil, {"audit": {2}}, {"orders": {9}}} {
		s.topics = stale
		require.ErrorIs(t, c.refreshImage(t.Context(), s.m), rillog.ErrNotController)
	}
	require.Equal(t, 3, told)
}
