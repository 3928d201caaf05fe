package consumer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		type config = consumer.Config
		topics, chosen := []string{"t"}, []partition{{Topic: "t"}}
		callback := func(context.Context, []partition) error { return nil }
		for cause, cfg := range map[string]config{
			"nothing to read":       {},
			"cannot be combined":    {Topics: topics, Partitions: chosen},
			"OutOfRange":            {Topics: topics, OutOfRange: 9},
			"Commit mode":           {Topics: topics, Group: "g", Commit: -1},
			"needs a Group":         {Topics: topics, Commit: consumer.CommitBefore},
			"CommitDone needs":      {Topics: topics, Commit: consumer.CommitDone},
			"MaxUnfinished":         {Topics: topics, MaxUnfinished: -1},
			"DoneTimeout":           {Topics: topics, DoneTimeout: -1},
			"Flush":                 {Topics: topics, Flush: context.Cause},
			"InstanceID":            {Topics: topics, InstanceID: "i"},
			"OnAssign":              {Partitions: chosen, Group: "g", OnAssign: callback},
			"at most 32767 bytes":   {Topics: topics, Group: strings.Repeat("g", 1<<15)},
			`assignor "sticky"`:     {Topics: topics, Group: "g", Assignors: []consumer.Assignor{"sticky"}},
			"listed twice":          {Topics: topics, Group: "g", Assignors: []consumer.Assignor{consumer.Range, consumer.Range}},
			"SessionTimeout is 6µs": {Topics: topics, SessionTimeout: 6000},
			"FetchMaxWait":          {Topics: topics, FetchMaxWait: -time.Second},
			"MaxPollInterval":       {Topics: topics, MaxPollInterval: 1000 * time.Hour},
			"MaxPollRecords":        {Topics: topics, MaxPollRecords: -1},
			"must be less than":     {Topics: topics, HeartbeatInterval: time.Minute},
		} {
			_, err := consumer.New(w.conn, cfg)
			require.ErrorIs(t, err, rillog.ErrInvalidConfig, cause)
			require.ErrorContains(t, err, cause)
		}
		for kind, cfg := range map[error]config{
			rillog.ErrInvalidTopic:            {Topics: []string{"../x"}},
			rillog.ErrUnknownTopicOrPartition: {Partitions: []partition{{Topic: "t", Partition: -1}}},
			rillog.ErrOffsetOutOfRange:        {Topics: topics, Start: consumer.AtOffset(-2)},
		} {
			_, err := consumer.New(w.conn, cfg)
			require.ErrorIs(t, err, kind)
		}
		_, err := consumer.New(nil, config{Topics: topics})
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)

		c := w.consumer(config{Topics: topics})
		require.ErrorContains(t, c.Commit(w.ctx), "needs a Group")
		require.ErrorIs(t, c.Pause(partition{}), rillog.ErrInvalidTopic)
		require.ErrorIs(t, c.Seek(w.ctx, chosen[0], consumer.AtOffset(-1)), rillog.ErrOffsetOutOfRange)
		assert.Empty(t, w.catchUp(c))
		names, err := w.admin.ListTopics(w.ctx)
		require.NoError(t, err)
		assert.NotContains(t, names, "t", "reading creates no topic")
	})
}
