package broker_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/simnet"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// shared is a tree that brokers join, and a network for those with listeners.
type shared struct {
	t    *testing.T
	tree *watch.Coordinator
	net  *simnet.Network
}

func withSharedTree(t *testing.T, test func(t *testing.T, s shared)) {
	synctest.Test(t, func(t *testing.T) {
		tree, err := watch.Open(t.Context(), watch.Config{Dir: "/tree", FS: simdisk.New(1)})
		require.NoError(t, err)
		closeAtEnd(t, tree)
		test(t, shared{t, tree, simnet.New()})
	})
}

func (s shared) handle() coordinator.Coordinator {
	h, err := s.tree.Share()
	require.NoError(s.t, err)
	return h
}

// foreign is a handle as a backend in another process would give it.
type foreign struct {
	coordinator.Coordinator
	info coordinator.Info
}

func (f foreign) Describe() coordinator.Info { return f.info }

func (s shared) foreign(info coordinator.Info) coordinator.Coordinator {
	return foreign{s.handle(), info}
}

// open gives the broker a listener if it has a machine's name.
func (s shared) open(disk *simdisk.Disk, id int32, coord coordinator.Coordinator, machine string) (*broker.Broker, error) {
	cfg := broker.Config{Dir: dir, FS: disk, ID: id, Coordinator: coord, Groups: broker.Groups{OffsetsPartitions: 2}}
	host := s.net.Boot(machine)
	if machine != "" {
		var err error
		cfg.Listener, err = host.Listen(net.JoinHostPort(machine, "9092"))
		require.NoError(s.t, err)
	}
	cfg.Dial = host.Dial
	b, err := broker.Open(s.t.Context(), cfg)
	if err == nil {
		closeAtEnd(s.t, b)
	}
	return b, err
}

func (s shared) mustOpen(disk *simdisk.Disk, id int32, coord coordinator.Coordinator, machine string) *broker.Broker {
	s.t.Helper()
	b, err := s.open(disk, id, coord, machine)
	require.NoError(s.t, err)
	return b
}

func TestBrokersThatShareATreeNeedNoListenerAndOutlastEachOther(t *testing.T) {
	withSharedTree(t, func(t *testing.T, s shared) {
		disks, brokers := map[int32]*simdisk.Disk{}, map[int32]*broker.Broker{}
		for id := int32(1); id <= 3; id++ {
			disks[id] = simdisk.New(1)
			brokers[id] = s.mustOpen(disks[id], id, s.handle(), "")
		}
		own := brokers[3]
		require.NoError(t, own.Controller().CreateTopic(t.Context(), controller.Topic{Name: "orders", Partitions: 3}))
		p, sent := newProducer(t, own), stored{}
		for _, id := range []int32{1, 2} {
			sent.add(send(t, p, "orders", 6, 10))
			require.NoError(t, brokers[id].Close(t.Context()))
			sent.add(send(t, p, "orders", 6, 20))
			brokers[id] = s.mustOpen(disks[id], id, s.handle(), "")
			require.Eventually(t, func() bool {
				now, err := own.Controller().Stats(t.Context())
				return err == nil && now.UnderReplicatedPartitions == 0
			}, time.Minute, 100*time.Millisecond)
		}
		assert.Equal(t, sent, read(t, brokers[1], "orders", "billing"))

		require.NoError(t, own.Close(t.Context()))
		_, err := p.Send(t.Context(), rillog.Record{Topic: "orders"})
		require.ErrorIs(t, err, rillog.ErrClosed)
	})
}

func TestABrokerThatOthersCannotReachIsRefused(t *testing.T) {
	t.Run("as a newcomer", func(t *testing.T) {
		withSharedTree(t, func(t *testing.T, s shared) {
			first := s.mustOpen(simdisk.New(1), 1, s.foreign(coordinator.Info{}), "one")
			_, err := s.open(simdisk.New(2), 2, s.foreign(coordinator.Info{}), "")
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, "broker 2 has no listener")
			send(t, newProducer(t, first), "orders", 1, 10)
		})
	})
	t.Run("or else keeps newcomers out", func(t *testing.T) {
		withSharedTree(t, func(t *testing.T, s shared) {
			first := s.mustOpen(simdisk.New(1), 1, s.foreign(coordinator.Info{}), "")
			sent := send(t, newProducer(t, first), "orders", 1, 10)
			_, err := s.open(simdisk.New(2), 2, s.foreign(coordinator.Info{}), "two")
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, "broker 1, which has no listener")
			sent.add(send(t, newProducer(t, first), "orders", 1, 10))
			assert.Equal(t, sent, read(t, first, "orders", ""))
		})
	})
	t.Run("or says so when its address is wrong", func(t *testing.T) {
		withSharedTree(t, func(t *testing.T, s shared) {
			s.mustOpen(simdisk.New(1), 1, s.handle(), "one")
			listener, err := s.net.Boot("two").Listen("two:9092")
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			_, err = broker.Open(ctx, broker.Config{Dir: dir, ID: 2, Coordinator: s.handle(), Listener: listener, AdvertisedAddr: "typo:9092", FS: simdisk.New(2)})
			require.ErrorContains(t, err, "no controller has reached it at typo:9092")
		})
	})
}

// refusal is the error of Open, or on a backend that Open does not wait for that of Ready.
func (s shared) refusal(disk *simdisk.Disk, id int32, info coordinator.Info) error {
	b, err := s.open(disk, id, s.foreign(info), "newcomer")
	if !info.WaitsForPeers {
		return err
	}
	require.NoError(s.t, err)
	err = b.Ready(s.t.Context())
	_, callErr := b.Controller().ListTopics(s.t.Context())
	assert.Equal(s.t, errcode.Of(err), errcode.Of(callErr))
	synctest.Wait()
	return err
}

func TestAnIDInUseIsRefusedAndItsOwnerKeepsIt(t *testing.T) {
	for _, info := range []coordinator.Info{{}, {WaitsForPeers: true}} {
		withSharedTree(t, func(t *testing.T, s shared) {
			disk := simdisk.New(1)
			owner := s.mustOpen(disk, 1, s.handle(), "one")
			sent := send(t, newProducer(t, owner), "orders", 2, 10)
			_, err := s.open(simdisk.New(2), 1, s.handle(), "")
			require.ErrorIs(t, err, coordinator.ErrDuplicateMember)
			err = s.refusal(simdisk.New(2), 1, info)
			require.ErrorIs(t, err, coordinator.ErrDuplicateMember)
			require.ErrorContains(t, err, "broker 1")

			require.NoError(t, owner.Close(t.Context()))
			time.Sleep(time.Minute)
			assert.Equal(t, sent, read(t, s.mustOpen(disk, 1, s.handle(), "one"), "orders", ""))
		})
	}
}

func TestAnotherClustersDirectoryIsRefusedAndTakesNoCommands(t *testing.T) {
	for _, info := range []coordinator.Info{{Name: "zookeeper"}, {Name: "raft", WaitsForPeers: true}} {
		withSharedTree(t, func(t *testing.T, s shared) {
			// This cluster has a deletion pending for a broker 7, of a topic of the same name.
			first := s.mustOpen(simdisk.New(1), 1, s.handle(), "one")
			seventh := s.mustOpen(simdisk.New(2), 7, s.handle(), "seven")
			createTopic(t, first, "orders", nil)
			require.NoError(t, seventh.Close(t.Context()))
			require.NoError(t, first.Controller().DeleteTopic(t.Context(), "orders"))

			disk, sent := usedDisk(t)
			files := disk.Files()
			err := s.refusal(disk, 7, info)
			require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
			require.ErrorContains(t, err, "last used with the watch coordinator, and is now given "+info.Name)
			synctest.Wait()
			assert.Equal(t, 1, stats(t, first).Brokers, "the refused broker is still a member")
			assert.Subset(t, disk.Files(), files)
			assert.Equal(t, sent, read(t, open(t, disk.Kill(), broker.Config{}), "orders", ""))
		})
	}
}

func TestADirectoryOfRaftIsNotGivenAnEmbeddedCoordinator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		onRaft := func() *broker.Broker {
			coord, err := raft.Open(t.Context(), raft.Config{Dir: "/raft", FS: disk})
			require.NoError(t, err)
			b := open(t, disk, broker.Config{Coordinator: coord})
			return b
		}
		b := onRaft()
		sent := send(t, newProducer(t, b), "orders", 2, 10)
		require.NoError(t, b.Close(t.Context()))
		require.ErrorIs(t, b.Ready(t.Context()), rillog.ErrClosed)

		files := disk.Files()
		_, err := tryOpen(t, disk, broker.Config{})
		require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
		require.ErrorContains(t, err, "on a raft coordinator, but none is given")
		assert.Equal(t, files, disk.Files())

		b = onRaft()
		_, err = b.Partition("orders", 0)
		require.NoError(t, err, "Open returned before a lone voter was ready")
		assert.Equal(t, sent, read(t, b, "orders", ""))
	})
}

func TestACoordinatorsNameMustFitTheIdentityFile(t *testing.T) {
	withSharedTree(t, func(t *testing.T, s shared) {
		disk := simdisk.New(1)
		for _, name := range []string{"my store", "a\nb", strings.Repeat("x", 65)} {
			_, err := s.open(disk, 1, s.foreign(coordinator.Info{Name: name}), "")
			require.ErrorIs(t, err, rillog.ErrInvalidConfig)
			require.ErrorContains(t, err, "the coordinator's name")
		}
		for range 2 {
			b := s.mustOpen(disk, 1, s.foreign(coordinator.Info{Name: "etcd-3.5"}), "")
			require.NoError(t, b.Close(t.Context()))
		}
	})
}
