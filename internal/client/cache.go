package client

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
)

const (
	// maxCoordinators bounds what a client that visits many groups remembers of them.
	maxCoordinators = 4096
	// topicTTL is how long a topic that nobody asks about is sure to be remembered.
	topicTTL = 10 * time.Minute
)

// cache is what a client knows of the cluster.
type cache struct {
	// refreshing admits one metadata request at a time, so that a broker's responses are applied in order.
	refreshing chan struct{}

	mu      sync.Mutex
	picker  brokerPicker
	nodes   map[Target]rillog.Node // brokers, the controller and coordinators
	topics  map[string]*topicState
	pruneAt int // the number of topics at which old ones are dropped
}

func newCache(seeds []rillog.Node) *cache {
	return &cache{refreshing: make(chan struct{}, 1), picker: newBrokerPicker(seeds), nodes: map[Target]rillog.Node{}, topics: map[string]*topicState{}}
}

// Cached returns a topic without I/O, or nil if it is unknown, invalidated or too old.
func (c *Client) Cached(name string) *Topic {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if b := c.cache.topics[name]; b != nil && b.topic.Err == nil && time.Now().Before(b.expires) {
		return b.topic
	}
	return nil
}

// Invalidate makes the next use of a topic ask a broker.
func (c *Client) Invalidate(topic string) { c.Forget(Leader(topic, 0)) }

// expire needs mu.
func (c *cache) expire(topic string) {
	if b := c.topics[topic]; b != nil {
		b.expires = time.Time{}
	}
}

func (c *cache) anyNode() (rillog.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.picker.all) == 0 {
		return rillog.Node{}, fmt.Errorf("no broker is known: %w", rillog.ErrBrokerNotAvailable)
	}
	c.picker.used = true
	return c.picker.current, nil
}

func (c *cache) node(to Target) (rillog.Node, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	node, ok := c.nodes[to]
	return node, ok
}

func (c *cache) setCoordinator(to Target, node rillog.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.nodes) >= maxCoordinators+len(c.picker.brokers) {
		clear(c.nodes)
	}
	c.nodes[to] = node
}

// update caches a response, and replaces its topics by newer ones from the cache, in
// which case it is stale. A complete response lists every topic.
func (c *cache) update(m *Metadata, asked rillog.Node, complete bool, maxAge time.Duration) (stale bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, from := time.Now(), identify(asked, m.Brokers)
	if complete {
		for name := range c.topics {
			if m.Topics[name] == nil {
				m.Topics[name] = missing(name)
			}
		}
	}
	incomplete := false
	for name, answer := range m.Topics {
		b := c.topics[name]
		switch {
		case answer.Err != nil && (b == nil || !answer.missing()):
			c.expire(name)
			incomplete = true
			continue
		case b == nil:
			b = &topicState{topic: answer}
			c.topics[name] = b
		}
		if b.update(answer, from.ID, len(m.Brokers), now) {
			b.expires = now.Add(maxAge)
		} else {
			stale, b.expires = true, time.Time{}
		}
		incomplete = incomplete || b.topic.Err != nil && !complete
		if m.Topics[name] = b.topic; complete && b.topic.Err != nil {
			delete(m.Topics, name)
		}
	}
	// An answer that seems old is settled by asking the other brokers, which cannot be done at addresses that they have left.
	if !stale || c.picker.mayHaveMoved(m.Brokers, now) {
		c.setBrokers(m, from)
	}
	if stale || incomplete {
		c.picker.advance(now)
	}
	if len(c.topics) >= c.pruneAt {
		maps.DeleteFunc(c.topics, func(_ string, b *topicState) bool { return now.Sub(b.updatedAt) > topicTTL })
		c.pruneAt = 2*len(c.topics) + 64
	}
	return stale
}

func (c *cache) setBrokers(m *Metadata, from rillog.Node) {
	c.picker.setBrokers(m.Brokers, from)
	maps.DeleteFunc(c.nodes, func(to Target, _ rillog.Node) bool { return to.role != coordinator })
	for _, node := range m.Brokers {
		c.nodes[Broker(node.ID)] = node
		if node.ID == m.Controller {
			c.nodes[Controller()] = node
		}
	}
}

// identify finds a seed among the brokers, if it can.
func identify(node rillog.Node, brokers []rillog.Node) rillog.Node {
	if i := slices.IndexFunc(brokers, func(b rillog.Node) bool { return same(b, node) }); i >= 0 {
		return brokers[i]
	}
	if node.ID < 0 && len(brokers) == 1 {
		return brokers[0]
	}
	return node
}

func same(a, b rillog.Node) bool {
	if a.ID < 0 || b.ID < 0 {
		return a.Addr == b.Addr
	}
	return a.ID == b.ID
}
