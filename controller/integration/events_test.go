package integration_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller"
)

// eventReader takes events only when a test asks for them.
type eventReader struct {
	events chan controller.Event
	// err may be read once events is closed.
	err error
}

func readEvents(t *testing.T, events iter.Seq2[controller.Event, error]) *eventReader {
	r := &eventReader{events: make(chan controller.Event)}
	go func() {
		defer close(r.events)
		for e, err := range events {
			if r.err = err; err == nil {
				select {
				case r.events <- e:
				case <-t.Context().Done():
					return
				}
			}
		}
	}()
	return r
}

// take returns the events that there are.
func (r *eventReader) take() (events []controller.Event) {
	for {
		synctest.Wait()
		select {
		case e, open := <-r.events:
			if !open {
				return events
			}
			events = append(events, e)
		default:
			return events
		}
	}
}

func only[E controller.Event](events []controller.Event) (kept []E) {
	for _, e := range events {
		if e, is := e.(E); is {
			kept = append(kept, e)
		}
	}
	return kept
}

func TestEventsBeginWithThePresentAndFollowAFailover(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 3}, func(t *testing.T, c *brokertest.Cluster) {
		first, orders := c.Controller(), rillog.TopicPartition{Topic: "orders"}
		c.CreateTopic(controller.Topic{Name: "orders", Assignment: [][]int32{append([]int32{first}, c.Others(first)...)}})
		c.Settle()
		requireActive := func(active int32, brokers []int32) {
			for _, id := range brokers {
				require.Equal(t, id == active, c.Broker(id).Controller().IsActive(), "broker %d", id)
			}
		}
		requireActive(first, c.IDs())

		others := c.Others(first)
		r := readEvents(t, c.Broker(others[0]).Controller().Events(t.Context()))
		present := r.take()
		require.Len(t, present, 7)
		for i, id := range c.IDs() {
			assert.Equal(t, controller.BrokerJoined{ID: id, Addr: c.Addr(id)}, present[i])
		}
		assert.Equal(t, controller.ControllerChanged{ID: first}, present[3])
		assert.Equal(t, "orders", present[4].(controller.TopicCreated).Name)
		assert.Equal(t, controller.ISRChanged{TopicPartition: orders, Replicas: append([]int32{first}, others...), ISR: c.IDs()}, present[5])
		assert.Equal(t, controller.LeaderChanged{TopicPartition: orders, Leader: first}, present[6])

		c.Kill(first)
		c.Settle()
		requireActive(c.Controller(), others)
		after := r.take()
		assert.Equal(t, []controller.BrokerLeft{{ID: first}}, only[controller.BrokerLeft](after))
		assert.Contains(t, after, controller.ControllerChanged{ID: c.Controller()})
		assert.Contains(t, after, controller.LeaderChanged{TopicPartition: orders, Leader: others[0], LeaderEpoch: 1})
		isrs := only[controller.ISRChanged](after)
		require.Len(t, isrs, 1)
		assert.Equal(t, others, isrs[0].ISR)
		assert.Empty(t, only[controller.TopicCreated](after), "a new controller sends every topic again")
		assert.Empty(t, only[controller.TopicChanged](after))

		c.Restart(first)
		c.Settle()
		assert.Equal(t, []controller.BrokerJoined{{ID: first, Addr: c.Addr(first)}}, only[controller.BrokerJoined](r.take()))
	})
}

func TestASlowReaderDelaysNothingAndSkipsToThePresent(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		ctx, admin := t.Context(), c.Broker(1).Controller()
		for _, name := range []string{"grown", "recreated", "untouched"} {
			c.CreateTopic(controller.Topic{Name: name, Partitions: 1})
		}
		r := readEvents(t, admin.Events(ctx))
		old := only[controller.TopicCreated](r.take())
		c.CreateTopic(controller.Topic{Name: "blocker", Partitions: 1})
		synctest.Wait() // the reader is stuck on that topic's first event

		c.CreateTopic(controller.Topic{Name: "brief"})
		require.NoError(t, admin.DeleteTopic(ctx, "brief"))
		require.NoError(t, admin.DeleteTopic(ctx, "recreated"))
		c.CreateTopic(controller.Topic{Name: "recreated", Partitions: 1})
		require.NoError(t, admin.IncreasePartitions(ctx, "grown", 2))
		require.NoError(t, admin.IncreasePartitions(ctx, "grown", 3))
		require.NoError(t, admin.ReconfigureTopic(ctx, "grown", map[string]string{"retention.ms": "5"}))

		events := r.take()
		assert.Equal(t, []controller.TopicChanged{{Name: "grown", ID: old[0].ID, Partitions: 3, Settings: map[string]string{"retention.ms": "5"}}}, only[controller.TopicChanged](events))
		assert.Equal(t, []controller.TopicDeleted{{Name: "recreated", ID: old[1].ID}}, only[controller.TopicDeleted](events))
		var led []string
		for _, e := range only[controller.LeaderChanged](events) {
			led = append(led, e.String())
		}
		assert.Equal(t, []string{"blocker-0", "grown-1", "grown-2", "recreated-0"}, led)
		assert.Len(t, only[controller.TopicCreated](events), 2)
	})
}

func TestEventsSayThatTheBrokerIsOutOfItsCluster(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 3}, func(t *testing.T, c *brokertest.Cluster) {
		first := c.Controller()
		admin := c.Broker(first).Controller()
		r := readEvents(t, admin.Events(t.Context()))
		r.take()
		c.Isolate(first)
		c.Await("the session ends", func() bool { return !admin.IsActive() && !c.Broker(first).Stats().Ready })
		assert.Contains(t, r.take(), controller.ControllerChanged{ID: -1})
		c.Heal()
		c.Settle()
		assert.Contains(t, r.take(), controller.ControllerChanged{ID: c.Controller()})
	})
}

func TestEventsEndWithTheirContextOrTheirBroker(t *testing.T) {
	brokertest.Each(t, brokertest.Config{Brokers: 1}, func(t *testing.T, c *brokertest.Cluster) {
		admin := c.Broker(1).Controller()
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, closed := readEvents(t, admin.Events(ctx)), readEvents(t, admin.Events(t.Context()))
		cancel()
		cancelled.take()
		require.ErrorIs(t, cancelled.err, context.Canceled)
		c.Stop(1)
		closed.take()
		require.ErrorIs(t, closed.err, rillog.ErrClosed)
		assert.False(t, admin.IsActive())
	})
}
