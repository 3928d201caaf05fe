package raft

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/test/exhaustive"
)

// commitLog is what controllers were told of their commits, each of a new key.
type commitLog struct {
	mu      sync.Mutex
	results map[string]error
	winners map[int32]int64
}

// serve joins through a node for as long as it runs, and commits while elected.
func (l *commitLog) serve(ctx context.Context, t *testing.T, node *Coordinator) {
	for ctx.Err() == nil && node.ctx.Err() == nil {
		session, err := node.Join(ctx, describe(node.cfg.ID))
		if err != nil {
			continue
		}
		for u := range session.Updates(ctx) {
			if u.Elected == nil {
				continue
			}
			l.mu.Lock()
			assert.NotContains(t, l.winners, u.Elected.Epoch(), "two controllers share an epoch")
			l.winners[u.Elected.Epoch()] = session.Epoch()
			l.mu.Unlock()
			for i, err := 0, error(nil); err == nil && chans.Sleep(ctx, 300*time.Millisecond); i++ {
				key := fmt.Sprintf("/%d/%d", u.Elected.Epoch(), i)
				err = u.Elected.Commit(ctx, []coordinator.Change{{Key: key, Value: []byte(key), Version: coordinator.AnyVersion}})
				l.mu.Lock()
				l.results[key] = err
				l.mu.Unlock()
			}
			_ = u.Elected.Resign(ctx) // a failure ends the session
		}
	}
}

func TestEveryAnswerToACommitIsTrueUnderRandomFaults(t *testing.T) {
	for seed := range 4 / exhaustive.Step[uint64](4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, 3, func(c *cluster) { chaos(c, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func chaos(c *cluster, random *rand.Rand) {
	c.compaction = compaction{every: 8, keep: 2}
	l := &commitLog{results: map[string]error{}, winners: map[int32]int64{}}
	ctx, stop := context.WithCancel(c.ctx)
	var members sync.WaitGroup
	defer members.Wait()
	defer stop()
	start := func(id int32) {
		c.start(id)
		node := c.nodes[id]
		members.Go(func() { l.serve(ctx, c.T, node) })
	}
	for id := range c.peers {
		start(id)
	}
	c.converge()
	c.setTap(func(string, string, *request) loss {
		if rand.N(200) == 0 {
			return loseReply
		}
		return loseNothing
	})
	emptied := random.IntN(12)
	for step := range 12 {
		id := random.Int32N(3) + 1
		a := time.Duration(random.IntN(6000)) * time.Millisecond
		switch fault := random.IntN(4); {
		case step == emptied:
			c.wipe(id)
			start(id)
			c.until("the emptied node is replaced", func() bool {
				nodes := c.nodes[id].machine.nodes()
				return len(nodes) == 3 && nodes[2].Name == c.nodes[id].self.Name
			})
		case fault == 0:
			c.isolate(address(id), true)
			time.Sleep(2 * a)
			c.isolate(address(id), false)
		case fault == 1:
			resume := c.stall(id)
			time.Sleep(a)
			resume()
		default:
			c.failAt(id, random.Int32N(20)+1, true)
			time.Sleep(a)
			c.crash(id)
			start(id)
		}
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
	}
	c.setTap(nil)
	c.converge()
	stop()
	members.Wait()

	keys := c.converge().Keys
	require.NotEmpty(c, keys)
	for key, err := range l.results {
		got, stored := keys[key]
		if stored {
			require.Equal(c, value{Data: []byte(key), Version: 1}, got)
		}
		if !errors.Is(err, rillog.ErrOutcomeUnknown) {
			require.Equal(c, err == nil, stored, "the commit of %s gave %v", key, err)
		}
	}
}
