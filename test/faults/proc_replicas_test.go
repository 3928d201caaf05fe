//go:build unix

package faults

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/partition"
)

// sampleReplicas asks the brokers, which takes several requests, so only those of a quiet cluster are true.
func (f *processCluster) sampleReplicas(at topicPartition) (all []replicaSample) {
	if f.admin == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(f.t.Context(), closeTime)
	defer cancel()
	failed := func(err error) bool {
		if err != nil {
			f.log.printf("-- No sample of %v: %v", at, err)
		}
		return err != nil
	}
	topic, err := f.admin.DescribeTopic(ctx, at.topic)
	if failed(err) {
		return nil
	}
	progress, err := f.admin.ReplicaProgress(ctx, at.topic)
	if failed(err) || len(progress) != len(topic.Partitions) {
		return nil
	}
	producers, err := f.admin.DescribeProducers(ctx, admin.TopicPartition{Topic: at.topic, Partition: at.partition})
	if failed(err) {
		return nil
	}
	p, reached := topic.Partitions[at.partition], progress[at.partition]
	g := replicaSample{topicPartition: at, stable: reached.HighWatermark, announced: reached.HighWatermark}
	g.role = partition.Role{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR, ELR: p.Eligible}
	for _, producer := range producers {
		if producer.TransactionStart >= 0 {
			g.stable = min(g.stable, producer.TransactionStart)
		}
	}
	for id, end := range reached.Ends {
		g.broker, g.HighWatermark, g.End = id, reached.HighWatermark, end
		all = append(all, g)
	}
	return all
}

// watch wants one leader in each epoch, whichever broker is asked. The rest of the monitor needs a replica at one instant.
func (f *processCluster) watch(ctx context.Context) {
	type term struct {
		topic            string
		partition, epoch int32
	}
	for leaders := map[term]int32{}; sleep(ctx, 500*time.Millisecond); {
		for _, topic := range slices.Concat(f.plan.topics, f.plan.internal()) {
			limited, cancel := context.WithTimeout(ctx, time.Second)
			info, _ := f.admin.DescribeTopic(limited, topic.Name) // no answer breaks no promise
			cancel()
			for _, p := range info.Partitions {
				key := term{info.ID, p.ID, p.LeaderEpoch}
				if other, led := leaders[key]; led && p.Leader >= 0 && other != p.Leader {
					f.mu.Lock()
					f.add(diverged, "%d and %d both led %v in epoch %d", other, p.Leader, topicPartition{topic.Name, p.ID}, p.LeaderEpoch)
					f.mu.Unlock()
				}
				if p.Leader >= 0 {
					leaders[key] = p.Leader
				}
			}
		}
	}
}

// expectation is what a partition's files are held against.
type expectation struct {
	replicas   []int32
	start, end int64
	// thinned says that compaction or retention may have gone further on one replica.
	thinned bool
}

func (f *processCluster) expectations() map[topicPartition]expectation {
	ctx, all := f.t.Context(), map[topicPartition]expectation{}
	for _, topic := range slices.Concat(f.plan.topics, f.plan.internal()) {
		info, err := f.admin.DescribeTopic(ctx, topic.Name)
		require.NoError(f.t, err)
		starts, err := f.admin.StartOffsets(ctx, topic.Name)
		require.NoError(f.t, err)
		ends, err := f.admin.EndOffsets(ctx, topic.Name)
		require.NoError(f.t, err)
		settings, err := f.admin.TopicSettings(ctx, topic.Name)
		require.NoError(f.t, err)
		thinned := slices.ContainsFunc(settings, func(s admin.Setting) bool {
			return s.Name == "cleanup.policy" && s.Value != "delete" || s.Name == "retention.bytes" && s.Value != "-1"
		})
		for i, s := range starts {
			all[topicPartition{s.Topic, s.Partition}] = expectation{info.Partitions[s.Partition].Replicas, s.Offset, ends[i].Offset, thinned}
		}
	}
	return all
}

func (f *processCluster) inspectDisks() {
	expected := f.expectations()
	f.stopBrokers()
	for i := range f.brokers {
		id := int32(i + 1)
		v := f.loggedDamage(id)
		if out, err := exec.CommandContext(f.t.Context(), f.rillog, "verify", "--data-dir", f.dataDir(id)).CombinedOutput(); err != nil {
			v.add(damaged, "broker %d: %v: %s", id, err, out)
		}
		f.report(v)
	}
	for at, want := range expected {
		replicas := map[int32]map[int64]stored{}
		for _, id := range want.replicas {
			replicas[id] = f.readReplica(id, at)
		}
		f.report(compareReplicas(at, want.start, want.end, want.thinned, replicas))
		// Replicas that all read as empty would agree too.
		if all := f.work.h.final[at].all; len(all) > 0 && !want.thinned {
			require.Contains(f.t, replicas[want.replicas[0]], all[len(all)-1].offset, "the files of %v", at)
		}
	}
}

func (f *processCluster) readReplica(id int32, at topicPartition) map[int64]stored {
	dir, records := filepath.Join(f.dataDir(id), at.String()), map[int64]stored{}
	files, err := os.ReadDir(dir)
	if !errors.Is(err, fs.ErrNotExist) { // a partition has no directory until its first record
		require.NoError(f.t, err)
	}
	for _, file := range files {
		if name := filepath.Join(dir, file.Name()); filepath.Ext(name) == ".log" {
			data, err := os.ReadFile(name)
			require.NoError(f.t, err)
			require.NoError(f.t, readSegment(data, records), name)
		}
	}
	return records
}
