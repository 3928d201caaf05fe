package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
)

const maxLag = 4 * time.Second

func rackOf(id int32) string { return fmt.Sprint("rack-", id) }

// racks is three brokers, each in a rack of its own, and a topic t. The consumer is in the rack of the follower near.
type racks struct {
	*world
	*brokertest.Cluster
	leader, near, far int32
	// source is the broker that last sent the consumer records.
	source atomic.Int32
	// edit, unless nil, may change the answers to its fetches.
	edit func(from int32, answer *kmsg.FetchResponseTopicPartition)
}

func inRacks(t *testing.T, fetching broker.Fetching, test func(t *testing.T, r *racks)) {
	t.Parallel()
	cfg := brokertest.Config{SessionTimeout: session, Configure: func(id int32, cfg *broker.Config) {
		cfg.Rack, cfg.Fetching, cfg.Replication.MaxLag = rackOf(id), fetching, maxLag
	}}
	brokertest.Run(t, cfg, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "t"})
		c.Settle()
		r := &racks{world: newWorld(t, c.Conn(), time.Hour), Cluster: c, leader: c.Leader("t", 0)}
		r.near, r.far = c.Others(r.leader)[0], c.Others(r.leader)[1]
		test(t, r)
	})
}

type rackDialer struct {
	rillog.Dialer
	r *racks
}

func (d rackDialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	watch := &tap{after: func(_ kmsg.Request, resp kmsg.Response) {
		fetched, ok := resp.(*kmsg.FetchResponse)
		if !ok || len(fetched.Topics) == 0 {
			return
		}
		answer := &fetched.Topics[0].Partitions[0]
		if d.r.edit != nil {
			d.r.edit(node.ID, answer)
		}
		if len(answer.RecordBatches) > 0 {
			d.r.source.Store(node.ID)
		}
	}}
	return tapDialer{d.Dialer, watch}.Dial(ctx, node, clientID)
}

func (r *racks) tail() *follower {
	return r.follow(r.consumerOn(wire.NewConn(rackDialer{r.conn.Dialer(), r}), consumer.Config{Topics: []string{"t"}, Rack: rackOf(r.near)}))
}

// relay sends a record, and returns who served it and how long after its acknowledgement.
func (r *racks) relay(f *follower, value string) (source int32, delay time.Duration) {
	before := len(f.seen())
	r.send("t", 0, value)
	acknowledged := time.Now()
	for len(f.seen()) == before {
		require.NoError(r.t, r.ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}
	require.Equal(r.t, []string{value}, f.seen()[before:])
	return r.source.Load(), time.Since(acknowledged)
}

func (r *racks) awaitSource(f *follower, id int32) {
	r.Await(fmt.Sprint("records from broker ", id), func() bool {
		source, _ := r.relay(f, "v")
		return source == id
	})
}

func TestAConsumerReadsTheFollowerInItsRackThroughItsOutages(t *testing.T) {
	inRacks(t, broker.Fetching{}, func(t *testing.T, r *racks) {
		f := r.tail()
		r.awaitSource(f, r.near)
		for range 3 {
			source, delay := r.relay(f, "v")
			require.Equal(t, r.near, source)
			require.Less(t, delay, 50*time.Millisecond, "the follower hears of the high watermark at once")
		}
		for _, outage := range outages {
			end := outage.begin(r.Cluster, r.near)
			source, delay := r.relay(f, outage.name)
			assert.NotEqual(t, r.near, source, outage.name)
			assert.Less(t, delay, 2*time.Second, outage.name)
			end()
			r.Settle()
			r.awaitSource(f, r.near)
		}
	})
}

func TestAFollowerServesNothingThatIsNotCommitted(t *testing.T) {
	inRacks(t, broker.Fetching{}, func(t *testing.T, r *racks) {
		f := r.tail()
		r.awaitSource(f, r.near)
		before := len(f.seen())
		r.StallDisk(r.far)
		_, err := r.newProducer(producer.Config{Acks: producer.AcksLeader}).Send(r.ctx, rillog.Record{Topic: "t", Value: []byte("pending")})
		require.NoError(t, err)
		time.Sleep(maxLag / 2)
		copied, err := r.Replica(r.near, "t", 0)
		require.NoError(t, err)
		require.EqualValues(t, before+1, copied.Offsets().End)
		require.Len(t, f.seen(), before)

		// The follower never hears that the record is committed. It has everything, and so stays in the ISR.
		r.Cut(r.near, r.leader)
		r.HealDisk(r.far)
		healed := time.Now()
		r.Await("the record", func() bool { return len(f.seen()) > before })
		assert.NotEqual(t, r.near, r.source.Load())
		assert.Less(t, time.Since(healed), 4*maxLag)
		r.Heal()
	})
}

func TestAFollowerThatFailsEveryReadHoldsNoConsumerUp(t *testing.T) {
	inRacks(t, broker.Fetching{}, func(t *testing.T, r *racks) {
		r.edit = func(from int32, answer *kmsg.FetchResponseTopicPartition) {
			if from == r.near {
				answer.ErrorCode, answer.RecordBatches = errcode.Of(rillog.ErrOffsetOutOfRange), nil
			}
		}
		f := r.tail()
		for range 3 {
			source, _ := r.relay(f, "v")
			require.Equal(t, r.leader, source)
		}
	})
}

func TestFailuresBetweenEmptyAnswersMakeNoBusyLoop(t *testing.T) {
	inRacks(t, broker.Fetching{DisableSessions: true}, func(t *testing.T, r *racks) {
		const most = 1000 // which ends a busy loop, and so lets time pass
		var fetches atomic.Int32
		conn := newTap(r.Broker(r.leader))
		conn.before = func(req kmsg.Request) error {
			if fetch, ok := req.(*kmsg.FetchRequest); ok && fetches.Add(1) < most {
				fetch.MaxWaitMillis = 0
			}
			return nil
		}
		conn.after = func(_ kmsg.Request, resp kmsg.Response) {
			if fetched, ok := resp.(*kmsg.FetchResponse); ok && fetches.Load()%2 == 0 && fetches.Load() < most {
				fetched.Topics[0].Partitions[0].ErrorCode = errcode.Of(rillog.ErrNotLeader)
			}
		}
		r.follow(r.consumerOn(conn, consumer.Config{Topics: []string{"t"}}))
		time.Sleep(time.Second)
		assert.Greater(t, fetches.Load(), int32(10))
		assert.Less(t, fetches.Load(), int32(most/4))
	})
}

func TestBrokersCanKeepReadsOnTheLeader(t *testing.T) {
	inRacks(t, broker.Fetching{LeaderOnly: true, DisableSessions: true}, func(t *testing.T, r *racks) {
		f := r.tail()
		for range 3 {
			source, _ := r.relay(f, "v")
			require.Equal(t, r.leader, source)
		}
	})
}

func TestClientsTurnToTheLeaderThatAnErrorNamesWithoutMetadata(t *testing.T) {
	inRacks(t, broker.Fetching{}, func(t *testing.T, r *racks) {
		var blind atomic.Bool
		settled := make(chan struct{})
		conn := newTap(r.conn)
		conn.before = func(req kmsg.Request) error {
			if blind.Load() && req.Key() != kmsg.Metadata.Int16() {
				<-settled // a new leader that has yet to hear of its role names nobody, which takes metadata to mend
			}
			if blind.Load() && req.Key() == kmsg.Metadata.Int16() {
				return rillog.ErrNetwork
			}
			return nil
		}
		w := newWorld(t, conn, time.Minute)
		c := w.consumer(consumer.Config{Topics: []string{"t"}})
		w.send("t", 0, "before")
		require.Equal(t, []string{"before"}, w.take(c, 1))

		blind.Store(true)
		require.NoError(t, r.admin.Reassign(r.ctx, []admin.Assignment{{Topic: "t", Replicas: []int32{r.near, r.far, r.leader}}}))
		r.Settle()
		_, err := r.admin.ElectLeaders(r.ctx, admin.Preferred, partition{Topic: "t"})
		require.NoError(t, err)
		r.Settle()
		close(settled)
		require.Equal(t, r.near, r.Leader("t", 0))
		w.send("t", 0, "after")
		require.Equal(t, []string{"after"}, w.take(c, 1))
	})
}
