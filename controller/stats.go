package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog/controller/metadata"
)

// Stats is the state of the cluster, as the active controller counts it.
type Stats struct {
	// ActiveController is the id of the broker that is the controller.
	ActiveController int32
	// Epoch is 1 for a cluster's first controller, and one higher for each after it.
	Epoch int32
	// Brokers counts the live ones.
	Brokers int

	// Topics and Partitions leave out those that are being deleted, as the next five do.
	Topics, Partitions int
	// OfflinePartitions have no leader.
	OfflinePartitions int
	// UnderReplicatedPartitions have a replica out of sync, other than one that is being added.
	UnderReplicatedPartitions int
	// UnderMinISRPartitions have too few replicas in sync to commit records.
	UnderMinISRPartitions int
	// PreferredLeaderImbalance counts the partitions that another than their first replica leads.
	PreferredLeaderImbalance int
	// ReassigningPartitions are moving, or gaining a replica.
	ReassigningPartitions int

	// TopicsToDelete await the deletion of their replicas.
	TopicsToDelete int
	// ReplicasToDelete belong to those topics, or were left behind by a move.
	ReplicasToDelete int
	// TopicsIneligibleToDelete and ReplicasIneligibleToDelete are those among them
	// that wait for an absent broker, or to be tried again after a failure.
	TopicsIneligibleToDelete, ReplicasIneligibleToDelete int

	// These count from the start of this controller's epoch. An unclean election
	// is one of a replica that was not known to hold every committed record.
	LeaderElections, UncleanElections, ISRShrinks, ISRExpansions int64

	// QueuedEvents wait in the controller's queue.
	QueuedEvents int
	// Events has an entry for each kind that the broker has handled, by name.
	Events []EventStats
}

// EventStats times one kind of the controller's events.
type EventStats struct {
	Name  string
	Count int64
	// QueueTime is the total time that the events waited, and MaxQueueTime the longest.
	QueueTime, MaxQueueTime time.Duration
	// HandlingTime is the total time that they took, and MaxHandlingTime the longest.
	HandlingTime, MaxHandlingTime time.Duration
}

// Stats asks the active controller, and waits while there is none.
func (c *Controller) Stats(ctx context.Context) (Stats, error) {
	s, err := c.authority.Stats(ctx)
	if err != nil {
		return Stats{}, err
	}
	stats := Stats{
		ActiveController: s.ActiveController, Epoch: s.Epoch, Brokers: s.Brokers, Topics: s.Topics, Partitions: s.Partitions,
		OfflinePartitions: s.OfflinePartitions, UnderReplicatedPartitions: s.UnderReplicatedPartitions, UnderMinISRPartitions: s.UnderMinISRPartitions,
		PreferredLeaderImbalance: s.PreferredLeaderImbalance, ReassigningPartitions: s.ReassigningPartitions,
		TopicsToDelete: s.TopicsToDelete, ReplicasToDelete: s.ReplicasToDelete,
		TopicsIneligibleToDelete: s.IneligibleTopics, ReplicasIneligibleToDelete: s.IneligibleReplicas,
		LeaderElections: s.LeaderElections, UncleanElections: s.UncleanElections, ISRShrinks: s.ISRShrinks, ISRExpansions: s.ISRExpansions,
		QueuedEvents: s.QueuedEvents,
	}
	for _, e := range s.Events {
		stats.Events = append(stats.Events, EventStats(e))
	}
	return stats, nil
}

type timings map[string]metadata.EventStats

func (t timings) record(name string, queued, handled time.Duration) {
	s := t[name]
	t[name] = metadata.EventStats{Name: name, Count: s.Count + 1,
		QueueTime: s.QueueTime + queued, MaxQueueTime: max(s.MaxQueueTime, queued),
		HandlingTime: s.HandlingTime + handled, MaxHandlingTime: max(s.MaxHandlingTime, handled)}
}

// count notes a state that was just stored.
func (r *reign) count(p *partitionInfo, before state) {
	s := p.state
	if before.PartitionEpoch < 0 {
		return
	}
	if s.Leader != metadata.NoBroker && (s.Leader != before.Leader || s.LeaderBrokerEpoch != before.LeaderBrokerEpoch) {
		r.counts.LeaderElections++
		if !slices.Contains(before.ISR, s.Leader) && !slices.Contains(before.ELR, s.Leader) {
			r.counts.UncleanElections++
			r.host.Logger.Warn("elected the best log that could be found, which may lack committed records", "partition", p.name().String(), "leader", s.Leader)
		}
	}
	if !within(before.ISR, s.ISR) {
		r.counts.ISRShrinks++
	}
	if !within(s.ISR, before.ISR) {
		r.counts.ISRExpansions++
	}
}

type countStats struct{}

func (countStats) run(r *reign) (metadata.Stats, condition, error) {
	c, s := r.cluster, r.counts
	s.ActiveController, s.Epoch, s.Brokers, s.QueuedEvents = r.host.Self.ID, r.term.Epoch(), len(c.members), len(r.queue)
	for _, name := range slices.Sorted(maps.Keys(r.timings)) {
		s.Events = append(s.Events, r.timings[name])
	}
	for _, t := range c.topics {
		if t.deleting {
			left, ineligible := t.replicasLeft()
			s.TopicsToDelete, s.ReplicasToDelete = s.TopicsToDelete+1, s.ReplicasToDelete+left
			s.IneligibleTopics, s.IneligibleReplicas = s.IneligibleTopics+min(ineligible, 1), s.IneligibleReplicas+ineligible
			continue
		}
		s.Topics, s.Partitions = s.Topics+1, s.Partitions+len(t.partitions)
		for _, p := range t.partitions {
			d := c.describePartition(p)
			tally(&s.OfflinePartitions, d.Leader == metadata.NoBroker)
			tally(&s.PreferredLeaderImbalance, d.Leader != metadata.NoBroker && d.Leader != d.Replicas[0])
			tally(&s.UnderReplicatedPartitions, !within(without(d.Replicas, d.Adding...), d.ISR))
			tally(&s.UnderMinISRPartitions, len(d.ISR) < int(d.MinISR))
			tally(&s.ReassigningPartitions, len(d.Adding)+len(d.Removing) > 0)
			for _, id := range p.state.Retired {
				s.ReplicasToDelete++
				tally(&s.IneligibleReplicas, p.replicaOn(id).phase == deletionIneligible)
			}
		}
	}
	return s, nil, nil
}

func tally(count *int, holds bool) {
	if holds {
		*count++
	}
}
