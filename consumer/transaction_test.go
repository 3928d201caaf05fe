package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

func TestInterleavedAbortsAreSkippedFromAnyStartAndInAnyFetchSize(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		a, b := w.newProducer(producer.Config{TransactionalID: "a"}), w.newProducer(producer.Config{TransactionalID: "b"})
		var offsets []int64
		var values []string
		send := func(p *producer.Producer, value string) func(context.Context) error {
			return func(ctx context.Context) error {
				pos, err := p.Send(ctx, rillog.Record{Topic: topic, Value: []byte(value)})
				if value != "aborted" {
					offsets, values = append(offsets, pos.Offset), append(values, value)
				}
				return err
			}
		}
		for _, step := range []func(context.Context) error{
			a.Begin, send(a, "aborted"), b.Begin, send(b, "b1"), send(w.producer, "plain"), send(a, "aborted"), a.Abort,
			a.Begin, send(a, "a1"), b.Commit, b.Begin, send(b, "aborted"), a.Commit, send(b, "aborted"), b.Abort,
		} {
			require.NoError(t, step(w.ctx))
		}
		const end = 11
		for start := range int64(end + 1) {
			for len(offsets) > 0 && offsets[0] < start {
				offsets, values = offsets[1:], values[1:]
			}
			for _, maxBytes := range []int{1, 200, 0} {
				c := w.consumer(consumer.Config{Topics: []string{topic}, Start: consumer.AtOffset(start), PartitionMaxBytes: maxBytes})
				assert.Equal(t, values, append([]string{}, w.catchUp(c)...), "from %d by %d bytes", start, maxBytes)
				assert.EqualValues(t, end, w.positions(c)[partition{Topic: topic}])
			}
		}
	})
}

func TestANewLeaderThatCannotYetGiveItsEndIsAskedAgain(t *testing.T) {
	simulated(t, func(t *testing.T, w *world) {
		topic, conn := w.topic(1), newTap(w.conn)
		w.send(topic, 0, "a", "b")
		var asked atomic.Int32
		conn.after = func(_ kmsg.Request, resp kmsg.Response) {
			if listed, ok := resp.(*kmsg.ListOffsetsResponse); ok && asked.Add(1)%4 != 0 {
				p := &listed.Topics[0].Partitions[0]
				p.ErrorCode, p.Offset = errcode.Of(rillog.ErrOffsetNotAvailable), 0
			}
		}
		assert.Equal(t, offsets{{Topic: topic}: 2}, w.positions(w.consumerOn(conn, consumer.Config{Topics: []string{topic}, Start: consumer.Latest()})))
		assert.Equal(t, []string{"a", "b"}, w.catchUp(w.consumerOn(conn, consumer.Config{Topics: []string{topic}, Start: consumer.AtOffset(0)})))
	})
}
