package group

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// The requests below take effect in the order of the calls, and leave all waiting
// to what they return. They keep their arguments, and their answers share memory
// with the group: neither may be changed.

// Join is answered when the next generation begins.
func (c *Coordinator) Join(ctx context.Context, req Join) statelog.Wait[Joined] {
	// Such a worker would run the jobs that the queue has taken into its log.
	if queue, ok := kafka.QueueOfGroup(req.Group); ok && req.ClientID == kafka.OldQueueClientID && c.host.View.Image().Topic(kafka.QueueLog(queue)) != nil {
		c.host.Logger.Warn("refused a worker of the first release, since the broker now runs its queue; upgrade its program", "queue", queue, "host", req.ClientHost)
		return statelog.Refuse[Joined](rillog.ErrUnsupportedVersion)
	}
	return callAsMember(ctx, c, req.Group, func(m *machine, reply func(Joined, error)) { m.join(req, reply) })
}

// Sync is answered when the leader's assignments are stored.
func (c *Coordinator) Sync(ctx context.Context, req Sync) statelog.Wait[Synced] {
	return callAsMember(ctx, c, req.Group, func(m *machine, reply func(Synced, error)) { m.sync(req, reply) })
}

// Heartbeat extends a session. ErrRebalanceInProgress tells the member to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, claim Membership) statelog.Wait[struct{}] {
	return callAsMember(ctx, c, claim.Group, func(m *machine, reply func(struct{}, error)) { fail(reply, m.heartbeat(claim)) })
}

// ConsumerHeartbeat joins, stays in or leaves a group by the consumer protocol.
func (c *Coordinator) ConsumerHeartbeat(ctx context.Context, req ConsumerHeartbeat) statelog.Wait[ConsumerAssignment] {
	// This comes first, since a broker without metadata does not know the feature level.
	if _, err := c.Partition(req.Group); err != nil {
		return statelog.Refuse[ConsumerAssignment](err)
	}
	prepared, err := req.prepare(c.host.View.Image())
	if err != nil {
		return statelog.Refuse[ConsumerAssignment](err)
	}
	return callAsMember(ctx, c, req.Group, func(m *machine, reply func(ConsumerAssignment, error)) { m.consumerHeartbeat(prepared, reply) })
}

// Leave removes members, with an error for each.
func (c *Coordinator) Leave(ctx context.Context, id string, leavers []Identity) statelog.Wait[[]error] {
	return callAsMember(ctx, c, id, func(m *machine, reply func([]error, error)) { m.leave(id, leavers, reply) })
}

// Commit is answered when the offsets are durable, with an error for each.
func (c *Coordinator) Commit(ctx context.Context, req Commit) statelog.Wait[[]error] {
	return call(ctx, c, req.Group, func(m *machine, reply func([]error, error)) { m.commit(req, reply) })
}

// Offsets gives the committed offsets of partitions, in their order. With nil it
// gives all that the group has, sorted. With stable, it marks those that a transaction may change.
// A reader that is no member has no id, and a negative generation.
func (c *Coordinator) Offsets(ctx context.Context, reader Membership, partitions []rillog.TopicPartition, stable bool) statelog.Wait[[]Offset] {
	return call(ctx, c, reader.Group, func(m *machine, reply func([]Offset, error)) {
		if err := m.checkReader(reader); err != nil {
			fail(reply, err)
			return
		}
		m.fetch(reader.Group, partitions, stable, reply)
	})
}

// DeleteOffsets removes offsets that no member uses, with an error for each partition.
func (c *Coordinator) DeleteOffsets(ctx context.Context, id string, partitions []rillog.TopicPartition) statelog.Wait[[]error] {
	return callAsMember(ctx, c, id, func(m *machine, reply func([]error, error)) { m.deleteOffsets(id, partitions, reply) })
}

// Delete removes an empty group with its offsets.
func (c *Coordinator) Delete(ctx context.Context, id string) statelog.Wait[struct{}] {
	return call(ctx, c, id, func(m *machine, reply func(struct{}, error)) { m.deleteGroup(id, reply) })
}

// Describe gives state Dead for a group that does not exist, or is not classic.
func (c *Coordinator) Describe(ctx context.Context, id string) statelog.Wait[Description] {
	return call(ctx, c, id, func(m *machine, reply func(Description, error)) { reply(m.describe(id), nil) })
}

// DescribeConsumers fails with ErrGroupNotFound unless the group is on the consumer protocol.
func (c *Coordinator) DescribeConsumers(ctx context.Context, id string) statelog.Wait[ConsumerGroupDescription] {
	return callAsMember(ctx, c, id, func(m *machine, reply func(ConsumerGroupDescription, error)) { reply(m.describeConsumers(id)) })
}

// List gives the groups that this broker coordinates, without their members.
func (c *Coordinator) List(ctx context.Context) statelog.Wait[[]Description] {
	return statelog.Collect(ctx, c.runtime, (*machine).list)
}

// End is answered when a transaction's marker is committed in a partition of the offsets topic.
func (c *Coordinator) End(ctx context.Context, partition int32, end partition.MarkerRequest) statelog.Wait[struct{}] {
	return statelog.Call(ctx, c.runtime, partition, func(m *machine, reply func(struct{}, error)) { m.end(end, reply) })
}

func call[R any](ctx context.Context, c *Coordinator, id string, op func(*machine, func(R, error))) statelog.Wait[R] {
	tp, err := c.Partition(id)
	if err != nil {
		return statelog.Refuse[R](err)
	}
	return statelog.Call(ctx, c.runtime, tp.Partition, op)
}

// callAsMember refuses the empty id, which Kafka still allows for offsets.
func callAsMember[R any](ctx context.Context, c *Coordinator, id string, op func(*machine, func(R, error))) statelog.Wait[R] {
	if id == "" {
		return statelog.Refuse[R](fmt.Errorf("%w: it is empty", rillog.ErrInvalidGroupID))
	}
	return call(ctx, c, id, op)
}

func checkID(id string) error {
	if len(id) > maxName {
		return fmt.Errorf("%w: it is %d bytes long, and the limit is %d", rillog.ErrInvalidGroupID, len(id), maxName)
	}
	return nil
}
