package consumer_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
)

func TestACommitNeverReachesANewTopicOfTheSameName(t *testing.T) {
	for name, knowsIDs := range map[string]bool{"by id": true, "by name": false} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T, w *world) {
				for _, topic := range []string{"kept", "replaced"} {
					w.create(topic, 1)
					w.send(topic, 0, "a", "b")
				}
				var lookups atomic.Int32
				conn := newTap(w.conn)
				conn.before = func(req kmsg.Request) error {
					switch req := req.(type) {
					case *kmsg.MetadataRequest:
						lookups.Add(1)
					case *kmsg.OffsetCommitRequest:
						if !knowsIDs && req.Topics[0].Topic == "" {
							return rillog.ErrUnsupportedVersion
						}
					}
					return nil
				}
				kept, replaced := partition{Topic: "kept"}, partition{Topic: "replaced"}
				c := w.consumerOn(conn, consumer.Config{Partitions: []partition{kept, replaced}, Group: "g", Commit: consumer.CommitManual, FetchMaxWait: time.Second})
				require.Len(t, w.catchUp(c), 4)
				require.NoError(t, c.Pause(kept, replaced))
				time.Sleep(2 * time.Second) // no fetch is left to tell it of the deletion, and no lookup is due

				lookups.Store(0)
				require.NoError(t, c.CommitOffsets(w.ctx, map[partition]int64{kept: 1, replaced: 1}))
				assert.Equal(t, knowsIDs, lookups.Load() == 0, "only a commit by name needs a lookup")

				require.NoError(t, w.admin.DeleteTopic(w.ctx, "replaced"))
				w.create("replaced", 1)
				require.NoError(t, c.CommitOffsets(w.ctx, map[partition]int64{kept: 2, replaced: 2}))
				assert.Equal(t, int64(2), w.committed("g", "kept"))
				assert.LessOrEqual(t, w.committed("g", "replaced"), int64(0))
			})
		})
	}
}
