//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/internal/shutdown"
)

// processFault is a way to hurt some processes. It returns how long to leave them so.
type processFault struct {
	name   string
	inject func(r *rand.Rand, victims daemons, session time.Duration) time.Duration
}

var processFaults = []processFault{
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

// scheduledFault is a fault, and how many servers of a tier get it.
type scheduledFault struct {
	processFault
	tier    daemons
	victims int
}

// faultRound aims each fault at one, at several and at all of each tier. Single brokers get it thrice.
func (f *processCluster) faultRound(r *rand.Rand) (cards []scheduledFault) {
	for _, b := range processFaults {
		n := len(f.brokers)
		for _, victims := range []int{1, 1, 1, 2 + r.IntN(n-2), n} {
			cards = append(cards, scheduledFault{b, f.brokers, victims})
		}
		for i := range f.zookeepers {
			cards = append(cards, scheduledFault{b, f.zookeepers, i + 1})
		}
	}
	r.Shuffle(len(cards), func(i, j int) { cards[i], cards[j] = cards[j], cards[i] })
	return cards
}

// injectFaults runs one round after another. The seed alone picks the faults, their victims and their lengths.
func (r *processRun) injectFaults() {
	rnd := rand.New(rand.NewPCG(r.plan.seed, 1))
	var cards []scheduledFault
	r.steadyLoad(rnd)
	for end := time.Now().Add(r.length); time.Now().Before(end) && !r.t.Failed(); {
		if len(cards) == 0 {
			cards = r.faultRound(rnd)
		}
		c, victims := cards[0], daemons{}
		cards = cards[1:]
		for _, i := range slices.Sorted(slices.Values(rnd.Perm(len(c.tier))[:c.victims])) {
			victims = append(victims, c.tier[i])
		}
		// A burst, so that the fault finds requests under way.
		for range 8 {
			r.work.wakeWriters()
			time.Sleep(between(rnd, 0, 20*time.Millisecond))
		}
		if rnd.IntN(4) == 0 {
			r.closeClientConns()
		}
		r.log.printf("-- %s: %v", c.name, victims)
		r.injected++
		time.Sleep(c.inject(rnd, victims, r.plan.session))
		// The next fault comes on top of this one, or during the recovery, or most often once that is over.
		switch rnd.IntN(5) {
		case 0:
			continue
		case 1:
			r.heal()
		default:
			r.heal()
			r.startAll()
			r.awaitWrite()
		}
		r.steadyLoad(rnd)
	}
	r.heal()
	r.startAll()
}

func (f *processCluster) heal() {
	f.log.printf("-- SIGCONT to all")
	f.all().signal(syscall.SIGCONT)
	f.all().start()
}

// awaitWrite wants progress between the faults too: a record that is sent from now on must be acknowledged.
func (r *processRun) awaitWrite() {
	h, from := r.work.h, 0
	h.record(func(tick) { from = len(h.writes) })
	r.await("a write to succeed", func() (err error) {
		r.work.wakeWriters()
		h.record(func(tick) {
			if !slices.ContainsFunc(h.writes[from:], func(w *write) bool { return w.outcome == done && w.topic != riskyTopic }) {
				err = fmt.Errorf("none of %d has", len(h.writes)-from)
			}
		})
		return err
	})
}

// steadyLoad keeps the writers writing while it waits.
func (r *processRun) steadyLoad(rnd *rand.Rand) {
	for range 1 + rnd.IntN(12) {
		r.work.wakeWriters()
		time.Sleep(200 * time.Millisecond)
		r.all().start() // some were still stopping
	}
}

// inside gives a connection that closeClientConns will close. No client runs in a broker's process here.
func (r *processRun) inside(*rand.Rand) clientHost {
	ctx, cancel := context.WithTimeout(r.work.readPhase, time.Second)
	defer cancel()
	conn, err := remote.Dial(ctx, remote.Config{Brokers: r.addrs})
	if err != nil {
		return r.work.outside
	}
	r.clientConnsMu.Lock()
	defer r.clientConnsMu.Unlock()
	r.clientConns = append(r.clientConns, conn)
	return clientHost{conn, func() bool {
		r.clientConnsMu.Lock()
		defer r.clientConnsMu.Unlock()
		return slices.Contains(r.clientConns, conn)
	}}
}

// closeClientConns is all that brokers see of the death of those clients: their sockets close, with no LeaveGroup.
func (r *processRun) closeClientConns() {
	r.clientConnsMu.Lock()
	clientConns := r.clientConns
	r.clientConns = nil
	r.clientConnsMu.Unlock()
	r.log.printf("-- Close %d clients' connections", len(clientConns))
	for _, conn := range clientConns {
		// A client that dies delivers nothing more, and waits for nothing.
		if err := conn.Close(shutdown.Expired(r.t.Context())); !errors.Is(err, rillog.ErrUndelivered) && !errors.Is(err, context.DeadlineExceeded) {
			assert.NoError(r.t, err)
		}
	}
}
