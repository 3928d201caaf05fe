package client

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

type role int8

const (
	anyBroker role = iota
	oneBroker
	controller
	leader
	coordinator
)

// Target says which broker must answer a request.
type Target struct {
	role role
	name string // topic, or coordinator key
	id   int32  // broker, partition, or kind of coordinator
}

// Any is whichever broker answers.
func Any() Target { return Target{role: anyBroker} }

// Broker is the broker with this id.
func Broker(id int32) Target { return Target{role: oneBroker, id: id} }

// Controller is the broker that takes changes to topics.
func Controller() Target { return Target{role: controller} }

// Leader leads a partition. A topic or partition that does not exist is a final error.
func Leader(topic string, partition int32) Target {
	return Target{role: leader, name: topic, id: partition}
}

// Group is the coordinator of a consumer group.
func Group(id string) Target { return Target{role: coordinator, name: id} }

// Transaction is the coordinator of a transactional id.
func Transaction(id string) Target { return Target{role: coordinator, name: id, id: 1} }

// Resolve finds the target, from the cache if it can, in one attempt.
func (c *Client) Resolve(ctx context.Context, to Target) (rillog.Node, error) {
	switch to.role {
	case anyBroker:
		return c.cache.anyNode()
	case coordinator:
		return c.coordinator(ctx, to)
	case leader:
		return c.leader(ctx, to.name, to.id)
	}
	if node, ok := c.cache.node(to); ok {
		return node, nil
	}
	if _, err := c.Refresh(ctx, nil, false); err != nil {
		return rillog.Node{}, err
	}
	if node, ok := c.cache.node(to); ok {
		return node, nil
	}
	c.Rotate()
	if to.role == controller {
		return rillog.Node{}, fmt.Errorf("no controller is known: %w", rillog.ErrBrokerNotAvailable)
	}
	return rillog.Node{}, fmt.Errorf("broker %d: %w", to.id, rillog.ErrBrokerNotAvailable)
}

func (c *Client) leader(ctx context.Context, name string, partition int32) (rillog.Node, error) {
	topic := c.Cached(name)
	if topic == nil || int(partition) >= len(topic.Partitions) {
		fresh, err := c.Refresh(ctx, []string{name}, false)
		if err != nil {
			return rillog.Node{}, err
		}
		topic = fresh.Topics[name]
	}
	node, err := topic.Leader(partition)
	if err != nil {
		c.Invalidate(name)
		c.Rotate()
	}
	return node, err
}

func (c *Client) coordinator(ctx context.Context, to Target) (rillog.Node, error) {
	if node, ok := c.cache.node(to); ok {
		return node, nil
	}
	node, err := c.findCoordinator(ctx, to)
	if err == nil {
		c.cache.setCoordinator(to, node)
	}
	return node, err
}

func (c *Client) findCoordinator(ctx context.Context, to Target) (rillog.Node, error) {
	// Version 4 moved the key, and the answer, into a list.
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorType = int8(to.id)
	req.CoordinatorKey, req.CoordinatorKeys = to.name, []string{to.name}
	from, err := c.cache.anyNode()
	if err != nil {
		return rillog.Node{}, err
	}
	resp, err := doLookup[*kmsg.FindCoordinatorResponse](ctx, c, from, req, nil)
	if err != nil {
		return rillog.Node{}, err
	}
	node, err := NodeAt(resp.NodeID, resp.Host, resp.Port), errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	if len(resp.Coordinators) > 0 {
		found := resp.Coordinators[0]
		node, err = NodeAt(found.NodeID, found.Host, found.Port), errcode.Decode(found.ErrorCode, found.ErrorMessage)
	}
	if err == nil {
		err = c.checkCurrent(ctx, from, to)
	}
	if err != nil {
		c.Rotate()
		return rillog.Node{}, fmt.Errorf("find the coordinator of %q: %w", to.name, err)
	}
	return node, nil
}

// checkCurrent keeps a lagging broker from leading the client back to a former coordinator,
// which may still answer with old offsets. Coordinators are the leaders of an internal topic, so
// that topic's leader epochs show how old the broker's view is.
func (c *Client) checkCurrent(ctx context.Context, from rillog.Node, to Target) error {
	c.cache.mu.Lock()
	alone := len(c.cache.picker.brokers) == 1
	c.cache.mu.Unlock()
	if alone {
		return nil
	}
	if err := c.acquire(ctx, c.cache.refreshing); err != nil {
		return err
	}
	defer func() { <-c.cache.refreshing }()
	topic := []string{"__consumer_offsets", "__transaction_state"}[to.id]
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	_, stale, err := c.describeAt(ctx, from, req, []string{topic})
	if stale {
		return fmt.Errorf("%w: the view of %s is out of date", rillog.ErrCoordinatorNotAvailable, describe(from))
	}
	return err
}

// Forget makes the next call look the target up again.
func (c *Client) Forget(to Target) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	switch to.role {
	case anyBroker:
		c.cache.picker.advance(time.Now())
	case leader:
		c.cache.expire(to.name)
	default:
		delete(c.cache.nodes, to)
	}
}

// forget is Forget, unless another caller has already moved on from the node that failed.
// The next lookup goes to another broker, since this one's advice was bad.
func (c *Client) forget(to Target, failed rillog.Node, noResponse bool) {
	k, now := c.cache, time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	if noResponse {
		k.picker.avoid(failed, now)
	}
	if to.role != anyBroker || k.picker.current == failed {
		k.picker.advance(now)
	}
	if to.role == leader {
		k.expire(to.name)
	} else if k.nodes[to] == failed {
		delete(k.nodes, to)
	}
}
