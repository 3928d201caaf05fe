package client_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// cluster plays three brokers. One of them, the leader, is the controller, every
// group's coordinator and the leader of topic "t". A Heartbeat stands for any
// request that only the leader takes, and a Fetch for a long poll.
type cluster struct {
	wire.Owner
	done chan struct{}

	mu           sync.Mutex
	leader       int32
	down         int32
	unresponsive int32
	// stale has what lagging brokers make of an answer.
	stale     map[int32]func(kmsg.Response)
	epoch     int32
	loseNext  bool
	open      int // links
	lookups   int
	delivered []int32 // the brokers that got a Heartbeat
}

func run(t *testing.T, test func(*testing.T, *cluster, *client.Client)) {
	synctest.Test(t, func(t *testing.T) {
		k := &cluster{done: make(chan struct{}), leader: 2, stale: map[int32]func(kmsg.Response){}}
		c := client.New(k, client.Options{})
		test(t, k, c)
		c.Close()
		assert.Zero(t, k.open, "Close leaves links open")
	})
}

func node(id int32) rillog.Node { return rillog.Node{ID: id, Addr: fmt.Sprint("broker:", id)} }

func (k *cluster) Seeds() []rillog.Node  { return []rillog.Node{node(1), node(3)} }
func (k *cluster) Done() <-chan struct{} { return k.done }

func (k *cluster) Dial(_ context.Context, to rillog.Node, _ string) (rillog.Link, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if to.ID == k.down {
		return nil, fmt.Errorf("%s refuses", to.Addr)
	}
	k.open++
	return &link{cluster: k, id: to.ID, closed: make(chan struct{})}, nil
}

type link struct {
	*cluster
	id     int32
	closed chan struct{}
}

func (l *link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open--
	close(l.closed)
	return nil
}

func (l *link) Send(_ context.Context, req kmsg.Request) (rillog.Reply, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.id == l.down {
		return nil, rillog.ErrNetwork
	}
	if l.id == l.unresponsive {
		return l.longPoll, nil
	}
	resp := req.ResponseKind()
	var err error
	switch resp := resp.(type) {
	case *kmsg.FetchResponse:
		return l.longPoll, nil
	case *kmsg.MetadataResponse:
		l.describe(resp)
		if asked := req.(*kmsg.MetadataRequest).Topics; len(asked) == 1 && *asked[0].Topic == "__consumer_offsets" {
			resp.Topics[0].Topic = asked[0].Topic
		} else {
			l.lookups++
		}
	case *kmsg.FindCoordinatorResponse:
		l.lookups++
		resp.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{NodeID: l.leader, Host: "broker", Port: l.leader}}
	case *kmsg.HeartbeatResponse:
		l.delivered = append(l.delivered, l.id)
		if l.id != l.leader {
			resp.ErrorCode = errcode.Of(rillog.ErrNotLeader)
		}
		if l.loseNext {
			l.loseNext, err = false, rillog.ErrNetwork
		}
	}
	if edit := l.stale[l.id]; edit != nil {
		edit(resp)
	}
	return func(context.Context) (kmsg.Response, error) { return resp, err }, nil
}

func (l *link) longPoll(ctx context.Context) (kmsg.Response, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.closed:
		return nil, rillog.ErrNetwork
	}
}

func (k *cluster) describe(resp *kmsg.MetadataResponse) {
	resp.ControllerID = k.leader
	for _, id := range []int32{3, 1, 2} {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: "broker", Port: id})
	}
	resp.Topics = []kmsg.MetadataResponseTopic{{Topic: new("t"), TopicID: [16]byte{1}, Partitions: []kmsg.MetadataResponseTopicPartition{
		{Partition: 1, Leader: -1}, {Partition: 0, Leader: k.leader, LeaderEpoch: k.epoch},
	}}}
}

func refusal(resp *kmsg.HeartbeatResponse) error { return errcode.Decode(resp.ErrorCode, nil) }

func call(ctx context.Context, c *client.Client, to client.Target) error {
	_, err := client.Call(ctx, c, to, kmsg.NewPtrHeartbeatRequest(), refusal)
	return err
}

func fetch(ctx context.Context, c *client.Client) error {
	_, err := client.Do[*kmsg.FetchResponse](ctx, c, client.Leader("t", 0), kmsg.NewPtrFetchRequest(), nil)
	return err
}

func TestACallFollowsItsTargetAndLooksItUpOnlyWhenItMoves(t *testing.T) {
	for _, to := range []client.Target{client.Controller(), client.Group("g"), client.Leader("t", 0)} {
		run(t, func(t *testing.T, k *cluster, c *client.Client) {
			require.NoError(t, call(t.Context(), c, to))
			require.NoError(t, call(t.Context(), c, to))
			k.leader = 1
			require.NoError(t, call(t.Context(), c, to))
			assert.Equal(t, 2, k.lookups)
			k.leader, k.down = 3, 1
			require.NoError(t, call(t.Context(), c, to))
			assert.Equal(t, []int32{2, 2, 2, 1, 3}, k.delivered)
		})
	}
}

func TestADeadSeedIsPassedOver(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		k.down = 1
		topic, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
		assert.Equal(t, node(2), topic.Partitions[0].Leader)
	})
}

func TestCachedMetadataExpires(t *testing.T) {
	run(t, func(t *testing.T, _ *cluster, c *client.Client) {
		topic, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
		assert.Same(t, topic, c.Cached("t"))
		time.Sleep(5 * time.Minute)
		assert.Nil(t, c.Cached("t"))
	})
}

func TestWhatDoesNotExistIsNotRetried(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		require.ErrorIs(t, call(t.Context(), c, client.Leader("missing", 0)), rillog.ErrUnknownTopicOrPartition)
		require.ErrorIs(t, call(t.Context(), c, client.Leader("t", 2)), rillog.ErrUnknownTopicOrPartition)
		_, err := c.Topic(t.Context(), "missing")
		require.ErrorIs(t, err, rillog.ErrUnknownTopicOrPartition)
		assert.Equal(t, 5, k.lookups, "a missing topic is asked of two brokers")
	})
}

func TestAnImmediateRetryMakesNoTimerAndStillNoticesTheEnd(t *testing.T) {
	c := client.New(&cluster{done: make(chan struct{})}, client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = c.Pause(ctx, 1) }))
	require.NoError(t, c.Pause(ctx, 1))
	cancel()
	require.ErrorIs(t, c.Pause(ctx, 1), context.Canceled)
	c.Close()
	require.ErrorIs(t, c.Pause(t.Context(), 1), rillog.ErrClosed)
}

func TestRetriesBackOffAndEndWithTheLastCause(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		err := call(t.Context(), c, client.Leader("t", 1))
		require.ErrorIs(t, err, rillog.ErrTimeout)
		require.ErrorIs(t, err, rillog.ErrLeaderNotAvailable)
		assert.Less(t, k.lookups, 90)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		k.down = 2
		err = call(ctx, c, client.Broker(2))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, rillog.ErrNetwork)
	})
}

func TestAWriteIsRetriedAfterARefusalButNotAfterALostReply(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		write := func() error {
			_, err := client.Write(t.Context(), c, client.Controller(), kmsg.NewPtrHeartbeatRequest(), refusal)
			return err
		}
		require.NoError(t, write())
		k.leader = 3
		require.NoError(t, write())
		k.loseNext = true
		require.ErrorIs(t, write(), rillog.ErrOutcomeUnknown)
		assert.Equal(t, []int32{2, 2, 3, 3}, k.delivered)
	})
}

func TestAnAbandonedRequestCostsADedicatedLinkButNotASharedOne(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		for _, via := range []*client.Client{c, c.Dedicated(time.Minute)} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			require.ErrorIs(t, fetch(ctx, via), context.DeadlineExceeded)
			cancel()
			assert.Equal(t, 3, k.open, "lookups at the other two brokers, and the shared link to the leader")
		}
	})
}

func TestALongPollGetsExtraTimeAndEndsAtClose(t *testing.T) {
	run(t, func(t *testing.T, _ *cluster, c *client.Client) {
		dedicated, start := c.Dedicated(time.Minute), time.Now()
		require.ErrorIs(t, fetch(t.Context(), dedicated), rillog.ErrTimeout)
		assert.Equal(t, 90*time.Second, time.Since(start))

		time.AfterFunc(time.Second, c.Close)
		require.ErrorIs(t, fetch(t.Context(), dedicated), rillog.ErrClosed)
		synctest.Wait()
		require.ErrorIs(t, call(t.Context(), c, client.Any()), rillog.ErrClosed)
	})
}

func TestClosingTheConnEndsRetries(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		start := time.Now()
		time.AfterFunc(10*time.Second, func() { close(k.done) })
		require.ErrorIs(t, call(t.Context(), c, client.Leader("t", 1)), rillog.ErrClosed)
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}
