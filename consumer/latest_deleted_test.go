package consumer_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAStoppedLatestGroupOutlastsItsLastTopic(t *testing.T) {
	t.Parallel()
	for _, inCoordinator := range []bool{false, true} {
		for _, later := range []string{"at once", "after sweeps and restarts"} {
			t.Run(fmt.Sprintf("in coordinator %t, %s", inCoordinator, later), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ctx, disk := context.WithoutCancel(t.Context()), simdisk.New(1)
					run := func(step func(*world)) {
						b, err := broker.Open(ctx, broker.Config{Dir: "data", FS: disk, Groups: broker.Groups{
							OffsetsPartitions: 1, OffsetsInCoordinator: inCoordinator, OffsetsRetentionCheckInterval: time.Minute,
						}})
						require.NoError(t, err)
						defer func() { assert.NoError(t, b.Close(ctx)) }()
						step(newWorld(t, b, time.Hour))
					}
					cfg := latest(consumer.CommitAuto)
					first, second := cfg.Group+"-1", cfg.Group+"-2"
					begin := func(w *world) {
						w.create(first, 2)
						w.send(first, 0, "before the group")
						assert.Empty(t, w.runOnce(cfg))
						require.NoError(t, w.admin.DeleteTopic(w.ctx, first))
					}
					resume := func(w *world) {
						info, err := w.admin.DescribeGroup(w.ctx, cfg.Group)
						require.NoError(t, err)
						assert.Empty(t, info.Partitions, "the placeholder has no lag")
						w.create(first, 1)
						w.create(second, 1)
						w.sendOld(first, 0, "same name")
						w.sendOld(second, 0, "next name")
						assert.ElementsMatch(t, []string{"same name", "next name"}, w.runOnce(cfg))
						assert.ElementsMatch(t, []string{first, second}, w.topicsWithOffsets(cfg.Group))
					}
					if later == "at once" {
						run(func(w *world) { begin(w); resume(w) })
						return
					}
					run(begin)
					run(func(w *world) {
						w.topicsWithOffsets(cfg.Group) // waits for the load
						time.Sleep(3 * time.Minute)
					})
					run(resume)
				})
			})
		}
	}
}
