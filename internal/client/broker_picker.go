package client

import (
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/backoff"
)

// avoidTime is how long a broker that failed to answer is asked only if there is no other.
const avoidTime = 5 * time.Second

// lookupTimeouts bound a lookup that another broker could answer. They double with each that runs out.
var lookupTimeouts = backoff.Exponential{First: time.Second, Max: 256 * time.Second}

// brokerPicker picks the broker for Any. It stays with one until there is a reason to ask another.
type brokerPicker struct {
	seeds, brokers []rillog.Node
	// all ends with the seeds, which may be names that outlive every known broker.
	all      []rillog.Node
	current  rillog.Node
	used     bool // current has been asked, so that two reasons to move on do not skip a broker
	avoided  map[rillog.Node]time.Time
	timeouts int // lookups in a row that timed out
}

func newBrokerPicker(seeds []rillog.Node) brokerPicker {
	r := brokerPicker{seeds: seeds, all: seeds, avoided: map[rillog.Node]time.Time{}}
	if len(seeds) > 0 {
		r.current = seeds[0]
	}
	return r
}

// setBrokers takes the list from the metadata response of broker from.
func (r *brokerPicker) setBrokers(brokers []rillog.Node, from rillog.Node) {
	r.brokers, r.all = brokers, slices.Clone(brokers)
	for _, seed := range r.seeds {
		if !slices.ContainsFunc(brokers, func(b rillog.Node) bool { return same(b, seed) }) {
			r.all = append(r.all, seed)
		}
	}
	maps.DeleteFunc(r.avoided, func(node rillog.Node, _ time.Time) bool { return !slices.Contains(r.all, node) })
	switch {
	case slices.Contains(brokers, r.current):
	case slices.Contains(brokers, from):
		r.current = from
	default:
		r.current = brokers[0]
	}
}

// mayHaveMoved reports whether a list has an address that is new, and lacks one that has just failed.
func (r *brokerPicker) mayHaveMoved(brokers []rillog.Node, now time.Time) bool {
	isNew := func(b rillog.Node) bool { return !slices.Contains(r.brokers, b) }
	isGone := func(b rillog.Node) bool { return !slices.Contains(brokers, b) && now.Sub(r.avoided[b]) <= avoidTime }
	return slices.ContainsFunc(brokers, isNew) && slices.ContainsFunc(r.brokers, isGone)
}

// advance moves on to the next broker that is not avoided, or else to the one that has been avoided
// longest. A seed that no response lists is probably down, so it comes after the brokers.
func (r *brokerPicker) advance(now time.Time) {
	if !r.used && now.Sub(r.avoided[r.current]) > avoidTime {
		return
	}
	r.used = false
	at := slices.Index(r.all, r.current)
	for _, among := range [][]rillog.Node{r.brokers, r.all} {
		for i := range among {
			if next := among[(at+1+i)%len(among)]; now.Sub(r.avoided[next]) > avoidTime {
				r.current = next
				return
			}
		}
	}
	for i := range r.all {
		if next := r.all[(at+1+i)%len(r.all)]; i == 0 || r.avoided[next].Before(r.avoided[r.current]) {
			r.current = next
		}
	}
}

func (r *brokerPicker) avoid(node rillog.Node, now time.Time) {
	if slices.Contains(r.all, node) {
		r.avoided[node] = now
	}
}

// lookupTimeout is zero, for no limit of its own, when there is nobody else to ask.
func (r *brokerPicker) lookupTimeout() time.Duration {
	if len(r.all) < 2 || len(r.brokers) == 1 && r.current == r.brokers[0] && len(r.seeds) == 1 {
		return 0
	}
	return lookupTimeouts.Delay(r.timeouts)
}

// Rotate makes the next lookup ask another broker, since this one's view may be old.
func (c *Client) Rotate() { c.Forget(Any()) }

// Avoid keeps lookups away from a broker that does not answer.
func (c *Client) Avoid(node rillog.Node) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.cache.picker.avoid(node, time.Now())
	if c.cache.picker.current == node {
		c.cache.picker.advance(time.Now())
	}
}
