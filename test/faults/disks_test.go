package faults

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// inspectDisks stops the brokers, and wants their files undamaged and their replicas alike.
func (t *simRun) inspectDisks() {
	c := t.cluster
	if t.flipped && t.plan.has(scrubs) {
		time.Sleep(2 * scrubInterval)
	}
	t.reviewFlips()
	t.await("damage to be mended", t.checkInSync)
	leaders := map[topicPartition]replicaSample{}
	for _, at := range t.plan.usedPartitions() {
		for _, g := range sampleReplicas(c, at) {
			if g.Start >= leaders[at].Start && slices.Contains(g.role.Replicas, g.broker) {
				leaders[at] = g
			}
		}
	}
	c.Stop(c.IDs()...)
	for _, id := range c.IDs() {
		if id != t.plan.victim || len(t.flips) == 0 {
			t.verify(id)
		}
		if id != t.plan.victim || !t.flipped {
			t.report(t.loggedDamage(id))
		}
	}
	for at, g := range leaders {
		replicas := map[int32]map[int64]stored{}
		for _, id := range g.role.Replicas {
			// Without a scrub, damage stays until it is read.
			if id != t.plan.victim || !slices.Contains(t.partitionsAtRisk(t.flips...), at) || t.plan.has(scrubs) {
				records, err := t.readReplica(id, at, g.Start)
				require.NoError(t.t, err, "broker %d", id)
				replicas[id] = records
			}
		}
		t.report(compareReplicas(at, g.Start, g.HighWatermark, g.role.Config.Compact || g.role.Config.RetentionBytes >= 0, replicas))
	}
}

// verify is for a broker whose files hold no flipped bit.
func (t *simRun) verify(id int32) {
	var v violations
	disk := simdisk.New(0)
	for _, name := range t.cluster.Files(id) {
		require.NoError(t.t, vfs.MkdirAll(disk, path.Dir(name)))
		require.NoError(t.t, vfs.WriteFile(disk, name, t.cluster.ReadFile(id, name)))
	}
	found, err := broker.Dir{Path: "/data", FS: disk}.Verify(t.t.Context())
	require.NoError(t.t, err, "broker %d", id)
	for _, d := range found {
		if !d.Harmless {
			v.add(damaged, "broker %d: %+v", id, d)
		}
	}
	t.report(v)
}

func (t *harness) loggedDamage(id int32) (v violations) {
	for line := range strings.Lines(t.log.String()) {
		// Only an error that the disk itself gave excuses a log that cannot be read.
		unread := strings.Contains(line, "it cannot be read") && !strings.Contains(line, syscall.EIO.Error())
		if strings.Contains(line, fmt.Sprintf("[%d] level", id)) && (unread || strings.Contains(line, "damage found") || strings.Contains(line, "it is damaged")) {
			v.add(damaged, "%s", line)
		}
	}
	return v
}

// stored is a record, or a marker, in a replica's files.
type stored struct {
	epoch      int32
	key, value string
	tombstone  bool
	control    bool
}

// readReplica reads the segments of a broker that has stopped.
func (t *simRun) readReplica(id int32, at topicPartition, start int64) (map[int64]stored, error) {
	records := map[int64]stored{}
	for _, name := range t.cluster.Files(id) {
		if path.Dir(name) != "/data/"+at.String() || !strings.HasSuffix(name, ".log") {
			continue
		}
		segment := t.cluster.ReadFile(id, name)
		if id == t.plan.victim {
			segment = undoDeletedFlips(segment, name, start, t.flips)
		}
		if err := readSegment(segment, records); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return records, nil
}

func readSegment(rest []byte, into map[int64]stored) error {
	for len(rest) > 0 {
		b, after, err := batch.Next(rest)
		if err == nil {
			err = b.Verify()
		}
		var cursor batch.Cursor
		if err == nil {
			cursor, err = b.Records(new(batch.Coder), batch.MaxSize)
		}
		if err != nil {
			return err
		}
		for r := new(batch.Record); cursor.Next(r); {
			into[r.Offset] = stored{b.LeaderEpoch(), string(r.Key), string(r.Value), r.Value == nil, b.Control()}
		}
		rest = after
	}
	return nil
}

// compareReplicas wants the same record at each offset from start on. On a compacted topic either may lack one.
// Start and end are from before the brokers stopped. A queue's leader goes on deleting the head of its log and inbox,
// and writing live records forward, which a replica that has stopped does not hear of.
func compareReplicas(at topicPartition, start, end int64, compacted bool, replicas map[int32]map[int64]stored) (v violations) {
	ids := slices.Sorted(maps.Keys(replicas))
	for _, b := range ids {
		deletedBelow := deletedByQueue(at, end, replicas[b])
		for _, a := range ids {
			for _, offset := range slices.Sorted(maps.Keys(replicas[a])) {
				if offset < start || offset >= end && kafka.IsQueueLog(at.topic) {
					continue
				}
				other, held := replicas[b][offset]
				if mayLack := compacted || offset < deletedBelow; other != replicas[a][offset] && (held || !mayLack) {
					v.add(diverged, "%v@%d is %+v on broker %d, and %+v on broker %d", at, offset, replicas[a][offset], a, other, b)
					return v
				}
			}
		}
	}
	return v
}

// deletedByQueue is the offset below which a queue may have deleted a replica's records.
// Verify finds a first segment that is missing but was not deleted.
func deletedByQueue(at topicPartition, end int64, records map[int64]stored) int64 {
	_, inbox := kafka.QueueOfInbox(at.topic)
	switch {
	case len(records) > 0 && (inbox || kafka.IsQueueLog(at.topic)):
		return slices.Min(slices.Collect(maps.Keys(records)))
	case inbox: // a queue's log is never empty, since it holds the settings
		return end
	}
	return 0
}
