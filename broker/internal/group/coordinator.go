// Package group coordinates consumer groups by Kafka's classic protocol and by its
// consumer protocol (KIP-848), and keeps their offsets.
//
// The deciding is done by a machine for each partition of the offsets topic,
// which takes time and messages and has no goroutine, clock or disk of its own.
// Package statelog runs those machines, and Coordinator routes requests to them.
package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// Host is what a Coordinator needs of its broker.
type Host struct {
	BrokerID   int32
	Logger     *slog.Logger
	View       *metadata.View
	Replicas   statelog.Replicas
	Controller controller.Caller
	// Clock gives the time of day. Nil means time.Now.
	Clock func() time.Time
	// HasLog, if set, reports whether this broker stores a log of that topic, known to the metadata or not.
	HasLog func(rillog.TopicPartition, rillog.TopicID) bool
}

// Coordinator serves the groups whose partition of the offsets topic this broker
// leads. It is safe for concurrent use.
type Coordinator struct {
	host    Host
	topic   statelog.Topic
	runtime *statelog.Runtime[*machine]
}

// New must precede the broker's first roles. It starts nothing until the broker
// leads a partition of the offsets topic.
func New(ctx context.Context, cfg Config, host Host) (*Coordinator, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if host.Logger == nil {
		host.Logger = slog.New(slog.DiscardHandler)
	}
	c := &Coordinator{host: host, topic: statelog.Topic{Name: kafka.OffsetsTopic, View: host.View, Controller: host.Controller}}
	env := &environment{
		Config: cfg.WithDefaults(), logger: host.Logger, process: newProcess(host.BrokerID),
		image: host.View.Image, topicID: c.topicID, hasLog: host.HasLog, unique: rand.Text,
		hasMetadata: func() bool { return host.View.Image().Topic(kafka.OffsetsTopic) != nil },
	}
	env.groupCounter = &groupCounter{limit: env.MaxCount, logger: host.Logger, led: func() []int32 { return c.runtime.Partitions() }}
	c.runtime = statelog.New(ctx, statelog.Config[*machine]{
		Topic: kafka.OffsetsTopic, Logger: host.Logger, Clock: host.Clock,
		New:    func(partition, _ int32) *machine { return newMachine(env, partition) },
		Loaded: c.refreshImage,
		Open: func(partition, leaderEpoch int32) (statelog.Log, error) {
			log, err := host.Replicas.Log(rillog.TopicPartition{Topic: kafka.OffsetsTopic, Partition: partition}, leaderEpoch)
			if cfg.OffsetsInCoordinator {
				log = &coordinatorOffsetsLog{host: host, groups: log, leadership: controller.GroupLeadership{Partition: partition, LeaderEpoch: leaderEpoch}}
			}
			return log, err
		},
	})
	host.Replicas.Observe(kafka.OffsetsTopic, c.runtime.Lead)
	return c, nil
}

// refreshImage runs after a load. The last coordinator may have had newer metadata, and a
// topic that this broker does not know yet must not be treated as deleted.
func (c *Coordinator) refreshImage(ctx context.Context, m *machine) error {
	if !m.hasOffsetsOfUnknownTopics() && !m.hasOutdatedAssignments() {
		return nil
	}
	if err := statelog.RefreshView(ctx, c.host.Controller, c.host.BrokerID); err != nil {
		return fmt.Errorf("learn which topics exist: %w", err)
	}
	return nil
}

// Close answers the requests that wait, and all later ones, with ErrNotCoordinator.
func (c *Coordinator) Close(ctx context.Context) error { return c.runtime.Close(ctx) }

// Find returns a group's coordinator. The first call creates the offsets topic.
func (c *Coordinator) Find(ctx context.Context, id string) (metadata.Broker, error) {
	if err := checkID(id); err != nil {
		return metadata.Broker{}, err
	}
	return c.topic.Find(ctx, id)
}

// Partition gives the partition of the offsets topic that holds a group.
func (c *Coordinator) Partition(id string) (rillog.TopicPartition, error) {
	if err := checkID(id); err != nil {
		return rillog.TopicPartition{}, err
	}
	return c.topic.Partition(id)
}

// EnsurePartition is Partition, but creates the offsets topic if need be.
func (c *Coordinator) EnsurePartition(ctx context.Context, id string) (rillog.TopicPartition, error) {
	if err := checkID(id); err != nil {
		return rillog.TopicPartition{}, err
	}
	return c.topic.EnsurePartition(ctx, id)
}

// TopicName is empty for an id that no topic has.
func (c *Coordinator) TopicName(id rillog.TopicID) string {
	if topic := c.host.View.Image().TopicByID(id); topic != nil {
		return topic.Name
	}
	return ""
}

// TopicID is zero for a name that no topic has.
func (c *Coordinator) TopicID(name string) rillog.TopicID {
	id, _ := c.topicID(rillog.TopicPartition{Topic: name})
	return id
}

func (c *Coordinator) topicID(tp rillog.TopicPartition) (rillog.TopicID, bool) {
	image := c.host.View.Image()
	if _, ok := image.Partition(tp); !ok {
		return rillog.TopicID{}, false
	}
	return image.Topic(tp.Topic).ID, true
}
