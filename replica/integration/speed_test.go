package integration_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/producer"
)

// BenchmarkDurableSends has 64 senders write to three replicas, on real disks and loopback.
func BenchmarkDurableSends(b *testing.B) {
	for _, partitions := range []int{1, 16} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			ctx := b.Context()
			tree, err := watch.Open(ctx, watch.Config{Dir: b.TempDir()})
			require.NoError(b, err)
			b.Cleanup(func() { require.NoError(b, tree.Close(context.Background())) })
			var node *broker.Broker
			for id := int32(3); id > 0; id-- {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				require.NoError(b, err)
				handle, err := tree.Share()
				require.NoError(b, err)
				opened, err := broker.Open(ctx, broker.Config{ID: id, Dir: b.TempDir(), Listener: listener, Coordinator: handle})
				require.NoError(b, err)
				b.Cleanup(func() { require.NoError(b, opened.Close(context.Background())) })
				node = opened
			}
			require.NoError(b, node.Controller().CreateTopic(ctx, controller.Topic{Name: "t", Partitions: partitions, ReplicationFactor: 3}))
			p, err := producer.New(node, producer.Config{})
			require.NoError(b, err)
			b.Cleanup(func() { require.NoError(b, p.Close(context.Background())) })
			record := rillog.Record{Topic: "t", Value: make([]byte, 100)}
			for range partitions {
				_, err := p.Send(ctx, record)
				require.NoError(b, err)
			}

			b.ResetTimer()
			var (
				senders sync.WaitGroup
				sent    atomic.Int64
			)
			for range 64 {
				senders.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						if _, err := p.Send(ctx, record); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			senders.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "sends/s")
		})
	}
}
