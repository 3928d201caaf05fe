package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/internal/kafka"
)

// leaderEpochStep is above the elections that a partition may have had in the entries that the
// survivor missed. A replica refuses writes in an epoch below its log's last.
const leaderEpochStep = 1 << 16

// recoverFlags are those of quorum --recover.
type recoverFlags struct {
	dataDir, raftDir string
	id               int32
	survivors        []int32
}

func (f *recoverFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Bool("recover", false, "after most voters are lost for good, show what may be lost by making this stopped node the only one")
	flags.Bool("execute", false, "with --recover, do it")
	flags.StringVar(&f.dataDir, "data-dir", "", "with --recover, the survivor's data directory, `DIR`")
	flags.StringVar(&f.raftDir, "raft-dir", "", "with --recover, its raft node's `DIR` (default: raft in the data directory)")
	flags.Int32Var(&f.id, "id", 0, "with --recover, its id, `N` (default: the data directory's)")
	flags.Int32SliceVar(&f.survivors, "surviving-brokers", nil, "with --recover, the other brokers, `ID`,..., that still have their records")
}

func (f *recoverFlags) run(cmd *cobra.Command, cfg raft.Config) (err error) {
	if f.dataDir == "" && (f.raftDir == "" || !has(cmd, "id")) {
		return usagef("--recover needs --data-dir, or --raft-dir and --id")
	}
	cfg.Dir, cfg.ID, cfg.Logger = cmp.Or(f.raftDir, filepath.Join(f.dataDir, raftDir)), f.id, logger(cmd)
	if !has(cmd, "id") {
		if cfg.ID, err = brokerIDIn(f.dataDir); err != nil {
			return err
		}
	}
	stored, err := raft.OpenStored(cmd.Context(), cfg)
	if errors.Is(err, rillog.ErrLocked) {
		return fmt.Errorf("the node is running, and must be stopped: %w", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	if stored.Keys[metadata.ClusterIDKey] == nil {
		return fmt.Errorf("%s holds no cluster's metadata: use another survivor, or restore a backup", cfg.Dir)
	}
	cluster, err := metadata.Decode[metadata.ClusterID](stored.Keys[metadata.ClusterIDKey])
	if err != nil {
		return fmt.Errorf("metadata key %s: %w", metadata.ClusterIDKey, err)
	}
	if running := stored.Running(cmd.Context()); len(running) > 0 {
		return fmt.Errorf("node %d is running at %s: if most voters are, just start this one; otherwise stop every node first", running[0].ID, running[0].Addr)
	}
	states, err := partitionStates(stored.Keys)
	if err != nil {
		return err
	}
	if err := printRecovery(cmd, cfg.ID, stored, assessLoss(states, append(f.survivors, cfg.ID))); err != nil {
		return err
	}
	if !has(cmd, "execute") {
		notef(cmd, "nothing was changed; to go ahead, add --execute")
		return nil
	}
	if err := stored.MakeLoneVoter(recoverPartitions(states, cluster.Level)); err != nil {
		return fmt.Errorf("%w; it is safe to run the command again", err)
	}
	notef(cmd, "node %d is now the only voter. Start it, and then the other brokers with their old ids and no raft directory. "+
		"A partition is offline until all its replicas have started, if only on an empty directory", cfg.ID)
	return nil
}

// partitionStates reads the state of each partition whose topic is not being deleted.
func partitionStates(keys map[string][]byte) (map[rillog.TopicPartition]metadata.PartitionState, error) {
	states := map[rillog.TopicPartition]metadata.PartitionState{}
	for key, value := range keys {
		kind, tp := metadata.ParseKey(key)
		if kind != metadata.KindAssignment || keys[metadata.DeletionKey(tp.Topic)] != nil {
			continue
		}
		assignment, err := metadata.Decode[metadata.Assignment](value)
		if err != nil {
			return nil, fmt.Errorf("metadata key %s: %w", key, err)
		}
		for index, replicas := range assignment.Partitions {
			tp.Partition = index
			state := metadata.InitialState(replicas, assignment.Grows)
			if value := keys[metadata.StateKey(tp)]; value != nil {
				if state, err = metadata.Decode[metadata.PartitionState](value); err != nil {
					return nil, fmt.Errorf("metadata key %s: %w", metadata.StateKey(tp), err)
				}
			}
			if reelection, err := metadata.Decode[metadata.Reelection](keys[metadata.ReelectionKey(state.Leader)]); err == nil {
				state.LeaderEpoch = max(state.LeaderEpoch, reelection.LeaderEpoch)
			}
			states[tp] = state
		}
	}
	return states, nil
}

func recoverPartitions(states map[rillog.TopicPartition]metadata.PartitionState, level metadata.Level) (changes []coordinator.Change) {
	for tp, state := range states {
		changes = append(changes, coordinator.Change{Key: metadata.StateKey(tp), Value: metadata.Encode(recoveredState(state, level)), Version: coordinator.AnyVersion})
	}
	return changes
}

// recoveredState drops what may be out of date. No replica is known to be in sync any more, so the
// controller waits for all of them and elects the best log.
func recoveredState(s metadata.PartitionState, level metadata.Level) metadata.PartitionState {
	known := max(s.LeaderEpoch, 0)
	if s.LeaderEpoch < math.MaxInt32-2*leaderEpochStep {
		s.LeaderEpoch += leaderEpochStep
	}
	// A retired replica may have been given back since, or be the last copy.
	s.PartitionEpoch, s.Retired = s.PartitionEpoch+1, nil
	if s.LossyEpoch == nil && level >= metadata.Level2 {
		// The controller would take the raised epoch, and then no replica could refuse to cut committed records.
		s.LossyEpoch = &known
	}
	if len(s.Replicas) == 1 {
		return s
	}
	s.Former = slices.Concat(s.Former, s.ISR, s.ELR)
	s.Leader, s.LeaderBrokerEpoch, s.ISR, s.ELR = metadata.NoBroker, 0, []int32{}, nil
	if level >= metadata.Level2 {
		s.RecoveredEpoch = cmp.Or(s.RecoveredEpoch, &known)
	}
	return s
}

// lossReport sorts the partitions by what the surviving brokers hold of them.
type lossReport struct {
	// inSync counts those with a survivor in the ISR or the ELR.
	inSync int64
	atRisk []partitionAtRisk
}

type partitionAtRisk struct {
	rillog.TopicPartition
	replicas []int32
	loss     string
}

func assessLoss(states map[rillog.TopicPartition]metadata.PartitionState, survivors []int32) (report lossReport) {
	survives := func(id int32) bool { return slices.Contains(survivors, id) }
	for _, tp := range slices.SortedFunc(maps.Keys(states), kafka.ComparePartitions) {
		switch s := states[tp]; {
		case slices.ContainsFunc(slices.Concat(s.ISR, s.ELR), survives),
			s.RecoveredEpoch != nil && slices.ContainsFunc(s.Former, survives): // the command is being repeated
			report.inSync++
		case slices.ContainsFunc(s.Replicas, survives):
			report.atRisk = append(report.atRisk, partitionAtRisk{tp, s.Replicas, "its latest records: no surviving replica was in sync"})
		default:
			report.atRisk = append(report.atRisk, partitionAtRisk{tp, s.Replicas, "all its records: no replica survives"})
		}
	}
	return report
}

func printRecovery(cmd *cobra.Command, id int32, stored *raft.Stored, report lossReport) error {
	var others []int32
	for _, n := range stored.Nodes {
		if n.ID != id {
			others = append(others, n.ID)
		}
	}
	_, err := io.WriteString(stdout(cmd), fmt.Sprintf(`Node %d has the metadata up to entry %d of term %d. Use the survivor with the highest term, and then entry.
Nodes to be removed: %s

What may be lost:
- Changes to topics, settings, users, ACLs and offsets in the coordinator that this node had not been sent.
- If the cluster went on while this node was down or cut off, the records of that time that no surviving broker has,
  or that are in topics and replicas which this node had not heard of. Those stay on their disks, and are not served.
- Otherwise no acknowledged record of the %s with a surviving replica in sync.
`, id, stored.Index, stored.Term, cmp.Or(numbers(others), "none"), count(report.inSync, "partition")))
	if err != nil || len(report.atRisk) == 0 {
		return err
	}
	if _, err := io.WriteString(stdout(cmd), "- Records of these partitions, and so parts of the transactions that wrote to them:\n\n"); err != nil {
		return err
	}
	return printRows(cmd, "TOPIC PARTITION REPLICAS LOSES", report.atRisk, func(p partitionAtRisk) []string {
		return []string{p.Topic, number(p.Partition), numbers(p.replicas), p.loss}
	})
}
