package cluster

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

func TestAMessageMayFillItsLimitButNotPassIt(t *testing.T) {
	const limit = 256 << 20
	start := make([]byte, limit-1, limit) // never touched, so it takes no memory
	finish := func(last string) error {
		a := assembler{partial: []partial{{data: start, grown: time.Now()}}}
		_, err := a.add(header{Offset: len(start)}, []byte(last))
		return err
	}
	require.NoError(t, finish("a"))
	require.ErrorContains(t, finish("ab"), "268435456")
}

func TestABrokerMakesSoManyCallsOfEachKindAndTheNextWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.elect(1)
		synctest.Wait()
		active, caller, tokens := r.nodes[1], r.nodes[3], make(chan none)
		active.tokens = tokens
		var calls sync.WaitGroup
		for kind, call := range []func() error{
			func() error { return caller.awaitApplied(t.Context()) },
			func() error {
				return Reports{caller}.SetBrokerStatus(t.Context(), partition.BrokerSession{}, metadata.BrokerActive)
			},
		} {
			for made := 1; made <= 33; made++ {
				calls.Go(func() { assert.NoError(t, call()) })
				assert.Len(t, active.heard(), 32*kind+min(made, 32))
			}
		}
		tokens <- none{}
		assert.Len(t, active.heard(), 65)
		close(tokens)
		calls.Wait()
		assert.Len(t, active.heard(), 66)
	})
}
