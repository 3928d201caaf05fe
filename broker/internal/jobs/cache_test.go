package jobs

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer/queue/protocol"
)

func TestWhatLeavesTheMachineOutlivesItsCache(t *testing.T) {
	r := newRig(t)
	args := []byte("arguments")
	r.enqueue(protocol.Job{Name: "done"})
	r.finish(1, protocol.Job{Topic: "events", Args: args})
	r.enqueue(protocol.Job{Name: "job", Args: args})

	leased, got := r.call(pollOf(1, 0, 1)), r.call(protocol.Request{Op: protocol.OpGet, Name: "job"})
	listed := r.call(protocol.Request{Op: protocol.OpList, Filter: protocol.Filter{State: protocol.Running, Limit: 1}})
	round, err := r.m.beginRound("events", 1)
	require.NoError(t, err)
	r.eraseCache()

	assert.Equal(t, args, r.decode(leased.Leases[0].Job).Args)
	assert.Equal(t, args, r.decode(got.Jobs[0]).Args)
	assert.Equal(t, args, r.decode(listed.Jobs[0]).Args)
	assert.Equal(t, args, round.jobs[0].Args)
}

func TestOneTurnMayReadMoreThanTheCacheHolds(t *testing.T) {
	const jobs = 8
	r := newRig(t)
	argsOf := func(i int) []byte { return bytes.Repeat([]byte{byte(i + 1)}, generationBytes*3/4) }
	for i := range jobs {
		r.enqueue(protocol.Job{Args: argsOf(i)})
	}
	var read [jobs]protocol.Job
	i := 0
	for e := range r.m.bySeq.from(0) {
		r.m.peek(e, &read[i])
		i++
	}
	for i := range read {
		assert.True(t, bytes.Equal(argsOf(i), read[i].Args), "job %d", i)
	}
}

func TestRefusedWritesDoNotFillTheCache(t *testing.T) {
	r := newRig(t)
	r.log.refuse = func() bool { return true }
	req, err := prepare(&protocol.Request{Op: protocol.OpEnqueue, Queue: "q", Jobs: encodeAll(protocol.Job{Args: make([]byte, generationBytes/2)})}, nil)
	require.NoError(t, err)
	for range 10 {
		d := r.m.draft(addsWork)
		d.putNew(&req.jobs[0])
		require.Error(t, d.write())
	}
	assert.LessOrEqual(t, len(r.m.log.cache.young.memory.(*erasedMemory).lent), 3)
}

func TestTenantsAtDifferentPlacesInTheLogCostFewReads(t *testing.T) {
	const tenants, each = 50, 200
	r := newRig(t)
	argsOf := func(tenant string, i int) string { return fmt.Sprintf("%s/%d", tenant, i) }
	for tenant := range tenants {
		jobs := make([]protocol.Job, each)
		for i := range jobs {
			jobs[i] = protocol.Job{Tenant: strconv.Itoa(tenant), Args: []byte(argsOf(strconv.Itoa(tenant), i))}
		}
		r.enqueue(jobs...)
	}
	r.log.fetches.Store(0)
	for i := range each {
		ran := r.finish(tenants)
		require.Len(t, ran, tenants)
		for _, j := range ran {
			require.Equal(t, argsOf(j.Tenant, i), string(j.Args))
		}
	}
	assert.Less(t, r.log.fetches.Load(), int64(tenants*each/20))
}
