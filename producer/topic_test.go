package producer_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

func TestBadRecordsAreRefusedWithTheCause(t *testing.T) {
	simulateWith(t, broker.Config{DisableAutoCreate: true}, func(t *testing.T, r *rig) {
		p := r.producer(producer.Config{MaxRequestSize: 2 << 20})
		for _, c := range []struct {
			rec  rillog.Record
			kind error
			text string
		}{
			{record("", "v"), rillog.ErrInvalidTopic, "empty"},
			{record("../x", "v"), rillog.ErrInvalidTopic, "'/'"},
			{record(strings.Repeat("x", 250), "v"), rillog.ErrInvalidTopic, "249"},
			{record("missing", "v"), rillog.ErrUnknownTopicOrPartition, "missing"},
			{rillog.Record{Topic: topic, Route: rillog.ToPartition(1)}, rillog.ErrUnknownTopicOrPartition, "no partition 1"},
			{rillog.Record{Topic: topic, Route: rillog.ToPartition(-1)}, rillog.ErrUnknownTopicOrPartition, "negative"},
			{rillog.Record{Topic: topic, Timestamp: time.Unix(-1, 0)}, rillog.ErrInvalidTimestamp, "1970"},
			{rillog.Record{Topic: topic, Value: make([]byte, 2<<20)}, rillog.ErrRecordTooLarge, "max.request.size"},
			{rillog.Record{Topic: topic, Value: make([]byte, 1<<20)}, rillog.ErrRecordTooLarge, "max.message.bytes"},
		} {
			start := time.Now()
			pos, err := p.Send(t.Context(), c.rec)
			requireNotDone(t, pos, err, c.kind)
			require.ErrorContains(t, err, c.text)
			require.Less(t, time.Since(start), 3*time.Second)
		}
		assert.Zero(t, send(t, p, record(topic, "good")).Offset)

		pos, err := r.producer(producer.Config{BufferMemory: 1000}).Send(t.Context(), record(topic, padded(0, 1000)))
		requireNotDone(t, pos, err, rillog.ErrRecordTooLarge)
		pos, err = r.producer(producer.Config{Partitioner: func(_ rillog.Record, n int32) int32 { return n }}).Send(t.Context(), record(topic, "v"))
		requireNotDone(t, pos, err, rillog.ErrUnknownTopicOrPartition)
	})
}

func TestMaxBlockBoundsTheWaitForMetadata(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.inject(kmsg.Metadata, unreachable)
		p := r.producer(producer.Config{MaxBlock: 5 * time.Second})
		start := time.Now()
		pos, err := p.Send(t.Context(), record(topic, "v"))
		requireNotDone(t, pos, err, rillog.ErrTimeout)
		require.ErrorIs(t, err, rillog.ErrNetwork)
		assert.Equal(t, 5*time.Second, time.Since(start))
	})
}

func TestASendWaitsForATopicThatIsSlowlyBeingCreated(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.inject(kmsg.Metadata, edited(func(resp *kmsg.MetadataResponse) {
			for i := range resp.Topics {
				resp.Topics[i].ErrorCode = errcode.Of(rillog.ErrUnknownTopicOrPartition)
			}
		}))
		r.inject(kmsg.DescribeConfigs, edited(func(resp *kmsg.DescribeConfigsResponse) {
			resp.Resources[0].Configs = []kmsg.DescribeConfigsResponseResourceConfig{{Name: "auto.create.topics.enable", Value: new("true")}}
		}))
		time.AfterFunc(20*time.Second, func() { r.inject(kmsg.Metadata, nil) })
		assert.Zero(t, send(t, r.producer(producer.Config{}), record("new", "v")).Offset)
	})
}

func TestBatchesWaitForALeader(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		leaderless := edited(func(resp *kmsg.MetadataResponse) { resp.Topics[0].Partitions[0].Leader = -1 })
		r.inject(kmsg.Metadata, inTurn(leaderless, leaderless, unreachable, leaderless))
		assert.Zero(t, send(t, r.producer(producer.Config{}), record(topic, "v")).Offset)
	})
}

func TestATopicThatIsDeletedAndCreatedAgainKeepsWorking(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		remove := func() { require.NoError(t, r.broker.Controller().DeleteTopic(t.Context(), topic)) }

		remove()
		send(t, p, record(topic, "creates it"))
		assert.Equal(t, []string{"creates it"}, r.values())

		remove()
		r.create(topic, 1, nil)
		requireWrittenInOrder(t, r.broker, topic, 0, pipeline(t, p, 3).flush(t, p))
	})
}

func TestASendIsRoutedAgainWhenItsPartitionIsGone(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.create("shrinks", 4, nil)
		p := r.producer(producer.Config{Partitioner: func(_ rillog.Record, n int32) int32 { return n - 1 }})
		assert.EqualValues(t, 3, send(t, p, record("shrinks", "v")).Partition)
		require.NoError(t, r.broker.Controller().DeleteTopic(t.Context(), "shrinks"))
		r.create("shrinks", 2, nil)
		assert.Equal(t, rillog.Position{Partition: 1}, send(t, p, record("shrinks", "v")))
	})
}

func TestASendThatMayBeWrittenIsNotRoutedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.create("grown", 2, nil)
		p := r.producer(producer.Config{Partitioner: func(_ rillog.Record, n int32) int32 { return n - 1 }})
		send(t, p, record("grown", "first"))
		// The answer of a broker that has not yet heard of the second partition.
		r.inject(kmsg.Metadata, edited(func(resp *kmsg.MetadataResponse) {
			resp.Topics[0].Partitions = resp.Topics[0].Partitions[:1]
		}))
		r.inject(kmsg.Produce, inTurn(loseReply))
		pos, err := p.Send(t.Context(), record("grown", "once"))
		assert.Equal(t, []string{"first", "once"}, values(t, r.broker, "grown", 1))
		assert.Empty(t, values(t, r.broker, "grown", 0))
		requireUnknown(t, pos, err, rillog.ErrUnknownTopicOrPartition)
	})
}

func TestADeletedTopicFailsSendsUntilItIsBack(t *testing.T) {
	simulateWith(t, broker.Config{DisableAutoCreate: true}, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		require.NoError(t, r.broker.Controller().DeleteTopic(t.Context(), topic))
		pos, err := p.Send(t.Context(), record(topic, "refused"))
		requireNotDone(t, pos, err, rillog.ErrUnknownTopicOrPartition)

		r.create(topic, 1, nil)
		send(t, p, record(topic, "written"))
		assert.Equal(t, []string{"written"}, r.values())
	})
}

func TestAddedPartitionsAreNoticed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{MetadataMaxAge: time.Minute})
		require.NoError(t, r.broker.Controller().IncreasePartitions(t.Context(), topic, 2))
		time.Sleep(time.Minute + 1)
		send(t, p, record(topic, "starts the lookup"))
		synctest.Wait()
		assert.ElementsMatch(t, []int32{0, 1}, []int32{send(t, p, record(topic, "a")).Partition, send(t, p, record(topic, "b")).Partition})
	})
}

func TestAnIdleTopicIsForgottenWithoutLosingItsNextRecord(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{})
		time.Sleep(time.Hour)
		const others = 64
		for i := range others {
			send(t, p, record(fmt.Sprint("other", i), "v"))
		}
		_, topics := p.Held()
		require.Equal(t, others, topics)
		send(t, p, record(topic, "second"))
		assert.Equal(t, []string{"first", "second"}, r.values())
	})
}

func TestATopicThatIsCreatedAgainCostsNoRetryAndRepeatsNoRecord(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		replace := func() {
			require.NoError(t, r.broker.Controller().DeleteTopic(t.Context(), topic))
			r.create(topic, 1, nil)
		}
		p := r.warm(producer.Config{Retries: producer.NoRetries})
		replace()
		send(t, p, record(topic, "second"))
		assert.Equal(t, []string{"second"}, r.values())

		p, lost, got := r.warm(producer.Config{}), make(chan struct{}), new(outcomes)
		r.inject(kmsg.Produce, inTurn(held(lost, loseReply)))
		got.send(t, p, record(topic, "in the old topic"))
		synctest.Wait()
		replace()
		close(lost)
		require.ErrorIs(t, got.flush(t, p)[0].err, rillog.ErrOutcomeUnknown)
		assert.Empty(t, r.values())
	})
}

func TestALeaderThatARefusalNamesSkipsTheBackoffOnlyOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		p := r.warm(producer.Config{RetryBackoff: time.Second})
		self := r.Seeds()[0]
		refuse := func(req kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
			reply, _ := answer(rillog.ErrNotLeader)(req, pass)
			return edited(func(resp *kmsg.ProduceResponse) {
				resp.Brokers = []kmsg.ProduceResponseBroker{{NodeID: self.ID}}
				resp.Topics[0].Partitions[0].CurrentLeader = kmsg.ProduceResponseTopicPartitionCurrentLeader{LeaderID: self.ID, LeaderEpoch: 9}
			})(req, func() (rillog.Reply, error) { return reply, nil })
		}
		r.inject(kmsg.Produce, inTurn(refuse))
		began := time.Now()
		send(t, p, record(topic, "at once"))
		assert.Zero(t, time.Since(began))

		r.inject(kmsg.Produce, inTurn(refuse, refuse, refuse, refuse))
		send(t, p, record(topic, "later"))
		assert.Greater(t, time.Since(began), time.Second)
	})
}
