package statelog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unicode/utf16"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
)

// RefreshView waits until the broker's View is current, so that a topic which it lacks is known to be deleted.
// Its leaders may still be former ones: see [controller.OpAwaitTopic].
func RefreshView(ctx context.Context, via controller.Caller, broker int32) error {
	if _, err := controller.OpConfirm.Call(ctx, via, struct{}{}); err != nil {
		return err
	}
	_, err := controller.OpAwaitApplied.Call(ctx, via, broker)
	return err
}

// Topic places keys, such as group ids, on the partitions of an internal topic.
type Topic struct {
	Name       string
	View       *metadata.View
	Controller controller.Caller
}

func (t Topic) ensure(ctx context.Context) (*metadata.Topic, error) {
	if topic := t.View.Image().Topic(t.Name); topic != nil {
		return topic, nil
	}
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	topic, err := controller.OpEnsureInternalTopic.Call(ctx, t.Controller, t.Name)
	if err != nil {
		return nil, fmt.Errorf("%w: create %s: %w", rillog.ErrCoordinatorNotAvailable, t.Name, err)
	}
	return topic, nil
}

// EnsurePartition is Partition, but creates the topic if need be.
func (t Topic) EnsurePartition(ctx context.Context, key string) (rillog.TopicPartition, error) {
	if _, err := t.ensure(ctx); err != nil {
		return rillog.TopicPartition{}, err
	}
	return t.Partition(key)
}

// Find returns the broker that coordinates a key. The first call creates the topic.
func (t Topic) Find(ctx context.Context, key string) (metadata.Broker, error) {
	topic, err := t.ensure(ctx)
	if err != nil {
		return metadata.Broker{}, err
	}
	partition := PartitionOf(key, len(topic.Partitions))
	broker, ok := t.View.Image().Broker(topic.Partitions[partition].Leader)
	if !ok {
		return metadata.Broker{}, fmt.Errorf("%w: %s-%d has no leader", rillog.ErrCoordinatorNotAvailable, t.Name, partition)
	}
	return broker, nil
}

// Partition fails with ErrNotCoordinator until the broker knows of the topic.
func (t Topic) Partition(key string) (rillog.TopicPartition, error) {
	topic := t.View.Image().Topic(t.Name)
	if topic == nil {
		return rillog.TopicPartition{}, rillog.ErrNotCoordinator
	}
	return rillog.TopicPartition{Topic: t.Name, Partition: PartitionOf(key, len(topic.Partitions))}, nil
}

// PartitionOf places a key as Kafka does, by Java's String.hashCode.
func PartitionOf(key string, partitions int) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(partitions)
}

// Collect joins what each of the broker's machines lists.
func Collect[M Machine, R any](ctx context.Context, r *Runtime[M], list func(M) []R) Wait[[]R] {
	var waits []Wait[[]R]
	for _, partition := range r.Partitions() {
		waits = append(waits, Call(ctx, r, partition, func(m M, reply func([]R, error)) { reply(list(m), nil) }))
	}
	return func(ctx context.Context) ([]R, error) {
		var all []R
		for _, wait := range waits {
			some, err := wait(ctx)
			// The partition is being loaded again, here or elsewhere.
			if errors.Is(err, rillog.ErrNotCoordinator) {
				err = rillog.ErrCoordinatorLoading
			}
			if err != nil {
				return nil, err
			}
			all = append(all, some...)
		}
		return all, nil
	}
}

// CoordinatorError puts first a code that a coordinator's clients retry, since
// they treat those of storage and replication as fatal.
func CoordinatorError(err error) error {
	switch {
	case err == nil:
		return nil
	case errcode.IsAny(err, rillog.ErrNotLeader, rillog.ErrFencedLeaderEpoch, rillog.ErrNotCoordinator, rillog.ErrClosed):
		return fmt.Errorf("%w: %w", rillog.ErrNotCoordinator, err)
	}
	return fmt.Errorf("%w: %w", rillog.ErrCoordinatorNotAvailable, err)
}
