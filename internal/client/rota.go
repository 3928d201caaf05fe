package client

import (
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
)

const (
	// shunTime is how long a broker that failed to answer is asked only for want of another.
	shunTime = 5 * time.Second
	// firstPatience bounds a lookup that another broker could answer. It doubles with each that runs out.
	firstPatience = time.Second
)

// rota picks the broker for Any. It stays with one until there is a reason to ask another.
type rota struct {
	seeds, brokers []rillog.Node
	// all ends with the seeds, which may be names that outlive every known broker.
	all      []rillog.Node
	current  rillog.Node
	used     bool // current has been asked, so that two reasons to move on do not skip a broker
	shunned  map[rillog.Node]time.Time
	timeouts int // lookups in a row
}

func newRota(seeds []rillog.Node) rota {
	r := rota{seeds: seeds, all: seeds, shunned: map[rillog.Node]time.Time{}}
	if len(seeds) > 0 {
		r.current = seeds[0]
	}
	return r
}

// list takes the brokers that one of them has named.
func (r *rota) list(brokers []rillog.Node, from rillog.Node) {
	r.brokers, r.all = brokers, slices.Clone(brokers)
	for _, seed := range r.seeds {
		if !slices.ContainsFunc(brokers, func(b rillog.Node) bool { return same(b, seed) }) {
			r.all = append(r.all, seed)
		}
	}
	maps.DeleteFunc(r.shunned, func(node rillog.Node, _ time.Time) bool { return !slices.Contains(r.all, node) })
	switch {
	case slices.Contains(brokers, r.current):
	case slices.Contains(brokers, from):
		r.current = from
	default:
		r.current = brokers[0]
	}
}

// pass moves on to the next broker that is not shunned, or else to the one that was shunned first.
// A seed that no answer lists is probably down, so it comes after the brokers.
func (r *rota) pass(now time.Time) {
	if !r.used && now.Sub(r.shunned[r.current]) > shunTime {
		return
	}
	r.used = false
	at := slices.Index(r.all, r.current)
	for _, among := range [][]rillog.Node{r.brokers, r.all} {
		for i := range among {
			if next := among[(at+1+i)%len(among)]; now.Sub(r.shunned[next]) > shunTime {
				r.current = next
				return
			}
		}
	}
	for i := range r.all {
		if next := r.all[(at+1+i)%len(r.all)]; i == 0 || r.shunned[next].Before(r.shunned[r.current]) {
			r.current = next
		}
	}
}

func (r *rota) shun(node rillog.Node, now time.Time) {
	if slices.Contains(r.all, node) {
		r.shunned[node] = now
	}
}

// patience is zero, for no limit of its own, when there is nobody else to ask.
func (r *rota) patience() time.Duration {
	if len(r.all) < 2 || len(r.brokers) == 1 && r.current == r.brokers[0] && len(r.seeds) == 1 {
		return 0
	}
	return firstPatience << min(r.timeouts, 8)
}

// Rotate makes the next lookup ask another broker, since this one's view may be old.
func (c *Client) Rotate() { c.Forget(Any()) }

// Shun keeps lookups away from a broker that does not answer.
func (c *Client) Shun(node rillog.Node) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.cache.rota.shun(node, time.Now())
	if c.cache.rota.current == node {
		c.cache.rota.pass(time.Now())
	}
}
