package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

func (k *cluster) change(edit func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit()
}

func ofTopic(edit func(*kmsg.MetadataResponseTopic)) func(kmsg.Response) {
	return func(resp kmsg.Response) {
		if m, ok := resp.(*kmsg.MetadataResponse); ok {
			edit(&m.Topics[0])
		}
	}
}

var unknownTopic = ofTopic(func(t *kmsg.MetadataResponseTopic) { t.ErrorCode = errcode.Of(rillog.ErrUnknownTopicOrPartition) })

// describeNext asks the next broker about the topic.
func describeNext(t *testing.T, c *client.Client) *client.Topic {
	c.Rotate()
	m, err := c.Refresh(t.Context(), []string{"t"}, false)
	require.NoError(t, err)
	return m.Topics["t"]
}

func TestACallLeavesAnUnresponsiveBrokerSoonAfterItIsReplaced(t *testing.T) {
	for _, to := range []client.Target{client.Group("g"), client.Leader("t", 0)} {
		run(t, func(t *testing.T, k *cluster, c *client.Client) {
			require.NoError(t, call(t.Context(), c, to))
			k.unresponsive = 2
			start := time.Now()
			time.AfterFunc(3*time.Second, func() { k.change(func() { k.leader, k.epoch = 3, 1 }) })
			require.NoError(t, call(t.Context(), c, to))
			assert.Less(t, time.Since(start), 3500*time.Millisecond)
		})
	}
}

func TestAnUnresponsiveSeedCostsOneSecond(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		k.unresponsive = 1
		start := time.Now()
		_, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
		for range 5 {
			describeNext(t, c)
		}
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestALaggingBrokerDoesNotTakeTheClientBack(t *testing.T) {
	for name, lag := range map[string]func(kmsg.Response){
		"before the topic":  unknownTopic,
		"an earlier topic":  ofTopic(func(t *kmsg.MetadataResponseTopic) { t.TopicID[0] = 9 }),
		"an earlier leader": ofTopic(func(t *kmsg.MetadataResponseTopic) { t.Partitions[1].Leader, t.Partitions[1].LeaderEpoch = 3, 0 }),
		"fewer partitions":  ofTopic(func(t *kmsg.MetadataResponseTopic) { t.Partitions = t.Partitions[1:] }),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, k *cluster, c *client.Client) {
				k.epoch, k.stale[3] = 1, lag
				want, err := c.Topic(t.Context(), "t")
				require.NoError(t, err)
				for range 10 {
					time.Sleep(time.Second)
					assert.Equal(t, want, describeNext(t, c))
				}
			})
		})
	}
}

func TestANewTopicIsFoundThoughTheFirstBrokerLags(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		k.stale[1] = unknownTopic
		_, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
	})
}

func TestADeletionIsAcceptedFromABrokerThatHadTheTopicAndNotUndone(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		for range 3 {
			require.NoError(t, describeNext(t, c).Err)
		}
		k.stale[1], k.stale[2] = unknownTopic, unknownTopic
		describeNext(t, c)
		for range 10 {
			time.Sleep(time.Second)
			require.ErrorIs(t, describeNext(t, c).Err, rillog.ErrUnknownTopicOrPartition)
		}
	})
}

func TestADeletionIsAcceptedFromMostBrokersInTheEnd(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		_, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
		k.stale[2], k.stale[3] = unknownTopic, unknownTopic
		for range 3 {
			require.NoError(t, describeNext(t, c).Err, "the news of a new topic may still be on its way")
		}
		time.Sleep(2 * time.Second)
		describeNext(t, c)
		require.ErrorIs(t, describeNext(t, c).Err, rillog.ErrUnknownTopicOrPartition)
	})
}

func TestALaggingBrokerDoesNotLeadBackToAFormerCoordinator(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		k.epoch = 1
		k.stale[3] = func(resp kmsg.Response) {
			ofTopic(func(t *kmsg.MetadataResponseTopic) { t.Partitions[1].Leader, t.Partitions[1].LeaderEpoch = 3, 0 })(resp)
			if found, ok := resp.(*kmsg.FindCoordinatorResponse); ok {
				found.Coordinators[0].NodeID, found.Coordinators[0].Port = 3, 3
			}
		}
		for range 6 {
			require.NoError(t, call(t.Context(), c, client.Group("g")))
			c.Forget(client.Group("g"))
			c.Rotate()
		}
		assert.NotContains(t, k.delivered, int32(3))
	})
}

func TestBrokersAreFoundAtNewAddressesThoughATopicSeemsOld(t *testing.T) {
	run(t, func(t *testing.T, k *cluster, c *client.Client) {
		_, err := c.Topic(t.Context(), "t")
		require.NoError(t, err)
		k.stale[3] = func(resp kmsg.Response) {
			unknownTopic(resp)
			for i, brokers := 0, resp.(*kmsg.MetadataResponse).Brokers; i < len(brokers); i++ {
				if brokers[i].NodeID != 3 {
					brokers[i].Host = "moved"
				}
			}
		}
		addressOf2 := func() string {
			found, err := c.Resolve(t.Context(), client.Broker(2))
			require.NoError(t, err)
			return found.Addr
		}
		for range 3 {
			describeNext(t, c)
			require.Equal(t, "broker:2", addressOf2(), "an address that works is kept")
		}
		c.Avoid(node(1))
		c.Avoid(node(2))
		require.NoError(t, describeNext(t, c).Err)
		assert.Equal(t, "moved:2", addressOf2())
	})
}
