package queue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/test/conntest"
)

func TestAJobsTopicThatReliesOnDefaultsGetsTheQueuesSettings(t *testing.T) {
	t.Parallel()
	conntest.Each(t, func(t *testing.T, conn rillog.Conn) {
		ctx, topics := t.Context(), admin.New(conn)
		require.NoError(t, topics.CreateTopic(ctx, admin.Topic{Name: "queue.mail.jobs"}))
		q, err := queue.Open[int](ctx, conn, "mail", queue.Config{})
		require.NoError(t, err)
		require.NoError(t, q.Close(ctx))
		settings, err := topics.TopicSettings(ctx, "queue.mail.jobs")
		require.NoError(t, err)
		assert.Contains(t, settings, admin.Setting{Name: "retention.ms", Value: "-1", Source: admin.SourceTopic})
	})
}
