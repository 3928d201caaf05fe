package faults

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
)

const (
	plainTopic   = "plain"   // read by a group
	lazyTopic    = "lazy"    // opted out of syncing
	keyedTopic   = "keyed"   // compacted, and written by transactions too
	ledgerTopic  = "ledger"  // written by transactions too, and read by a stream
	copyTopic    = "copy"    // the stream's output
	trimmedTopic = "trimmed" // loses its start
	riskyTopic   = "risky"   // takes writes on one replica, and elects uncleanly
	churnTopic   = "churn"   // deleted and made again

	groupName = "readers"

	// closeTime is what a client gets to close in, and callTime what an admin call gets.
	closeTime = 5 * time.Second
	callTime  = 20 * time.Second
)

// clientHost is where a client runs.
type clientHost struct {
	conn rillog.Conn
	// alive turns false when the client's process dies. What it is told after that does not count.
	alive func() bool
}

// workload runs the clients. It uses only the public API, and knows no more of the cluster than its clients' hosts.
type workload struct {
	plan plan
	h    *history
	log  *timeline
	// outside outlasts the brokers, and inside finds a host in one of their processes.
	outside clientHost
	inside  func(*rand.Rand) clientHost

	// faultPhase ends with the faults. Writers then go on until one more write succeeds.
	faultPhase context.Context
	// readPhase ends when readers and workers are to stop.
	readPhase context.Context

	mu sync.Mutex
	// busy holds the actors that have not returned, and whether each is one that ends with faultPhase.
	busy map[string]bool
	// wakeup is closed, and replaced, to make the writers write at once.
	wakeup chan struct{}
}

// actor is one client through all its restarts.
type actor struct {
	*workload
	*rand.Rand
	clientHost
	// name is that of its current instance.
	name string
}

func (w *workload) start() {
	w.busy, w.wakeup = map[string]bool{}, make(chan struct{})
	for i := range 2 {
		w.spawn(fmt.Sprint("writer", i), true, (*actor).produce)
	}
	for name, committed := range map[string]bool{"tail": true, "dirty-tail": false} {
		w.spawn(name, false, func(a *actor) bool { return a.tail(committed, false) })
		if w.plan.has(trims) || w.plan.has(retention) {
			w.spawn("trimmed-"+name, false, func(a *actor) bool { return a.tail(committed, true) })
		}
	}
	for i := range 2 {
		if w.plan.has(groups) {
			w.spawn(fmt.Sprint("member", i), false, (*actor).consume)
		}
		if w.plan.has(transactions) {
			w.spawn(fmt.Sprint("txn", i), true, func(a *actor) bool { return a.transact(i) })
		}
		if w.plan.has(streams) {
			w.spawn(fmt.Sprint("stream", i), false, (*actor).stream)
		}
	}
	if w.plan.has(jobs) {
		w.startQueueClients()
	}
	if w.plan.has(tables) {
		w.startTableClients()
	}
	for f, run := range map[feature]func(*actor) bool{moves: (*actor).reassign, trims: (*actor).trim, churn: (*actor).churn, lateCommits: (*actor).deliverLateCommits} {
		if w.plan.has(f) {
			w.spawn(string(f), true, run)
		}
	}
}

// spawn runs one instance after another, until one reports that the actor is finished.
func (w *workload) spawn(name string, endsWithFaults bool, runInstance func(*actor) (finished bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy[name] = endsWithFaults
	hash := fnv.New64()
	_, _ = hash.Write([]byte(name)) // it cannot fail
	a := &actor{workload: w, Rand: rand.New(rand.NewPCG(w.plan.seed, hash.Sum64()))}
	go func() {
		for n := 0; w.readPhase.Err() == nil; n++ {
			if a.name, a.clientHost = fmt.Sprint(name, ".", n), w.outside; a.IntN(2) == 0 {
				a.clientHost = w.inside(a.Rand)
			}
			if runInstance(a) {
				break
			}
			sleep(w.readPhase, 300*time.Millisecond)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.busy, name)
	}()
}

// running lists the actors that have not returned: all, or those that end with faultPhase.
func (w *workload) running(all bool) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.busy)), func(name string) bool { return !all && !w.busy[name] })
}

// wakeWriters wakes the writers, so that a fault finds requests under way.
func (w *workload) wakeWriters() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.wakeup)
	w.wakeup = make(chan struct{})
}

// rest waits for up to d, or until wakeWriters.
func (a *actor) rest(d time.Duration) {
	a.mu.Lock()
	wakeup := a.wakeup
	a.mu.Unlock()
	select {
	case <-time.After(between(a.Rand, d/10, d)):
	case <-wakeup:
	case <-a.readPhase.Done():
	}
}

func (a *actor) faultsOver() bool { return a.faultPhase.Err() != nil }

func (a *actor) stillRunning() bool { return a.readPhase.Err() == nil && a.alive() }

// failed notes an error in the timeline, and reports whether there is one.
func (a *actor) failed(doing string, err error) bool {
	if err != nil && a.readPhase.Err() == nil {
		a.log.printf("%s: %s: %v", a.name, doing, err)
	}
	return err != nil
}

func (a *actor) close(client interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.readPhase), closeTime)
	defer cancel()
	a.failed("close", client.Close(ctx))
}

// outcome is outcomeOf, but a dead process has learnt nothing.
func (s clientHost) outcome(err error) outcome {
	if err != nil && !s.alive() {
		return unknown
	}
	return outcomeOf(err)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func between(r *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(r.Int64N(int64(high-low)+1))
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err) // the test's own settings are wrong
	}
	return v
}
