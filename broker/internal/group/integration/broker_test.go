package integration_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestTheFirstSearchForACoordinatorCreatesTheOffsetsTopic(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1))
		require.ErrorIs(t, n.commit("g", 1), rillog.ErrNotCoordinator)
		require.Zero(t, send[*kmsg.ListGroupsResponse](n, new(kmsg.ListGroupsRequest))().ErrorCode)
		require.NotContains(t, strings.Join(n.disk.Files(), " "), kafka.OffsetsTopic)

		began := time.Now()
		require.NoError(t, n.commitAs(n.find().enter(), 1))
		require.Equal(t, began, time.Now(), "the first member waits for no timer")
	})
}

func TestAcknowledgedCommitsSurvivePowerLoss(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			bothStores(t, func(t *testing.T, cfg broker.Config) {
				n := start(t, cfg, simdisk.New(seed)).find()
				var calls atomic.Uint64
				rebooted := make(chan *simdisk.Disk, 1)
				n.disk.Intercept(func(simdisk.Op) error {
					if calls.Add(1) == 1+2*seed {
						rebooted <- n.disk.PowerOff()
					}
					return nil
				})
				acked := []int64{-1, -1, -1, -1}
				var committers sync.WaitGroup
				for g := range acked {
					committers.Go(func() {
						for acked[g] < 1000 && n.commit(fmt.Sprint(g), acked[g]+1) == nil {
							acked[g]++
						}
					})
				}
				committers.Wait()

				n.reboot(<-rebooted)
				for g, offset := range acked {
					require.Contains(t, []int64{offset, offset + 1}, n.fetch(fmt.Sprint(g)).Offset)
				}
			})
		})
	}
}

func TestAGroupAndItsFencingSurvivePowerLoss(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		zombie, successor := n.enter(), n.enter()
		require.NoError(t, n.commitAs(successor, 200))
		described, offset := n.describe("g"), n.fetch("g")

		n.reboot(n.disk.PowerOff())
		require.ErrorIs(t, n.commitAs(zombie, 100), rillog.ErrFencedInstanceID)
		require.Equal(t, described, n.describe("g"))
		require.Equal(t, offset, n.fetch("g"))
		require.NoError(t, n.commitAs(successor, 201))
	})
}

func TestConcurrentCommitsShareASync(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		require.NoError(t, n.commit("0", 0))
		require.NoError(t, n.commit("1", 0))
		var syncs atomic.Int32
		release := make(chan struct{})
		n.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync {
				syncs.Add(1)
				<-release
			}
			return nil
		})
		var commits []func() error
		for g := range 200 {
			commits = append(commits, n.sendCommit(commitRequest(fmt.Sprint(g), 1)))
		}
		synctest.Wait()
		close(release)
		for _, commit := range commits {
			require.NoError(t, commit())
		}
		require.LessOrEqual(t, syncs.Load(), int32(8))
	})
}

func TestGroupsWorkAgainWhenAFullDiskHasRoom(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		j := n.enter()
		n.disk.SetCapacity(n.disk.Used())
		acked := int64(-1)
		var err error
		for err == nil && acked < 100_000 {
			if err = n.commitAs(j, acked+1); err == nil {
				acked++
			}
		}
		require.ErrorIs(t, err, rillog.ErrCoordinatorNotAvailable)
		n.wantOffset("g", acked)
		require.Equal(t, "Stable", n.describe("g").State)

		n.disk.SetCapacity(1 << 40)
		require.NoError(t, n.commitAs(n.enter(), acked+7))
		n.reboot(n.disk.PowerOff())
		n.wantOffset("g", acked+7)
	})
}

func TestAStalledDiskAndCloseBothAnswerParkedRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, broker.Config{}, simdisk.New(1)).find()
		require.NoError(t, n.commit("g", 1))
		j := n.sendJoin("a")()
		stall, release := context.WithCancel(t.Context())
		defer release()
		n.disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Sync {
				<-stall.Done()
			}
			return nil
		})
		require.Equal(t, errcode.Of(rillog.ErrNotCoordinator), send[*kmsg.SyncGroupResponse](n, syncRequest(j))().ErrorCode)
		require.Equal(t, errcode.Of(rillog.ErrCoordinatorLoading), send[*kmsg.OffsetFetchResponse](n, fetchRequest("g"))().ErrorCode)
		release()
		synctest.Wait()
		require.Equal(t, "Stable", n.describe("g").State)

		req := joinRequest("g")
		req.InstanceID = new("b")
		isWaiting, err := n.link.Send(t.Context(), req)
		require.NoError(t, err)
		require.NoError(t, n.b.Close(t.Context()))
		if resp, err := isWaiting(t.Context()); err != nil {
			require.ErrorIs(t, err, rillog.ErrClosed)
		} else {
			require.Equal(t, errcode.Of(rillog.ErrNotCoordinator), resp.(*kmsg.JoinGroupResponse).ErrorCode)
		}
	})
}

func TestGroupsAreTheSameAfterCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, broker.Config{
			TopicDefaults: map[string]string{"segment.ms": "1000", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0"},
			Groups:        broker.Groups{OffsetsPartitions: 1},
		}, simdisk.New(1)).find()
		j := n.enter()
		for offset := range int64(500) {
			require.NoError(t, n.commitAs(j, offset))
		}
		require.NoError(t, n.commit("deleted", 1))
		require.Zero(t, send[*kmsg.DeleteGroupsResponse](n, &kmsg.DeleteGroupsRequest{Groups: []string{"deleted"}})().Groups[0].ErrorCode)
		size := func() int64 {
			dirs := send[*kmsg.DescribeLogDirsResponse](n, &kmsg.DescribeLogDirsRequest{
				Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: kafka.OffsetsTopic, Partitions: []int32{0}}}})()
			return dirs.Dirs[0].Topics[0].Partitions[0].Size
		}
		described, before := n.describe("g"), size()
		for offset := range int64(4) {
			time.Sleep(time.Minute)
			require.NoError(t, n.commit("late", offset))
		}
		require.Less(t, size(), before/10)

		n.reboot(n.disk.PowerOff())
		require.Equal(t, described, n.describe("g"))
		require.Equal(t, "Dead", n.describe("deleted").State)
		n.wantOffset("g", 499)
		n.wantOffset("late", 3)
	})
}

func TestOffsetsExpireOnlyAfterTheGroupHasBeenEmpty(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		cfg.Groups.OffsetsRetention, cfg.Groups.OffsetsRetentionCheckInterval = 5*time.Minute, 10*time.Second
		n := start(t, cfg, simdisk.New(1)).find()
		require.NoError(t, n.commitAs(n.enter(), 1))
		time.Sleep(14 * time.Minute) // the session ends after ten
		n.reboot(n.disk.PowerOff())
		time.Sleep(30 * time.Second)
		n.wantOffset("g", 1)

		time.Sleep(time.Minute)
		n.reboot(n.disk.PowerOff())
		require.Equal(t, "Dead", n.describe("g").State)
	})
}

func TestARecreatedTopicInheritsNoOffsets(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1)).find()
		require.NoError(t, n.commit("g", 5))
		require.NoError(t, n.b.Controller().DeleteTopic(t.Context(), "orders"))
		require.ErrorIs(t, n.commit("g", 6), rillog.ErrUnknownTopicOrPartition)
		n.createTopic()
		n.wantOffset("g", -1)
		n.reboot(n.disk.PowerOff())
		n.wantOffset("g", -1)

		time.Sleep(11 * time.Minute)
		n.reboot(n.disk.PowerOff())
		require.Equal(t, "Dead", n.describe("g").State)
	})
}

func TestOffsetsInTheCoordinatorAreWhereEarlyKafkaKeptThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		openTree := func() *watch.Coordinator {
			tree, err := watch.Open(t.Context(), watch.Config{Dir: "/tree", FS: disk})
			require.NoError(t, err)
			return tree
		}
		n := start(t, broker.Config{Coordinator: openTree(), Groups: broker.Groups{OffsetsInCoordinator: true}}, disk).find()
		for _, group := range []string{"billing", "a/b 😀", "..", ""} {
			require.NoError(t, n.commit(group, 42))
		}
		require.NoError(t, n.b.Close(t.Context()))

		tree := openTree()
		session, err := tree.Join(t.Context(), coordinator.Member{ID: 9, Directory: "reader"})
		require.NoError(t, err)
		offsets := map[string]string{}
		for update, err := range session.Updates(t.Context()) {
			require.NoError(t, err)
			for _, e := range update.Entries {
				if strings.Contains(e.Key, "/offsets/") {
					offsets[e.Key] = string(e.Value)
				}
			}
			if update.Elected != nil {
				edit := coordinator.Change{Key: "/consumers/billing/offsets/orders/0", Value: []byte("7"), Version: coordinator.AnyVersion}
				require.NoError(t, update.Elected.Commit(t.Context(), []coordinator.Change{edit}))
				break
			}
		}
		require.NoError(t, tree.Close(t.Context()))
		require.Equal(t, map[string]string{
			"/consumers/billing/offsets/orders/0":              "42",
			"/consumers/a%2Fb%20%F0%9F%98%80/offsets/orders/0": "42",
			"/consumers/%2E%2E/offsets/orders/0":               "42",
			"/consumers/%/offsets/orders/0":                    "42",
		}, offsets)

		n.cfg.Coordinator = openTree()
		n.open()
		n.wantOffset("billing", 7)
		n.wantOffset("a/b 😀", 42)
	})
}

func TestTheOffsetsTopicIsCreatedOnceAFullDiskHasRoom(t *testing.T) {
	bothStores(t, func(t *testing.T, cfg broker.Config) {
		n := start(t, cfg, simdisk.New(1))
		n.disk.SetCapacity(n.disk.Used())
		found := send[*kmsg.FindCoordinatorResponse](n, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"g"}})()
		if code := found.Coordinators[0].ErrorCode; code != 0 {
			require.Equal(t, errcode.Of(rillog.ErrCoordinatorNotAvailable), code)
		}

		n.disk.SetCapacity(1 << 40)
		time.Sleep(time.Minute)
		require.NoError(t, n.commitAs(n.find().enter(), 1))
	})
}

func TestAGroupMayBeLargerThanOtherTopicsMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, broker.Config{}, simdisk.New(1)).find()
		join := joinRequest("g")
		join.InstanceID, join.Protocols[0].Metadata = new("a"), make([]byte, 6<<20-1024)
		assign := syncRequest(send[*kmsg.JoinGroupResponse](n, join)())
		assign.GroupAssignment[0].MemberAssignment = make([]byte, 6<<20)
		require.Zero(t, send[*kmsg.SyncGroupResponse](n, assign)().ErrorCode)
	})
}
