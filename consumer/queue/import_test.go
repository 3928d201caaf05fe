package queue_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
)

func TestAnImportFromAFormerLeaderCopiesNoJobTwice(t *testing.T) {
	simulated(t, 1, func(t *testing.T, f *fixture) {
		ctx, closing := t.Context(), context.WithoutCancel(t.Context())
		source, err := broker.Open(ctx, broker.Config{Dir: "/data", Groups: broker.Groups{OffsetsPartitions: 1}, FS: simdisk.New(1)})
		require.NoError(t, err)
		defer func() { assert.NoError(t, source.Close(closing)) }()
		for _, topic := range []string{f.inbox(), kafka.QueueState(f.name)} {
			require.NoError(t, admin.New(source).CreateTopic(ctx, admin.Topic{Name: topic, Partitions: 1}))
		}
		old, err := producer.New(source, producer.Config{})
		require.NoError(t, err)
		defer func() { assert.NoError(t, old.Close(closing)) }()
		add := func(jobs int) {
			for range jobs {
				_, err := old.Send(ctx, rillog.Record{Topic: f.inbox(), Value: []byte(`"job"`)})
				require.NoError(t, err)
			}
		}
		imports := func(want int) {
			t.Helper()
			n, err := queue.Import(ctx, source, f.conn, f.name, queue.Config{})
			require.NoError(t, err)
			assert.Equal(t, want, n)
		}
		add(3)
		imports(3)
		add(2)

		// One fetch is out of range, as it is to a former leader that lacks the third job.
		var misled atomic.Bool
		former := newProcess(source)
		former.before = func(req kmsg.Request) {
			if fetch, ok := req.(*kmsg.FetchRequest); ok && len(fetch.Topics) > 0 {
				if p := &fetch.Topics[0].Partitions[0]; p.FetchOffset == 3 && !misled.Swap(true) {
					p.FetchOffset = 99
				}
			}
		}
		_, err = queue.Import(ctx, former, f.conn, f.name, queue.Config{})
		assert.Equal(t, counts{waiting: 3}, f.counts())
		require.ErrorContains(t, err, "went back from offset 3 to 0")
		imports(2)
		assert.Equal(t, counts{waiting: 5}, f.counts())
	})
}
