package integration_test

import (
	"context"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/coordinators"
)

// machine is where a whole broker runs, one session after another.
type machine struct {
	coordinators.Store
	// apart puts the coordinator on a disk of its own.
	apart bool
	last  *broker.Broker
}

func (m *machine) open(t *testing.T, disk *simdisk.Disk) *broker.Broker {
	t.Helper()
	if m.last != nil {
		_ = m.last.Close(context.Background()) // its disk may be dead
	}
	if !m.apart {
		m.Disk = disk
	}
	b, err := broker.Open(t.Context(), broker.Config{Dir: "data", DisableAutoCreate: true, Coordinator: m.Open(t), FS: disk})
	require.NoError(t, err)
	t.Cleanup(func() { _ = b.Close(context.Background()) })
	m.last = b
	return b
}

// createWith creates a topic and sends to it at once, with no retry.
func createWith(t *testing.T, b *broker.Broker, topic controller.Topic, values ...string) {
	t.Helper()
	require.NoError(t, b.Controller().CreateTopic(t.Context(), topic))
	p, err := producer.New(b, producer.Config{Retries: producer.NoRetries})
	require.NoError(t, err)
	defer func() { require.NoError(t, p.Close(t.Context())) }()
	for _, v := range values {
		_, err := p.Send(t.Context(), rillog.Record{Topic: topic.Name, Value: []byte(v)})
		require.NoError(t, err)
	}
}

func sortedValues(t *testing.T, b *broker.Broker, topic string) (values []string, err error) {
	t.Helper()
	c, err := consumer.New(b, consumer.Config{Topics: []string{topic}})
	require.NoError(t, err)
	defer func() { require.NoError(t, c.Close(t.Context())) }()
	for rec, err := range c.CatchUp(t.Context()) {
		if err != nil {
			return nil, err
		}
		values = append(values, string(rec.Value))
	}
	slices.Sort(values)
	return values, nil
}

func requireValues(t *testing.T, b *broker.Broker, topic string, want ...string) {
	t.Helper()
	got, err := sortedValues(t, b, topic)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func filesOf(disk *simdisk.Disk, topic string) []string {
	return slices.DeleteFunc(disk.Files(), func(name string) bool { return !strings.Contains(name, "/"+topic+"-") })
}

func TestABrokerThatLosesPowerWhileCreatingHasTheWholeTopicOrNone(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, on coordinators.Backend, step int) bool {
		m := machine{Store: on.NewStore(uint64(step))}
		disk := m.Disk
		b := m.open(t, disk)
		orders := controller.Topic{Name: "orders", Partitions: 2}
		reboot := coordinators.PowerCut(disk, step)
		acknowledged := b.Controller().CreateTopic(t.Context(), orders) == nil
		disk, cut := reboot()

		b = m.open(t, disk)
		if err := b.Controller().CreateTopic(t.Context(), orders); err != nil || acknowledged {
			require.ErrorIs(t, err, rillog.ErrTopicExists, "step %d", step)
		}
		for i := range int32(2) {
			_, err := b.Partition("orders", i)
			require.NoError(t, err, "step %d", step)
		}
		return cut
	})
}

func TestABrokerThatLosesPowerWhileDeletingHasAllTheRecordsOrNone(t *testing.T) {
	coordinators.AtEveryStep(t, func(t *testing.T, on coordinators.Backend, step int) bool {
		m := machine{Store: on.NewStore(uint64(step))}
		disk := m.Disk
		b := m.open(t, disk)
		orders := controller.Topic{Name: "orders", Partitions: 2}
		createWith(t, b, orders, "a", "b")
		reboot := coordinators.PowerCut(disk, step)
		acknowledged := b.Controller().DeleteTopic(t.Context(), "orders") == nil
		disk, cut := reboot()

		b = m.open(t, disk)
		topics, err := b.Controller().ListTopics(t.Context())
		require.NoError(t, err)
		if len(topics) > 0 {
			require.False(t, acknowledged, "step %d", step)
			requireValues(t, b, "orders", "a", "b")
			return cut
		}
		require.Empty(t, filesOf(disk, "orders"), "step %d", step)
		createWith(t, b, orders, "new")
		requireValues(t, m.open(t, disk.PowerOff()), "orders", "new")
		return cut
	})
}

func TestAFullDiskStillOpensServesAndDeletes(t *testing.T) {
	coordinators.OnEachBackend(t, func(t *testing.T, on coordinators.Backend) {
		m := machine{Store: on.NewStore(1)}
		disk := m.Disk
		// Raft has no reserve: it waits for room to store its vote.
		if m.apart = on.Name == "raft"; m.apart {
			m.Disk = simdisk.New(2)
		}
		b := m.open(t, disk)
		createWith(t, b, controller.Topic{Name: "wide", Partitions: 1000})
		createWith(t, b, controller.Topic{Name: "orders"}, "a")
		for range 3 {
			require.NoError(t, b.Close(t.Context()))
			disk.SetCapacity(disk.Used())
			b = m.open(t, disk)
			requireValues(t, b, "orders", "a")
		}
		require.NoError(t, b.Controller().DeleteTopic(t.Context(), "orders"))
		assert.Empty(t, filesOf(disk, "orders"))
	})
}

func TestADamagedTopicStopsNoOtherAndCanBeDeleted(t *testing.T) {
	coordinators.OnEachBackend(t, func(t *testing.T, on coordinators.Backend) {
		m := machine{Store: on.NewStore(1)}
		disk := m.Disk
		b := m.open(t, disk)
		createWith(t, b, controller.Topic{Name: "bad"}, "a")
		createWith(t, b, controller.Topic{Name: "good"}, "b")
		require.NoError(t, b.Close(t.Context()))
		for _, name := range filesOf(disk, "bad") {
			if path.Ext(name) == ".log" {
				require.NoError(t, disk.Remove(name))
			}
		}

		b = m.open(t, disk)
		requireValues(t, b, "good", "b")
		_, err := sortedValues(t, b, "bad")
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		require.NoError(t, b.Controller().DeleteTopic(t.Context(), "bad"))
		createWith(t, b, controller.Topic{Name: "bad"}, "new")
		requireValues(t, b, "bad", "new")
	})
}
