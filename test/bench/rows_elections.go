package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/rillog/rillog/controller/admin"
)

// terms holds a number that each kind of election raises.
type terms struct{ raft, controller, partitions int64 }

// elections runs once, since it counts and does not time.
func (b *bench) elections(ctx context.Context) ([]row, error) {
	var held terms
	s := spec{Kind: kindRillog, Size: slices.Min(b.sizes), Partitions: 16, Cluster: true}
	rate, err := b.fresh(s, func(ctx context.Context, st store, sent *tally) (rate float64, err error) {
		held, err = st.(*clusterStore).electionsDuring(ctx, func() error {
			spinners, err := startChild(ctx, job{Task: taskSpin})
			if err != nil {
				return err
			}
			rate, err = waitingSenders(64)(ctx, st, sent, b.soak)
			return errors.Join(err, spinners.kill())
		})
		return rate, err
	}).run(ctx)
	if err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintf(b.progress, "elections: the load was %s\n", show(rate, unitRate))
	count := func(kind string, n int64) row {
		return row{
			title: fmt.Sprintf("%s elections in %s minutes of full load on busy cores", kind, strconv.FormatFloat(b.soak.Minutes(), 'g', 3, 64)),
			size:  s.Size, ours: []float64{float64(n)}, floor: atMost(0), goal: atMost(0),
		}
	}
	return []row{count("Raft", held.raft), count("Controller", held.controller), count("Partition leader", held.partitions)}, nil
}

func (c *clusterStore) electionsDuring(ctx context.Context, f func() error) (terms, error) {
	before, err := c.terms(ctx)
	if err != nil {
		return terms{}, err
	}
	if err := f(); err != nil {
		return terms{}, err
	}
	after, err := c.terms(ctx)
	return terms{after.raft - before.raft, after.controller - before.controller, after.partitions - before.partitions}, err
}

// terms waits for any election that is under way.
func (c *clusterStore) terms(ctx context.Context) (t terms, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		t = terms{}
		for _, n := range c.nodes {
			r, err := n.ask()
			if err != nil {
				return err
			}
			if c.nodes[r.RaftLeader] == nil || c.nodes[r.Controller] == nil {
				return errors.New("the cluster has no leader")
			}
			t.raft, t.controller = max(t.raft, r.RaftTerm), max(t.controller, r.ControllerEpoch)
		}
		info, err := admin.New(c.store.(*rillogStore).conn).DescribeTopic(ctx, topic)
		for _, p := range info.Partitions {
			if c.nodes[p.Leader] == nil {
				return fmt.Errorf("partition %d has no leader", p.ID)
			}
			t.partitions += int64(p.LeaderEpoch)
		}
		return err
	})
	return t, err
}

// spin keeps two threads for each core runnable.
func spin(ctx context.Context) {
	threads := 2 * runtime.NumCPU()
	runtime.GOMAXPROCS(threads + 1)
	var over atomic.Bool
	for range threads {
		go func() {
			for !over.Load() {
				continue
			}
		}()
	}
	<-ctx.Done()
	over.Store(true)
}
