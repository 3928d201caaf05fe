package main

import (
	"context"
	"fmt"
)

const (
	unitRate    = "k/s"
	unitLatency = "µs"
)

// competitor is a peer and the bars against it.
type competitor struct {
	name        string
	spec        spec
	floor, goal bar
}

// comparison is one load on fresh stores: Rillog at each partition count, and each
// competitor once. Every run serves all the rows that it can.
type comparison struct {
	title, unit string
	load        timedLoad
	partitions  []int
	noSync      bool
	cluster     bool
	competitors []competitor
}

func (b *bench) runComparison(ctx context.Context, c comparison) (rows []row, err error) {
	for _, size := range b.sizes {
		enter := func(s spec) *side {
			s.Size, s.NoSync, s.Cluster = size, c.noSync, c.cluster
			return b.fresh(s, b.warmed(c.load))
		}
		var sides []*side
		for _, partitions := range c.partitions {
			sides = append(sides, enter(specOf(kindRillog, size, partitions)))
		}
		for _, r := range c.competitors {
			sides = append(sides, enter(r.spec))
		}
		if err := b.interleave(ctx, c.title, sides...); err != nil {
			return rows, err
		}
		ours, theirs := sides[:len(c.partitions)], sides[len(c.partitions):]
		for i, r := range c.competitors {
			for _, s := range ours {
				rows = append(rows, row{
					title: fmt.Sprintf("%s, %s", c.title, plural(s.spec.Partitions, "partition")), peer: r.name, unit: c.unit, size: size,
					ours: s.figures, theirs: theirs[i].figures, floor: r.floor, goal: r.goal,
				})
			}
		}
	}
	return rows, nil
}

func single(kind string) spec { return spec{Kind: kind, Partitions: 1} }

func (b *bench) oneSender(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "One durable sender, median", unit: unitLatency, load: medianLatency, partitions: []int{1},
		competitors: []competitor{{"append and fdatasync", single(kindFile), atMost(1.2), atMost(0.9)}},
	})
}

func (b *bench) senders(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "64 durable senders", unit: unitRate, load: waitingSenders(64), partitions: b.partitionsOr(1, 16, 128),
		competitors: []competitor{
			{pebbleWithSync, single(kindPebble), atLeast(1, 1), atLeast(2, 1.5)},
			{"JetStream with sync, " + plural(b.streams, "stream"), spec{Kind: kindJetStream, Partitions: b.streams}, atLeast(15, 15), atLeast(50, 25)},
		},
	})
}

func (b *bench) manySenders(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "512 durable senders", unit: unitRate, load: waitingSenders(512), partitions: b.partitionsOr(1, 16, 128),
		competitors: []competitor{{pebbleWithSync, single(kindPebble), bar{}, atLeast(2, 1.3)}},
	})
}

func (b *bench) tail(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "p99 at 20,000 durable sends a second", unit: unitLatency, load: pacedTail(20_000), partitions: b.partitionsOr(16),
		competitors: []competitor{{pebbleWithSync, single(kindPebble), bar{}, atMost(1)}},
	})
}

func (b *bench) bulk(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "Durable bulk", unit: unitRate, load: bulkRate, partitions: b.partitionsOr(1, 16),
		competitors: []competitor{{"1 MiB writes with fdatasync", single(kindFile), atLeast(0.5, 0.5), atLeast(1, 1.3)}},
	})
}

func (b *bench) bulkWithoutSync(ctx context.Context) ([]row, error) {
	return b.runComparison(ctx, comparison{
		title: "Bulk without syncing", unit: unitRate, load: bulkRate, partitions: []int{1}, noSync: true,
		competitors: []competitor{{"JetStream fast batch, async persist", single(kindJetStream), atLeast(3, 1.5), atLeast(10, 3)}},
	})
}
