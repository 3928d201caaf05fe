package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
)

// The faults here take several steps, in an order that chance would rarely find.

// powerOffMidSync slows the syncs of some brokers, and cuts the power once the others have had time to acknowledge.
func (n *nemesis) powerOffMidSync(int32) {
	const slowness = 500 * time.Millisecond
	doomed := []int32{n.plan.victim}
	if n.plan.has(powerCutsAnywhere) {
		doomed = n.IDs()
	}
	slowed := slices.DeleteFunc(slices.Clone(doomed), func(id int32) bool { return n.disks[id] != healthyDisk || n.IntN(3) == 0 })
	n.log.printf("-- Syncs on %v will take %v", slowed, slowness)
	for _, id := range slowed {
		n.InterceptDisk(id, func(op, _ string) error {
			if op == "sync" {
				time.Sleep(slowness)
			}
			return nil
		})
	}
	n.work.wakeWriters()
	time.Sleep(between(n.Rand, slowness/5, slowness))
	for _, id := range doomed {
		n.noteDataLoss(id)
	}
	n.PowerOff(doomed...)
	for _, id := range slowed {
		n.InterceptDisk(id, nil)
	}
}

// deposeLeader replaces a leader at once, while it holds records that some followers lack.
func (n *nemesis) deposeLeader(id int32) {
	for _, other := range n.Others(id) {
		if n.IntN(3) > 0 {
			pick(n.Rand, n.Cut, n.CutOneWay)(id, other)
		}
	}
	n.work.wakeWriters()
	time.Sleep(between(n.Rand, 0, 20*n.plan.latency+time.Millisecond))
	if n.IntN(2) == 0 {
		n.expire(id)
	} else {
		n.Kill(id)
		n.restartBroker(id)
	}
	if n.IntN(2) == 0 {
		n.Heal()
	}
}

// deposeController replaces the controller while one of its requests to a broker is delayed, so that its successor's arrives first.
func (n *nemesis) deposeController(id int32) {
	ctx, cancel := context.WithTimeout(n.t.Context(), 300*time.Millisecond)
	defer cancel()
	told := metadataOf(ctx, n.Broker(id))
	if told == nil || !slices.Contains(n.up(), told.ControllerID) || n.paused[told.ControllerID] {
		return
	}
	old := told.ControllerID
	n.Delay(old, pick(n.Rand, n.Others(old)...), between(n.Rand, time.Second, 3*time.Second))
	// Any change will do. If it fails, this is a delay and an expiry like any other.
	_ = n.Broker(old).Controller().ReconfigureTopic(ctx, pick(n.Rand, plainTopic, ledgerTopic), map[string]string{"max.message.bytes": fmt.Sprint(1<<20 + n.IntN(1<<20))})
	n.expire(old)
}

// leaveStaleBrokerAlone leaves the victim as the only broker, when it lacks committed records: it has missed them, or lost its disk.
func (n *nemesis) leaveStaleBrokerAlone(int32) {
	id := n.plan.victim
	if n.Broker(id) == nil || n.paused[id] || n.disks[id] != healthyDisk {
		return
	}
	if n.plan.includes("empty-disk") && n.IntN(2) == 0 {
		// The others go first, so that its session is the last to end and it stays eligible.
		n.Kill(slices.DeleteFunc(n.up(), func(other int32) bool { return other == id })...)
		n.emptyDisk(id)
	} else {
		n.Stop(id)
		n.work.wakeWriters()
		time.Sleep(between(n.Rand, 100*time.Millisecond, time.Second))
		n.Kill(n.up()...)
	}
	n.restartBroker(id)
	time.Sleep(n.plan.session + between(n.Rand, 0, time.Second))
}

// stallStreamInstance holds what an instance of the stream sends, from the middle of a transaction until the other has
// taken over its partitions. It needs a healthy cluster, and one instance alone among the outside clients.
func (n *nemesis) stallStreamInstance(int32) {
	if !n.plan.has(streams) {
		return
	}
	n.healAll()
	var group admin.GroupInfo
	if !n.awaitMoment(3*time.Second, 100*time.Millisecond, func(ctx context.Context) bool {
		group, _ = n.admin.DescribeGroup(ctx, "copiers") // without an answer it is not stable
		return group.State == "Stable" && len(group.Members) == 2
	}) || strings.HasSuffix(group.Members[0].Host, "clients") == strings.HasSuffix(group.Members[1].Host, "clients") {
		return
	}
	n.work.wakeWriters()
	// Cut from its group's coordinator alone, it gets as far as sending its offsets.
	unreachable := []int32{group.Coordinator.ID}
	if n.IntN(2) == 0 {
		// Cut from all once they are stored, it gets as far as sending its commit.
		unreachable = n.IDs()
		offsets := partitionsOf(admin.Topic{Name: offsetsTopic, Partitions: internalPartitions})
		pending := func(g replicaSample) bool { return g.leads() && g.stable < g.HighWatermark }
		if !n.awaitMoment(2*time.Second, max(n.plan.latency/2, time.Millisecond), func(context.Context) bool {
			return slices.ContainsFunc(offsets, func(at topicPartition) bool { return slices.ContainsFunc(n.sampleReplicas(at), pending) })
		}) {
			return
		}
	}
	for _, id := range unreachable {
		n.CutOneWay(brokertest.Clients, id)
	}
	time.Sleep(memberTimeout + between(n.Rand, 2*time.Second, 3*time.Second))
	n.Heal() // before the transaction times out
}

// awaitMoment polls for a condition, and reports whether it came in time.
func (n *nemesis) awaitMoment(limit, every time.Duration, come func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(n.t.Context(), limit)
	defer cancel()
	for !come(ctx) {
		if !sleep(ctx, every) {
			return false
		}
	}
	return true
}
