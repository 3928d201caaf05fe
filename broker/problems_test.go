package broker_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func problemKinds(b *broker.Broker) (kinds []string) {
	for _, p := range b.Problems() {
		kinds = append(kinds, p.Kind)
	}
	return kinds
}

func TestEachProblemIsLoggedOnceAndAgainWhenItEnds(t *testing.T) {
	// The watched broker is not the controller. It follows that, and leads a partition that needs the other.
	type scene struct {
		*brokertest.Cluster
		controller, watched, other int32
	}
	for kind, c := range map[string]struct {
		backend brokertest.Backend
		begin   func(*testing.T, scene)
	}{
		"no_coordinator":     {brokertest.Raft, func(_ *testing.T, s scene) { s.Kill(s.controller, s.other) }},
		"no_controller":      {brokertest.Watch, func(_ *testing.T, s scene) { s.Cut(s.controller, s.watched); s.Restart(s.watched) }},
		"unreachable_broker": {brokertest.Watch, func(_ *testing.T, s scene) { s.LoseReplies(s.watched, s.controller) }},
		"offline_partitions": {brokertest.Watch, func(_ *testing.T, s scene) { s.Kill(s.other) }},
		"under_min_isr":      {brokertest.Watch, func(_ *testing.T, s scene) { s.Kill(s.other) }},
		"offline_replicas": {brokertest.Watch, func(t *testing.T, s scene) {
			require.NoError(t, offerRecord(t, s.Conn()))
			s.Stop(s.watched)
			s.InterceptDisk(s.watched, func(_, path string) error {
				if strings.HasPrefix(path, "/data/orders-0") {
					return syscall.EACCES
				}
				return nil
			})
			s.Restart(s.watched)
		}},
		"disk_failed": {brokertest.Watch, func(t *testing.T, s scene) { s.StallDisk(s.watched); _ = offerRecord(t, s.Conn()) }},
	} {
		t.Run(kind, func(t *testing.T) {
			log := new(logLines)
			brokertest.Run(t, brokertest.Config{Backend: c.backend, Log: log}, func(t *testing.T, cluster *brokertest.Cluster) {
				others := cluster.Others(cluster.Controller())
				s := scene{cluster, cluster.Controller(), others[0], others[1]}
				s.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{s.watched, s.other}}})
				s.CreateTopic(admin.Topic{Name: "followed", Assignment: [][]int32{{s.controller, s.watched}}})
				s.CreateTopic(admin.Topic{Name: "elsewhere", Assignment: [][]int32{{s.other}}})
				time.Sleep(15 * time.Second)
				require.Empty(t, log.with("problem="))

				c.begin(t, s)
				time.Sleep(time.Minute)
				require.Contains(t, problemKinds(s.Broker(s.watched)), kind)
				mine := []string{fmt.Sprintf("[%d] ", s.watched), "problem=" + kind}
				require.Len(t, log.with(mine...), 1)
				require.Regexp(t, `level=ERROR .* cause=".+" remedy=".+"`, log.with(mine...)[0])

				s.Heal()
				s.HealDisk(s.watched)
				s.Restart(slices.DeleteFunc(s.IDs(), func(id int32) bool { return s.Broker(id) != nil })...)
				s.Settle()
				s.Await("the problems to end", func() bool { return len(s.Broker(s.watched).Problems()) == 0 })
				require.Len(t, log.with(mine...), 2)
				require.Contains(t, log.with(mine...)[1], "a problem has ended")
			})
		})
	}
}

func TestAProblemDoesNotEndBecauseTheBrokerCanNoLongerSeeIt(t *testing.T) {
	log := new(logLines)
	brokertest.Run(t, brokertest.Config{Backend: brokertest.Raft, Log: log}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Assignment: [][]int32{{1, 2}}})
		for _, id := range []int32{2, 3} {
			c.Kill(id)
			time.Sleep(30 * time.Second)
		}
		require.Subset(t, problemKinds(c.Broker(1)), []string{"no_coordinator", "under_min_isr"})
		require.Len(t, log.with("[1] ", "problem=under_min_isr"), 1)
		c.Restart(2, 3)
		c.Await("the problems to end", func() bool { return len(c.Broker(1).Problems()) == 0 })
		require.Len(t, log.with("[1] ", "problem=under_min_isr", "has ended"), 1)
	})
}

func TestABrokerThatItsClusterRefusesSaysSoOnce(t *testing.T) {
	withSharedTree(t, func(t *testing.T, s shared) {
		s.mustOpen(simdisk.New(1), 1, s.handle(), "one")
		log := new(logLines)
		twin := open(t, simdisk.New(2), broker.Config{
			ID: 1, Coordinator: s.foreign(coordinator.Info{WaitsForPeers: true}), Logger: slog.New(slog.NewTextHandler(log, nil)),
		})
		time.Sleep(time.Minute)
		require.Equal(t, []string{"refused"}, problemKinds(twin))
		require.ErrorIs(t, twin.Health(), coordinator.ErrDuplicateMember)
		require.Len(t, log.with("problem="), 1)
		require.Regexp(t, `level=ERROR .* problem=refused cause=".*broker 1.*" remedy=".+"`, log.with("problem=")[0])
	})
}

func TestARestartIsNoProblem(t *testing.T) {
	log := new(logLines)
	brokertest.Each(t, brokertest.Config{Log: log}, func(t *testing.T, c *brokertest.Cluster) {
		c.CreateTopic(admin.Topic{Name: "orders", Partitions: 3})
		for _, id := range c.IDs() {
			require.NoError(t, offerRecord(t, c.Conn()))
			c.Restart(id)
			time.Sleep(12 * time.Second)
		}
		require.Empty(t, log.with("problem="))
	})
}

func TestAFullDiskIsAProblemOfAHealthyBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, disk := new(logLines), simdisk.New(1)
		b := open(t, disk, broker.Config{Logger: slog.New(slog.NewTextHandler(log, nil)), Storage: broker.Storage{BudgetBytes: 4 << 20}})
		p := newProducer(t, b)
		var err error
		for n := 0; err == nil && n < 100; n++ {
			_, err = p.Send(t.Context(), rillog.Record{Topic: "orders", Value: value(n, 200<<10)})
		}
		require.ErrorIs(t, err, rillog.ErrDiskFull)
		time.Sleep(10 * time.Second)
		require.Equal(t, []string{"disk_full"}, problemKinds(b))
		require.NoError(t, b.Health())

		require.NoError(t, admin.New(b).DeleteTopic(t.Context(), "orders"))
		time.Sleep(30 * time.Second)
		require.Empty(t, b.Problems(), "nor has the topic's directory vanished")
		require.Len(t, log.with("problem=disk_full"), 2)
	})
}

func TestFilesThatVanishMakeABrokerUnhealthy(t *testing.T) {
	for _, name := range []string{"orders-0", "journal.0", "broker.properties"} {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New(1)
			b := open(t, disk, broker.Config{})
			send(t, newProducer(t, b), "orders", 1, 200<<10)
			time.Sleep(15 * time.Second)
			require.NoError(t, disk.Rename(dir+"/"+name, dir+"/moved"))
			time.Sleep(20 * time.Second)
			require.ErrorIs(t, b.Health(), rillog.ErrStorage)
			require.ErrorContains(t, b.Health(), name)
			require.Contains(t, problemKinds(b), "files_missing")

			require.NoError(t, disk.Rename(dir+"/moved", dir+"/"+name))
			time.Sleep(5 * time.Second)
			if name == "broker.properties" { // nothing is written to it
				require.NoError(t, b.Health())
				return
			}
			require.ErrorIs(t, b.Health(), rillog.ErrStorage)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			_, err := newProducer(t, b).Send(ctx, rillog.Record{Topic: "orders"})
			require.Error(t, err)
			_ = b.Close(t.Context()) // it reports the failure
			require.Len(t, read(t, open(t, disk, broker.Config{}), "orders", ""), 1)
		})
	}
}

func TestClientsThatAreTurnedAwayDoNotFloodTheLog(t *testing.T) {
	log := new(logLines)
	brokertest.Run(t, brokertest.Config{Log: log}, func(t *testing.T, c *brokertest.Cluster) {
		id := c.Others(c.Controller())[0]
		c.CutCoordinator(id)
		time.Sleep(10 * time.Second)
		var clients sync.WaitGroup
		for range 100 {
			link, err := c.Conn().Dialer().Dial(t.Context(), rillog.Node{ID: id, Addr: c.Addr(id)}, "client")
			require.NoError(t, err)
			reply, err := link.Send(t.Context(), kmsg.NewPtrMetadataRequest())
			require.NoError(t, err)
			clients.Go(func() {
				_, err := reply(t.Context())
				assert.ErrorIs(t, err, rillog.ErrNetwork)
			})
		}
		clients.Wait()
		time.Sleep(65 * time.Second)
		require.Len(t, log.with("closed a connection"), 11)
		require.Len(t, log.with("closed a connection", "repeated=90"), 1)
	})
}
