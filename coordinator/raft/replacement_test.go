package raft

import (
	"slices"
	"sync"
	"testing"
	"time"

	hraft "github.com/hashicorp/raft"
)

// With the votes of both the old node and the new, a second loss of that disk would leave two of four.
func TestAReplacementThatIsCutShortAtAnyStepEndsWithThreeVoters(t *testing.T) {
	for steps := 1; steps <= 4; steps++ {
		for _, emptiedAgain := range []bool{false, true} {
			simulate(t, 3, func(c *cluster) {
				c.start(1, 2, 3)
				c.converge()
				id := c.others(c.leader())[0]
				c.wipe(id)
				c.setTap(stopAfterChanges(steps))
				c.start(id)
				time.Sleep(2 * time.Second)

				c.crash(1)
				c.crash(2)
				c.crash(3)
				if emptiedAgain {
					delete(c.disks, id)
				}
				c.setTap(nil)
				c.start(1, 2, 3)
				c.until("the old nodes are gone", func() bool { return len(c.converge().Nodes) == 3 })
				c.wantNodes(id, voter(1), voter(2), voter(3))
			})
		}
	}
}

func TestAReplacementThatIsCutShortAtAnyStepEndsAtTheNodesNewAddress(t *testing.T) {
	for steps := range 5 {
		for _, emptiedAgain := range []bool{false, true} {
			simulate(t, 3, func(c *cluster) {
				c.start(1, 2, 3)
				c.converge()
				id := c.others(c.leader())[0]
				c.wipe(id)
				c.setTap(stopAfterChanges(steps))
				c.start(id)
				time.Sleep(2 * time.Second)

				if c.crash(id); emptiedAgain {
					delete(c.disks, id)
				}
				c.setTap(nil)
				want := []Node{voter(1), voter(2), voter(3)}
				want[id-1] = c.moveAlone(id)
				c.until("the old nodes are gone", func() bool { return len(c.converge().Nodes) == 3 })
				c.untilListed(want...)
			})
		}
	}
}

// stopAfterChanges lets the entries of so many changes of configuration through, and no later change.
func stopAfterChanges(n int) func(from, to string, req *request) loss {
	var (
		mu   sync.Mutex
		seen []uint64
	)
	return func(_, _ string, req *request) loss {
		mu.Lock()
		defer mu.Unlock()
		if req.Append == nil {
			return loseNothing
		}
		for _, e := range req.Append.Entries {
			if e.Type == hraft.LogConfiguration && e.Index > 1 && !slices.Contains(seen, e.Index) {
				if len(seen) == n {
					return loseRequest
				}
				seen = append(seen, e.Index)
			}
		}
		return loseNothing
	}
}
