package controller

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
)

const (
	// greetingInterval is the time between greetings, and greetingPatience what each may take.
	greetingInterval = 2 * time.Second
	greetingPatience = 5 * time.Second
	// silenceLimit is how long greetings must fail before leadership moves away.
	silenceLimit = 10 * time.Second
	// isolationLimit is how long most must fail before the controller gives way. By
	// then the sessions of brokers that have died together are over.
	isolationLimit = 30 * time.Second
)

var errCutOff = fmt.Errorf("%w: the controller gave it up, since most brokers do not answer it", coordinator.ErrSessionExpired)

// contact follows whether one life of another broker answers. A session shows
// only that the broker reaches the coordinator, and the controller may be elsewhere.
type contact struct {
	broker metadata.Broker
	cancel context.CancelFunc
	// level is the highest that the broker supports. It is 0 until the broker has
	// answered, and so shown that it belongs to this cluster.
	level metadata.Level
	// silence is the longer of the limits for which it has not, or 0.
	silence time.Duration
}

// keepInTouch gives each member a contact.
func (r *reign) keepInTouch() {
	for id, c := range r.contacts {
		if b, _ := r.cluster.member(id); b != c.broker {
			c.cancel()
			delete(r.contacts, id)
		}
	}
	for _, b := range r.cluster.members {
		if b.ID != r.host.Self.ID && r.contacts[b.ID] == nil {
			ctx, cancel := context.WithCancel(r.ctx)
			c, stamp := &contact{broker: b, cancel: cancel}, r.stampFor(b, 0)
			r.contacts[b.ID] = c
			r.running.Go(func() { r.keepGreeting(ctx, c, stamp) })
		}
	}
}

// keepGreeting reports the first answer, and then each change.
func (e *engine) keepGreeting(ctx context.Context, c *contact, stamp metadata.Stamp) {
	var (
		failingSince time.Time
		answered     bool
		reported     time.Duration
	)
	for failures := 0; ctx.Err() == nil; {
		if failures == 0 {
			failingSince = time.Now()
		}
		level, err := e.greet(ctx, c.broker, stamp)
		if err == nil {
			if !answered || reported > 0 {
				e.enqueue(ctx, contactChanged{contact: c, level: level})
			}
			failures, answered, reported = 0, true, 0
			chans.Sleep(ctx, greetingInterval)
			continue
		}
		for _, limit := range [...]time.Duration{silenceLimit, isolationLimit} {
			// One failure may be this process's own, if it was suspended.
			if reported < limit && failures > 0 && time.Since(failingSince) >= limit {
				e.enqueue(ctx, contactChanged{contact: c, silence: limit, cause: err})
				reported = limit
			}
		}
		pause(ctx, failures)
		failures++
	}
}

func (e *engine) greet(ctx context.Context, b metadata.Broker, stamp metadata.Stamp) (metadata.Level, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingPatience)
	defer cancel()
	peer, err := e.host.Reach(b)
	if err != nil {
		return 0, err
	}
	return peer.Greet(ctx, stamp)
}

// contactChanged says that a broker answers, or for how long and why it has failed to.
type contactChanged struct {
	contact *contact
	level   metadata.Level
	silence time.Duration
	cause   error
}

func (contactChanged) name() string { return "contactChanged" }

func (n contactChanged) handle(e *engine) {
	r, c := e.reign, n.contact
	if r == nil || r.contacts[c.broker.ID] != c {
		return
	}
	was := c.silence
	c.silence, c.level = n.silence, max(c.level, n.level)
	switch {
	case n.silence == silenceLimit:
		r.host.Logger.Warn("broker has a session but does not answer the controller", "broker", c.broker.ID, "error", n.cause)
	case n.silence == 0 && c.level < r.cluster.level:
		r.host.Logger.Error("broker is refused: it is too old for the cluster, and must be upgraded",
			"broker", c.broker.ID, "supports", c.level, metadata.LevelName, r.cluster.level)
	case n.silence == 0 && was > 0:
		r.host.Logger.Info("broker answers the controller again", "broker", c.broker.ID)
	case n.silence == 0 && r.onRoster(c.broker.ID) && r.cluster.known[c.broker.ID].MaxLevel.OrFirst() == c.level:
		return
	}
	r.brokersChanged()
}

// weighSilence has partitions moved away from silent brokers. If most are, the
// fault is likely at this end, and another controller will do better.
func (r *reign) weighSilence() {
	if _, most := r.silentFor(isolationLimit); most {
		(*r.quit.Load())(errCutOff) // one that only resigned might win again
	}
	silent, most := r.silentFor(silenceLimit)
	if most {
		silent = nil
	}
	changed := union(without(silent, r.silent...), without(r.silent, silent...))
	r.silent = silent
	for _, id := range changed {
		for p := range r.cluster.held[id] {
			r.reconsider(p)
		}
	}
}

func (r *reign) silentFor(limit time.Duration) (brokers []int32, most bool) {
	for id, c := range r.contacts {
		if c.silence >= limit && r.onRoster(id) {
			brokers = append(brokers, id)
		}
	}
	return brokers, 2*len(brokers) > len(r.cluster.roster)
}
