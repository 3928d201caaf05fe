package brokertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/backoff"
	"github.com/rillog/rillog/internal/shutdown"
)

// Await waits until done reports true. If that takes over a minute and four
// session timeouts, it fails the test with what it was waiting for.
func (c *Cluster) Await(what string, done func() bool) {
	c.t.Helper()
	c.await(what, func() error {
		if done() {
			return nil
		}
		return errors.New("it has not happened")
	})
}

func (c *Cluster) await(what string, check func() error) {
	c.t.Helper()
	deadline := time.Now().Add(c.waitTimeout())
	retry := backoff.Exponential{First: time.Millisecond, Max: 100 * time.Millisecond}
	for try := 0; ; try++ {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.must(err, "waited %v for %s", c.waitTimeout(), what)
		}
		time.Sleep(retry.Delay(try))
	}
}

// CreateTopic creates a topic, and waits until the cluster has settled.
func (c *Cluster) CreateTopic(topic admin.Topic) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, c.waitTimeout())
	defer cancel()
	c.must(c.Broker(c.Controller()).Controller().CreateTopic(ctx, topic), "create a topic")
	c.Settle()
}

// Controller waits until the healthy brokers agree on one of them as the
// controller, and returns it. A broker is healthy if it is running, not paused,
// not cut off from the coordinator, and has a working disk.
func (c *Cluster) Controller() (id int32) {
	c.t.Helper()
	c.await("a controller", func() error {
		views, err := c.views()
		if err != nil {
			return err
		}
		id, err = c.agree(views, "the controller", func(v view) int32 { return v.ControllerID }, c.connected)
		return err
	})
	return id
}

// Leader waits until the healthy brokers agree on one of them as the leader of
// a partition, and returns it.
func (c *Cluster) Leader(topic string, partition int32) (id int32) {
	c.t.Helper()
	c.await(fmt.Sprintf("a leader of %s-%d", topic, partition), func() error {
		views, err := c.views()
		if err != nil {
			return err
		}
		id, err = c.agree(views, "the leader", func(v view) int32 { return v.partition(topic, partition).Leader }, c.healthy)
		return err
	})
	return id
}

// Settle waits until the healthy brokers agree on the controller, the members
// and every partition, the dead are out of the cluster, and each partition has
// a healthy leader whose healthy followers are in sync and level with it, and
// which serves reads if they are enough. A partition may stay without a leader
// while any of its replicas is unhealthy.
// Heal cuts between healthy brokers first, or it may never be so.
func (c *Cluster) Settle() {
	c.t.Helper()
	targets := targetWatermarks{}
	c.await("the cluster to settle", func() error { return c.checkSettled(targets) })
}

// targetWatermarks holds the high watermark that each leader had when its ISR was first seen full.
// Followers must reach that one, since under steady writes they never have the latest.
type targetWatermarks map[leaderTerm]int64

type leaderTerm struct {
	topic            string
	partition, epoch int32
}

// connected reports whether the broker can be expected to have a session.
func (c *Cluster) connected(id int32) bool {
	m := c.find(id)
	return m != nil && m.process != nil && !m.paused && !m.coordinatorCut && (!c.usesRaft() || !m.drive.broken())
}

func (c *Cluster) healthy(id int32) bool { return c.connected(id) && !c.find(id).drive.broken() }

// view is what one broker tells clients.
type view struct {
	id int32
	*kmsg.MetadataResponse
	partitions map[string][]kmsg.MetadataResponseTopicPartition
}

func (v view) partition(topic string, index int32) kmsg.MetadataResponseTopicPartition {
	if all := v.partitions[topic]; index >= 0 && int(index) < len(all) {
		return all[index]
	}
	return kmsg.MetadataResponseTopicPartition{Leader: -1}
}

// views asks every healthy broker, in this process.
func (c *Cluster) views() (views []view, err error) {
	for _, id := range c.IDs() {
		if !c.healthy(id) {
			continue
		}
		v := view{id: id, partitions: map[string][]kmsg.MetadataResponseTopicPartition{}}
		if v.MetadataResponse, err = c.metadata(id); err != nil {
			return nil, fmt.Errorf("broker %d: %w", id, err)
		}
		for _, t := range v.Topics {
			v.partitions[*t.Topic] = t.Partitions
		}
		views = append(views, v)
	}
	if len(views) == 0 {
		return nil, errors.New("no broker is healthy")
	}
	return views, nil
}

func (c *Cluster) metadata(id int32) (*kmsg.MetadataResponse, error) {
	b := c.Broker(id)
	ctx, cancel := context.WithTimeout(c.ctx, time.Second)
	defer cancel()
	if err := b.Ready(ctx); err != nil {
		return nil, err
	}
	link, err := b.Dialer().Dial(ctx, rillog.Node{ID: id}, "brokertest")
	if err != nil {
		return nil, err
	}
	defer func() { _ = link.Close() }()
	reply, err := link.Send(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil, err
	}
	resp, err := reply(ctx)
	metadata, _ := resp.(*kmsg.MetadataResponse)
	return metadata, err
}

func (c *Cluster) agree(views []view, role string, holder func(view) int32, fit func(int32) bool) (int32, error) {
	id := holder(views[0])
	for _, v := range views {
		if other := holder(v); other != id {
			return id, fmt.Errorf("broker %d takes %d for %s, and broker %d takes %d", views[0].id, id, role, v.id, other)
		}
	}
	if !fit(id) {
		return id, fmt.Errorf("%s is %d, which is not healthy", role, id)
	}
	return id, nil
}

func (c *Cluster) checkSettled(targets targetWatermarks) error {
	views, err := c.views()
	if err != nil {
		return err
	}
	if _, err := c.agree(views, "the controller", func(v view) int32 { return v.ControllerID }, c.connected); err != nil {
		return err
	}
	for _, v := range views {
		if err := c.checkMembers(v); err != nil {
			return err
		}
		if len(v.partitions) != len(views[0].partitions) {
			return fmt.Errorf("brokers %d and %d know different topics", views[0].id, v.id)
		}
	}
	for topic, partitions := range views[0].partitions {
		for _, p := range partitions {
			if err := c.checkPartitionSettled(views, targets, topic, p); err != nil {
				return fmt.Errorf("%s-%d (leader %d, replicas %v, ISR %v): %w", topic, p.Partition, p.Leader, p.Replicas, p.ISR, err)
			}
		}
	}
	return nil
}

func (c *Cluster) checkMembers(v view) error {
	for _, m := range c.machines {
		listed := slices.ContainsFunc(v.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == m.id })
		gone := m.process == nil || m.paused || m.coordinatorCut
		if listed && gone || !listed && c.healthy(m.id) {
			return fmt.Errorf("broker %d has yet to hear whether broker %d is alive", v.id, m.id)
		}
	}
	return nil
}

func (c *Cluster) checkPartitionSettled(views []view, targets targetWatermarks, topic string, p kmsg.MetadataResponseTopicPartition) error {
	for _, v := range views {
		if q := v.partition(topic, p.Partition); q.Leader != p.Leader || q.LeaderEpoch != p.LeaderEpoch || !slices.Equal(q.ISR, p.ISR) || !slices.Equal(q.Replicas, p.Replicas) {
			return fmt.Errorf("broker %d sees leader %d, replicas %v and ISR %v", v.id, q.Leader, q.Replicas, q.ISR)
		}
	}
	healthy := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !c.healthy(id) })
	switch {
	case p.Leader < 0 && len(healthy) < len(p.Replicas), len(healthy) == 0:
		return nil
	case !c.healthy(p.Leader):
		return errors.New("it has no healthy leader")
	}
	leader, err := c.Broker(p.Leader).Partition(topic, p.Partition)
	if err != nil {
		return err
	}
	committed, key := leader.Offsets().HighWatermark, leaderTerm{topic, p.Partition, p.LeaderEpoch}
	if target, set := targets[key]; set {
		committed = min(target, committed)
	}
	if !slices.ContainsFunc(healthy, func(id int32) bool { return !slices.Contains(p.ISR, id) }) {
		targets[key] = committed
	}
	for _, id := range healthy {
		replica, err := c.Broker(id).Partition(topic, p.Partition)
		switch {
		case err != nil:
			return err
		case !slices.Contains(p.ISR, id):
			return fmt.Errorf("replica %d is out of sync", id)
		case replica.LeaderEpoch() != p.LeaderEpoch:
			return fmt.Errorf("replica %d is in leader epoch %d, not %d", id, replica.LeaderEpoch(), p.LeaderEpoch)
		case replica.Offsets().HighWatermark < committed:
			return fmt.Errorf("replica %d has the high watermark %d, not %d", id, replica.Offsets().HighWatermark, committed)
		}
	}
	// Below the minimum the high watermark stands still, so a new leader may wait for good.
	if len(p.ISR) >= leader.MinISR() {
		for _, err := range leader.Read(shutdown.Expired(c.ctx), committed) { // expired, so that it reads no disk
			if errors.Is(err, rillog.ErrOffsetNotAvailable) {
				return err
			}
		}
	}
	return nil
}
