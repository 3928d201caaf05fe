package broker_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/internal/simnet"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// raftMachines is three machines that are each other's Raft peers.
type raftMachines struct {
	t       *testing.T
	net     *simnet.Network
	raftDir string
}

// boot opens a machine's Raft node, and returns how to open its broker.
func (c raftMachines) boot(id int32, disk *simdisk.Disk) (openBroker func() *broker.Broker) {
	name, peers := fmt.Sprint("n", id), map[int32]string{1: "n1:9093", 2: "n2:9093", 3: "n3:9093"}
	host := c.net.Boot(name)
	ctx := c.t.Context()
	forNodes, err := host.Listen(peers[id])
	require.NoError(c.t, err)
	node, err := raft.Open(ctx, raft.Config{Dir: c.raftDir, ID: id, Peers: peers, Listener: forNodes, FS: disk, Dial: host.Dial})
	require.NoError(c.t, err)
	closeAtEnd(c.t, node)
	return func() *broker.Broker {
		listener, err := host.Listen(name + ":9092")
		require.NoError(c.t, err)
		b, err := broker.Open(ctx, broker.Config{Dir: dir, ID: id, Coordinator: node, Listener: listener, FS: disk, Dial: host.Dial})
		require.NoError(c.t, err)
		closeAtEnd(c.t, b)
		return b
	}
}

func readyWithinAMinute(t *testing.T, b interface{ Ready(context.Context) error }) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return b.Ready(ctx)
}

func TestABrokerWithDataNeverHelpsToFormARaftCluster(t *testing.T) {
	for _, c := range []struct {
		id      int32
		raftDir string
		// pause lies between opening the node and its broker.
		pause time.Duration
	}{
		{1, "/elsewhere/raft", time.Second},
		{3, "/elsewhere/raft", time.Second},
		{2, dir + "/raft", time.Minute},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk, machines := simdisk.New(1), raftMachines{t, simnet.New(), c.raftDir}
				lone := open(t, disk, broker.Config{ID: c.id})
				sent := send(t, newProducer(t, lone), "orders", 2, 10)
				require.NoError(t, lone.Close(t.Context()))

				var empty []*broker.Broker
				for id := int32(1); id <= 3; id++ {
					if id != c.id {
						openBroker := machines.boot(id, simdisk.New(2))
						empty = append(empty, openBroker())
					}
				}
				openBroker := machines.boot(c.id, disk)
				time.Sleep(c.pause)
				grown := openBroker()
				err := readyWithinAMinute(t, grown)
				require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
				require.ErrorContains(t, err, "rillog migrate")
				for _, b := range empty {
					require.ErrorIs(t, readyWithinAMinute(t, b), context.DeadlineExceeded)
				}
				require.NoError(t, grown.Close(t.Context()))
				require.Equal(t, sent, read(t, open(t, disk, broker.Config{}), "orders", ""))
			})
		})
	}
}

func TestRaftNodesWithoutBrokersFormACluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machines := raftMachines{t, simnet.New(), "/raft"}
		machines.boot(1, simdisk.New(1))
		machines.boot(2, simdisk.New(2))
		openBroker := machines.boot(3, simdisk.New(3))
		require.NoError(t, readyWithinAMinute(t, openBroker()))
	})
}

func TestABrokerWithDataKeepsOthersFromFoundingOnAnEmptyCoordinator(t *testing.T) {
	for _, keepsIdentity := range []bool{true, false} {
		for _, info := range []coordinator.Info{{Name: "zookeeper"}, {Name: "raft", WaitsForPeers: true}} {
			withSharedTree(t, func(t *testing.T, s shared) {
				disk, _ := usedDisk(t)
				if !keepsIdentity {
					require.NoError(t, disk.Remove(dir+"/broker.properties"))
				}
				err := s.refusal(disk, 7, info)
				require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
				require.ErrorContains(t, err, "orders-0")

				_, err = s.open(simdisk.New(2), 2, s.handle(), "two")
				require.ErrorIs(t, err, rillog.ErrInconsistentClusterID)
				require.ErrorContains(t, err, "broker 7 has data")
			})
		}
	}
}
