package admin_test

import (
	"crypto/rand"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

func TestEnsureTopicCreatesOnceAndThenChangesNothing(t *testing.T) {
	each(t, func(t *testing.T, _ rillog.Conn, client *admin.Client) {
		ctx, name := t.Context(), "ensured-"+rand.Text()
		require.ErrorIs(t, client.EnsureTopic(ctx, admin.Topic{Name: name, ReplicationFactor: 9}), rillog.ErrInvalidReplicationFactor)
		var starts sync.WaitGroup
		for range 8 {
			starts.Go(func() { assert.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Partitions: 2})) })
		}
		starts.Wait()
		require.NoError(t, client.EnsureTopic(ctx, admin.Topic{Name: name, Partitions: 5, ReplicationFactor: 9}))
		info, err := client.DescribeTopic(ctx, name)
		require.NoError(t, err)
		require.Len(t, info.Partitions, 2)
		require.ErrorIs(t, client.EnsureTopic(ctx, admin.Topic{Name: "../x"}), rillog.ErrInvalidTopic)
	})
}
