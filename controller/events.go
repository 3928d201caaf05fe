package controller

import (
	"context"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// Event is a change to the cluster: a [BrokerJoined], [BrokerLeft], [ControllerChanged],
// [TopicCreated], [TopicChanged], [TopicDeleted], [LeaderChanged] or [ISRChanged].
// More kinds may be added. Its slices and maps belong to the reader.
type Event interface{ isEvent() }

// BrokerJoined says that a broker is alive. One that restarts leaves and joins again.
type BrokerJoined struct {
	ID int32
	// Addr is HOST:PORT, or empty for a broker without a listener.
	Addr, Rack string
}

// BrokerLeft says that a broker's session has ended.
type BrokerLeft struct{ ID int32 }

// ControllerChanged names the active controller. ID is -1 while the broker that
// is asked is out of its cluster, and so hears of no changes.
type ControllerChanged struct{ ID int32 }

// TopicCreated is followed by an ISRChanged and a LeaderChanged for each partition.
type TopicCreated struct {
	Name       string
	ID         rillog.TopicID
	Partitions int
	// Settings holds only what was set on the topic itself.
	Settings map[string]string
}

// TopicChanged says that a topic has more partitions, or other settings.
type TopicChanged TopicCreated

// TopicDeleted says that a topic and all its partitions are gone.
type TopicDeleted struct {
	Name string
	ID   rillog.TopicID
}

// LeaderChanged says that a partition has a new leader or leader epoch.
type LeaderChanged struct {
	rillog.TopicPartition
	// Leader is -1 while the partition is offline.
	Leader, LeaderEpoch int32
}

// ISRChanged says that a partition has other replicas, or others in sync.
type ISRChanged struct {
	rillog.TopicPartition
	// Replicas begins with the preferred leader. ISR is sorted.
	Replicas, ISR []int32
}

func (BrokerJoined) isEvent()      {}
func (BrokerLeft) isEvent()        {}
func (ControllerChanged) isEvent() {}
func (TopicCreated) isEvent()      {}
func (TopicChanged) isEvent()      {}
func (TopicDeleted) isEvent()      {}
func (LeaderChanged) isEvent()     {}
func (ISRChanged) isEvent()        {}

// Events yields the cluster as this broker knows it, as if all of it were new, and
// then each change. It works on any broker, and includes internal topics.
//
// Nothing is queued for a reader, so a slow one delays nothing. It gets the
// difference between what it last saw and the present, without the steps between.
//
// The last pair has an error: that of ctx, rillog.ErrClosed once the broker has
// closed, or the reason why the cluster refuses the broker.
func (c *Controller) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		view := c.local.host.View
		emit := func(e Event) bool {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return false
			}
			return yield(e, nil)
		}
		seen, controller := new(metadata.Image), int32(metadata.NoBroker)
		for {
			// The membership is read first, since a session counts as synced only after its image is published.
			m, membershipChanged := view.WatchMembership()
			image, imageChanged := view.Watch()
			if m.Err != nil {
				yield(nil, m.Err)
				return
			}
			active := image.ControllerID
			if !m.Serving() {
				active = metadata.NoBroker
			}
			if !emitBrokers(seen, image, emit) || active != controller && !emit(ControllerChanged{active}) {
				return
			}
			for before, after := range image.ChangedTopics(seen) {
				if !emitTopic(before, after, emit) {
					return
				}
			}
			seen, controller = image, active
			select {
			case <-imageChanged:
			case <-membershipChanged:
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			}
		}
	}
}

// The emit functions report false once the reader has stopped.

func emitBrokers(before, after *metadata.Image, emit func(Event) bool) bool {
	for _, b := range before.Brokers {
		if !slices.Contains(after.Brokers, b) && !emit(BrokerLeft{b.ID}) {
			return false
		}
	}
	for _, b := range after.Brokers {
		if slices.Contains(before.Brokers, b) {
			continue
		}
		joined := BrokerJoined{ID: b.ID, Rack: b.Rack}
		if b.Host != "" {
			joined.Addr = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		}
		if !emit(joined) {
			return false
		}
	}
	return true
}

// emitTopic takes nil for a topic that does not exist.
func emitTopic(before, after *metadata.Topic, emit func(Event) bool) bool {
	if before != nil && (after == nil || after.ID != before.ID) {
		if !emit(TopicDeleted{before.Name, before.ID}) {
			return false
		}
		before = nil
	}
	if after == nil {
		return true
	}
	described := TopicCreated{after.Name, after.ID, len(after.Partitions), maps.Clone(after.Settings)}
	if before == nil {
		return emit(described) && emitPartitions(nil, after, emit)
	}
	same := len(before.Partitions) == len(after.Partitions) && maps.Equal(before.Settings, after.Settings)
	return (same || emit(TopicChanged(described))) && emitPartitions(before.Partitions, after, emit)
}

func emitPartitions(before []partition.State, t *metadata.Topic, emit func(Event) bool) bool {
	for i, p := range t.Partitions {
		tp, isNew := rillog.TopicPartition{Topic: t.Name, Partition: int32(i)}, i >= len(before)
		if isNew || !slices.Equal(p.Replicas, before[i].Replicas) || len(p.ISR) != len(before[i].ISR) || !within(p.ISR, before[i].ISR) {
			if !emit(ISRChanged{tp, slices.Clone(p.Replicas), slices.Sorted(slices.Values(p.ISR))}) {
				return false
			}
		}
		if isNew || p.Leader != before[i].Leader || p.LeaderEpoch != before[i].LeaderEpoch {
			if !emit(LeaderChanged{tp, p.Leader, p.LeaderEpoch}) {
				return false
			}
		}
	}
	return true
}
