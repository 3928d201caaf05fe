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
	// beliefTime is how long a topic that nobody asks about is sure to be remembered.
	beliefTime = 10 * time.Minute
)

// cache is what a client knows of the cluster.
type cache struct {
	// refreshing admits one metadata request at a time, so that a broker's answers are heard in order.
	refreshing chan struct{}

	mu      sync.Mutex
	rota    rota
	nodes   map[Target]rillog.Node // brokers, the controller and coordinators
	topics  map[string]*belief
	pruneAt int // the number of topics at which old ones are dropped
}

func newCache(seeds []rillog.Node) *cache {
	return &cache{refreshing: make(chan struct{}, 1), rota: newRota(seeds), nodes: map[Target]rillog.Node{}, topics: map[string]*belief{}}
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
	if len(c.rota.all) == 0 {
		return rillog.Node{}, fmt.Errorf("no broker is known: %w", rillog.ErrBrokerNotAvailable)
	}
	c.rota.used = true
	return c.rota.current, nil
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
	if len(c.nodes) >= maxCoordinators+len(c.rota.brokers) {
		clear(c.nodes)
	}
	c.nodes[to] = node
}

// update records an answer, and corrects it where more is known. One that is complete lists every topic.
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
	wanting := false
	for name, answer := range m.Topics {
		b := c.topics[name]
		switch {
		case answer.Err != nil && (b == nil || !answer.missing()):
			c.expire(name)
			wanting = true
			continue
		case b == nil:
			b = &belief{topic: answer}
			c.topics[name] = b
		}
		if b.hear(answer, from.ID, len(m.Brokers), now) {
			b.expires = now.Add(maxAge)
		} else {
			stale, b.expires = true, time.Time{}
		}
		wanting = wanting || b.topic.Err != nil && !complete
		if m.Topics[name] = b.topic; complete && b.topic.Err != nil {
			delete(m.Topics, name)
		}
	}
	if !stale {
		c.setBrokers(m, from)
	}
	if stale || wanting {
		c.rota.pass(now)
	}
	if len(c.topics) >= c.pruneAt {
		maps.DeleteFunc(c.topics, func(_ string, b *belief) bool { return now.Sub(b.heard) > beliefTime })
		c.pruneAt = 2*len(c.topics) + 64
	}
	return stale
}

func (c *cache) setBrokers(m *Metadata, from rillog.Node) {
	c.rota.list(m.Brokers, from)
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
