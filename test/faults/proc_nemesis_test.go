//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/rillog/rillog/broker/remote"
)

// blow is a way to hurt some processes. It returns how long to leave them so.
type blow struct {
	name   string
	strike func(r *rand.Rand, victims daemons, session time.Duration) time.Duration
}

var blows = []blow{
	{"SIGKILL and start at once", func(_ *rand.Rand, victims daemons, _ time.Duration) time.Duration {
		victims.kill()
		victims.start()
		return 0
	}},
	{"SIGKILL", func(r *rand.Rand, victims daemons, session time.Duration) time.Duration {
		victims.kill()
		return between(r, 0, pick(r, time.Second, session+2*time.Second))
	}},
	{"SIGKILL, and again during the start", func(r *rand.Rand, victims daemons, _ time.Duration) time.Duration {
		victims.kill()
		victims.start()
		time.Sleep(between(r, 0, 400*time.Millisecond))
		victims.kill()
		return 0
	}},
	{"SIGSTOP for less than a session", func(r *rand.Rand, victims daemons, session time.Duration) time.Duration {
		victims.signal(syscall.SIGSTOP)
		return between(r, 0, session/2)
	}},
	{"SIGSTOP for more than a session", func(r *rand.Rand, victims daemons, session time.Duration) time.Duration {
		victims.signal(syscall.SIGSTOP)
		return session + between(r, time.Second, 3*time.Second)
	}},
	{"SIGTERM", func(r *rand.Rand, victims daemons, _ time.Duration) time.Duration {
		victims.signal(syscall.SIGTERM)
		return between(r, 200*time.Millisecond, 2*time.Second)
	}},
}

// card is a blow at so many servers of a tier.
type card struct {
	blow
	tier    daemons
	victims int
}

// deck holds each blow at one, at several and at all of each tier. Single brokers get it thrice.
func (f *farm) deck(r *rand.Rand) (cards []card) {
	for _, b := range blows {
		n := len(f.brokers)
		for _, victims := range []int{1, 1, 1, 2 + r.IntN(n-2), n} {
			cards = append(cards, card{b, f.brokers, victims})
		}
		for i := range f.zookeepers {
			cards = append(cards, card{b, f.zookeepers, i + 1})
		}
	}
	r.Shuffle(len(cards), func(i, j int) { cards[i], cards[j] = cards[j], cards[i] })
	return cards
}

// rage plays one deck after another. The seed alone picks the blows, their victims and their lengths.
func (r *realTrial) rage() {
	rnd := rand.New(rand.NewPCG(r.plan.seed, 1))
	var cards []card
	r.lull(rnd)
	for end := time.Now().Add(r.length); time.Now().Before(end) && !r.t.Failed(); {
		if len(cards) == 0 {
			cards = r.deck(rnd)
		}
		c, victims := cards[0], daemons{}
		cards = cards[1:]
		for _, i := range slices.Sorted(slices.Values(rnd.Perm(len(c.tier))[:c.victims])) {
			victims = append(victims, c.tier[i])
		}
		// A burst, so that the blow finds requests under way.
		for range 8 {
			r.work.hurry()
			time.Sleep(between(rnd, 0, 20*time.Millisecond))
		}
		if rnd.IntN(4) == 0 {
			r.evictGuests()
		}
		r.log.printf("-- %s: %v", c.name, victims)
		r.struck++
		time.Sleep(c.strike(rnd, victims, r.plan.session))
		// The next blow comes on top of this one, or during the recovery, or most often once that is over.
		switch rnd.IntN(5) {
		case 0:
			continue
		case 1:
			r.mend()
		default:
			r.mend()
			r.raise()
			r.awaitWrite()
		}
		r.lull(rnd)
	}
	r.mend()
	r.raise()
}

func (f *farm) mend() {
	f.log.printf("-- SIGCONT to all")
	f.all().signal(syscall.SIGCONT)
	f.all().start()
}

// awaitWrite wants progress between the faults too: a record that is sent from now on must be acknowledged.
func (r *realTrial) awaitWrite() {
	h, from := r.work.h, 0
	h.record(func(tick) { from = len(h.writes) })
	r.await("a write to succeed", func() (err error) {
		r.work.hurry()
		h.record(func(tick) {
			if !slices.ContainsFunc(h.writes[from:], func(w *write) bool { return w.outcome == done && w.topic != riskyTopic }) {
				err = fmt.Errorf("none of %d has", len(h.writes)-from)
			}
		})
		return err
	})
}

// lull keeps up a steady load.
func (r *realTrial) lull(rnd *rand.Rand) {
	for range 1 + rnd.IntN(12) {
		r.work.hurry()
		time.Sleep(200 * time.Millisecond)
		r.all().start() // some were still stopping
	}
}

// inside gives a connection that evictGuests will close. No client runs in a broker's process here.
func (r *realTrial) inside(*rand.Rand) site {
	ctx, cancel := context.WithTimeout(r.work.life, time.Second)
	defer cancel()
	conn, err := remote.Dial(ctx, remote.Config{Brokers: r.addrs})
	if err != nil {
		return r.work.outside
	}
	r.guestsMu.Lock()
	defer r.guestsMu.Unlock()
	r.guests = append(r.guests, conn)
	return site{conn, func() bool {
		r.guestsMu.Lock()
		defer r.guestsMu.Unlock()
		return slices.Contains(r.guests, conn)
	}}
}

// evictGuests is all that brokers see of the death of those clients: their sockets close, with no goodbye.
func (r *realTrial) evictGuests() {
	r.guestsMu.Lock()
	guests := r.guests
	r.guests = nil
	r.guestsMu.Unlock()
	r.log.printf("-- Close %d clients' connections", len(guests))
	for _, conn := range guests {
		r.hangUp(conn)
	}
}
