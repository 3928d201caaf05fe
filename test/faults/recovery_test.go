package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/backoff"
)

// recoveryTimeout bounds each step of the recovery. It covers the clients' longest timeouts.
const recoveryTimeout = 2 * time.Minute

func (t *harness) await(what string, check func() error) {
	t.t.Helper()
	began := time.Now()
	retry := backoff.Exponential{First: 50 * time.Millisecond, Max: 2 * time.Second}
	for try := 0; ; try++ {
		err := check()
		if err == nil {
			t.log.detailf("-- Waited %v for %s", time.Since(began), what)
			return
		}
		if time.Since(began) > recoveryTimeout {
			for _, at := range t.plan.usedPartitions() {
				for _, g := range t.clusterUnderTest.sampleReplicas(at) {
					t.log.printf("%v", g)
				}
			}
			t.report(violations{{stuck, fmt.Sprintf("waited %v for %s: %v", recoveryTimeout, what, err)}})
		}
		time.Sleep(retry.Delay(try))
	}
}

// report ends the test if it is given any violation, or the monitor or the brokers' logs have one.
func (t *harness) report(v violations) {
	t.t.Helper()
	v = slices.Concat(t.takeViolations(), v)
	for _, one := range v[:min(len(v), 10)] {
		t.t.Errorf("seed %d: %v", t.plan.seed, one)
	}
	if len(v) > 0 {
		t.t.FailNow()
	}
}

// takeViolations takes the violations that have shown while the cluster ran.
func (t *harness) takeViolations() (v violations) {
	t.mu.Lock()
	v, t.violations = t.violations, nil
	t.mu.Unlock()
	return slices.Concat(t.log.refusals(), v)
}

func (t *harness) finished(all bool) error {
	if busy := t.work.running(all); len(busy) > 0 {
		return fmt.Errorf("%v go on", busy)
	}
	return nil
}

// recover waits for the progress that is promised once the faults stop.
func (t *harness) recover() {
	ctx, h := t.t.Context(), t.work.h
	t.await("each writer's next success", func() error { return t.finished(false) })
	if t.plan.has(jobs) {
		t.stopSchedule()
	}
	t.await("moves to end", func() error {
		moving, err := t.admin.ListReassignments(ctx)
		if len(moving) > 0 {
			return fmt.Errorf("%+v", moving)
		}
		return err
	})
	t.await("full ISRs and no open transaction", t.checkInSync)
	for _, topic := range t.plan.topics {
		if topic.Name != copyTopic {
			t.readFinal(topic)
		}
	}
	t.await("the readers to catch up", t.caughtUp)
	if t.plan.has(groups) {
		t.await("the group to commit everything", func() error { return t.checkGroupDrained(groupName, plainTopic) })
		for _, at := range partitionsOf(t.plan.topic(plainTopic)) {
			all := h.final[at].all
			h.groupOffsets[at] = all[len(all)-1].offset + 1
		}
	}
	if t.plan.has(streams) {
		t.await("the stream to commit everything", func() error { return t.checkGroupDrained("copiers", ledgerTopic) })
	}
	if t.plan.has(jobs) {
		t.drainQueues()
	}
}

// checkInSync wants every replica in sync, and all that it holds committed and stable.
func (t *harness) checkInSync() error {
	for _, at := range t.plan.usedPartitions() {
		replicas := t.clusterUnderTest.sampleReplicas(at)
		i := slices.IndexFunc(replicas, replicaSample.leads)
		if i < 0 {
			return fmt.Errorf("%v has no leader", at)
		}
		leader := replicas[i]
		for _, id := range leader.role.Replicas {
			i := slices.IndexFunc(replicas, func(g replicaSample) bool { return g.broker == id })
			if i < 0 || !slices.Contains(leader.role.ISR, id) {
				return fmt.Errorf("%v lacks replica %d", leader, id)
			}
			if g := replicas[i]; g.stable != leader.End || g.End != leader.End || g.role.LeaderEpoch != leader.role.LeaderEpoch {
				return fmt.Errorf("%v is not level with %v", g, leader)
			}
		}
	}
	return nil
}

func (t *harness) readFinal(topic admin.Topic) {
	for at, c := range t.contents(topic) {
		t.work.h.final[at] = c
	}
}

func (t *harness) contents(topic admin.Topic) map[topicPartition]content {
	ctx, cancel := context.WithTimeout(t.t.Context(), recoveryTimeout)
	defer cancel()
	read := func(uncommitted bool) map[int32][]entry {
		c := must(consumer.New(t.work.outside.conn, consumer.Config{Topics: []string{topic.Name}, ReadUncommitted: uncommitted, OutOfRange: consumer.ResetEarliest}))
		defer func() { _ = c.Close(context.WithoutCancel(ctx)) }() // it has nothing to commit
		entries := map[int32][]entry{}
		for rec, err := range c.CatchUp(ctx) {
			if err != nil {
				t.report(violations{{lost, fmt.Sprintf("%s cannot be read: %v", topic.Name, err)}})
			}
			entries[rec.Partition] = append(entries[rec.Partition], entryOf(rec))
		}
		return entries
	}
	committed, all := read(false), read(true)
	starts, err := t.admin.StartOffsets(ctx, topic.Name)
	require.NoError(t.t, err)
	contents := map[topicPartition]content{}
	for _, s := range starts {
		contents[topicPartition{s.Topic, s.Partition}] = content{s.Offset, committed[s.Partition], all[s.Partition]}
	}
	return contents
}

// caughtUp wants both kinds of tail to have read the last record of every partition.
func (t *harness) caughtUp() (err error) {
	h := t.work.h
	h.record(func(tick) {
		for at, c := range h.final {
			// Compaction and retention may yet take the last record, and only a lossy topic may skip.
			if len(c.committed) == 0 || at.topic == keyedTopic && h.writes[max(0, c.committed[len(c.committed)-1].id)].tombstone {
				continue
			}
			for _, committed := range []bool{true, false} {
				last := c.committed[len(c.committed)-1]
				if !slices.ContainsFunc(h.readings, func(r *reading) bool {
					return r.topicPartition == at && !r.mayHaveGaps && r.committed == committed && slices.Contains(r.entries, last)
				}) {
					err = fmt.Errorf("no tail (read committed: %v) has got %v@%d", committed, at, last.offset)
				}
			}
		}
	})
	return err
}

// checkGroupDrained wants a stable group whose offsets are past the topic's last records.
func (t *harness) checkGroupDrained(group, topic string) error {
	info, err := t.admin.DescribeGroup(t.t.Context(), group)
	if err != nil {
		return err
	}
	for _, at := range partitionsOf(t.plan.topic(topic)) {
		records := t.work.h.final[at].committed
		if len(records) > 0 && !slices.ContainsFunc(info.Partitions, func(p admin.GroupPartition) bool {
			return p.Partition == at.partition && p.Committed > records[len(records)-1].offset
		}) || info.State != "Stable" {
			return fmt.Errorf("%+v", info)
		}
	}
	return nil
}

// checkFinalState checks the history, then that other replicas and a restart give the same state, then the replicas' files.
func (t *harness) checkFinalState() {
	h := t.work.h
	if t.plan.has(jobs) {
		t.await("the sessions of the workers to end", t.checkSessionsEnded)
	}
	var ids []string
	t.await("the last transactions to end", func() error {
		txns, err := t.admin.ListTransactions(t.t.Context(), 0)
		for _, txn := range txns {
			if ids = append(ids, txn.ID); txn.State != "Empty" && !strings.HasPrefix(txn.State, "Complete") {
				err = fmt.Errorf("%+v", txn)
			}
		}
		return cmp.Or(err, t.checkInSync())
	})
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	if t.plan.has(streams) {
		t.readFinal(t.plan.topic(copyTopic))
	}
	for topic, retentionRule := range h.retentionRules {
		retentionRule.lossy = t.lossy(topic)
	}
	t.readQueues()
	t.readTotals()
	t.readTable()
	t.report(check(h))

	old, finished := oldEpochs{}, finishedJobs{}
	before := t.state(ids, old, finished)
	for _, change := range []func(){t.rotateLeaders, func() { t.rotateLeaders(); t.clusterUnderTest.crashAll() }} {
		change()
		t.await("new leaders", t.checkInSync)
		t.readQueues()
		if after := t.state(ids, old, finished); !slices.Equal(before, after) {
			only := func(a, b []string) []string {
				return slices.DeleteFunc(slices.Clone(a), func(s string) bool { return slices.Contains(b, s) })
			}
			t.report(violations{{forgotten, fmt.Sprintf("new leaders have %q, where the old had %q", only(after, before), only(before, after))}})
		}
		for _, topic := range t.plan.topics {
			t.readFinal(topic)
		}
		t.readTotals()
		t.readTable()
		t.report(check(h))
	}

	t.clusterUnderTest.inspectDisks()
}

// rotateLeaders gives each partition to its next replica, whose state no client has read so far.
func (t *harness) rotateLeaders() {
	t.log.printf("-- Rotate the leaders")
	var plan []admin.Assignment
	for _, at := range t.plan.usedPartitions() {
		for _, g := range t.clusterUnderTest.sampleReplicas(at) {
			if next := slices.Index(g.role.Replicas, g.broker) + 1; g.leads() && !slices.ContainsFunc(plan, func(a admin.Assignment) bool { return at == topicPartition{a.Topic, a.Partition} }) {
				plan = append(plan, admin.Assignment{Topic: at.topic, Partition: at.partition, Replicas: slices.Concat(g.role.Replicas[next:], g.role.Replicas[:next])})
			}
		}
	}
	require.NoError(t.t, t.admin.Reassign(t.t.Context(), plan))
	_, err := t.admin.ElectAllLeaders(t.t.Context(), admin.Preferred)
	require.NoError(t.t, err)
}

// state lists what the brokers derive from their logs: producers, groups' offsets, transactions and queues.
func (t *harness) state(ids []string, old oldEpochs, finished finishedJobs) (lines []string) {
	ctx := t.t.Context()
	for _, at := range partitionsOf(t.plan.topics...) {
		producers, err := t.admin.DescribeProducers(ctx, admin.TopicPartition{Topic: at.topic, Partition: at.partition})
		require.NoError(t.t, err)
		for _, p := range producers {
			if !old.excuses(t.work.h, p) {
				lines = append(lines, describeProducer(p))
			}
		}
	}
	for f, group := range map[feature]string{groups: groupName, streams: "copiers"} {
		if t.plan.has(f) {
			info, err := t.admin.DescribeGroup(ctx, group)
			require.NoError(t.t, err)
			for _, p := range info.Partitions {
				lines = append(lines, fmt.Sprintf("group %s: %s-%d@%d", group, p.Topic, p.Partition, p.Committed))
			}
		}
	}
	for _, id := range ids {
		txn, err := t.admin.DescribeTransaction(ctx, id)
		require.NoError(t.t, err)
		lines = append(lines, fmt.Sprintf("transaction %s: producer %d, epoch %d, %s", id, txn.ProducerID, txn.ProducerEpoch, txn.State))
	}
	lines = append(lines, t.queueState(finished)...)
	slices.Sort(lines)
	return lines
}
