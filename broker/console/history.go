package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// What is kept for the charts. Topics and groups are the first by name that fit.
const (
	chartPoints       = 90
	chartedGroups     = 100
	chartedTopics     = 200
	chartedPartitions = 5000
)

// sample is one point of every chart. It is not changed once it is added.
type sample struct {
	// These are of this broker, each second since the sample before.
	recordsIn, recordsOut, bytesIn, bytesOut float64
	// syncSeconds is the mean of that time's syncs.
	syncSeconds float64
	// written is by topic, in offsets a second, over all brokers.
	written map[string]float64
	lag     map[string]float64
	// totalLag is known only if every charted group answered.
	totalLag      float64
	totalLagKnown bool
}

type history struct {
	interval time.Duration

	mu      sync.Mutex
	samples []*sample
}

func (h *history) add(s *sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(len(h.samples)+1-chartPoints, 0):], s)
}

func (h *history) all() []*sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}

// reading is the totals from which rates are made.
type reading struct {
	at    time.Time
	stats broker.Stats
	image *metadata.Image
	ends  map[rillog.TopicPartition]int64
}

func (c *Console) keepSampling(ctx context.Context) {
	defer close(c.stopped)
	ticker := time.NewTicker(c.history.interval)
	defer ticker.Stop()
	for last := c.read(ctx); ; {
		select {
		case <-ctx.Done():
			return
		case <-c.b.Dialer().Done():
			return
		case <-ticker.C:
		}
		now := c.read(ctx)
		s := now.since(last)
		c.addLag(ctx, s)
		c.history.add(s)
		last = now
	}
}

func (c *Console) read(ctx context.Context) reading {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	r := reading{at: time.Now(), stats: c.b.Stats(), image: c.image()}
	var partitions []rillog.TopicPartition
	for _, t := range first(r.image.Topics(), chartedTopics) {
		if len(partitions)+len(t.Partitions) <= chartedPartitions {
			partitions = append(partitions, partitionsOf(t, 0, len(t.Partitions))...)
		}
	}
	r.ends, _ = c.offsets(ctx, r.image, partitions, kafka.LookupEnd) // what is missing leaves a gap
	return r
}

func (r reading) since(last reading) *sample {
	elapsed := max(r.at.Sub(last.at), time.Millisecond).Seconds()
	rate := func(now, before int64) float64 { return float64(max(now-before, 0)) / elapsed }
	now, before := r.stats, last.stats
	s := &sample{
		recordsIn: rate(now.RecordsIn, before.RecordsIn), recordsOut: rate(now.RecordsOut, before.RecordsOut),
		bytesIn: rate(now.BytesIn, before.BytesIn), bytesOut: rate(now.BytesOut, before.BytesOut),
		syncSeconds: (now.Syncs.Total - before.Syncs.Total).Seconds() / float64(max(now.Syncs.Count-before.Syncs.Count, 1)),
		written:     map[string]float64{}, lag: map[string]float64{},
	}
	for tp, end := range r.ends {
		if earlier, ok := last.ends[tp]; ok && last.image.Topic(tp.Topic).ID == r.image.Topic(tp.Topic).ID {
			s.written[tp.Topic] += rate(end, earlier)
		}
	}
	return s
}

func (c *Console) addLag(ctx context.Context, s *sample) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	names, err := c.groupNames(ctx, c.image())
	s.totalLagKnown = err == nil
	for _, g := range readonly.DescribeGroups(ctx, c.conn, first(names, chartedGroups)) {
		if g.Err != nil {
			s.totalLagKnown = false
			continue
		}
		s.lag[g.Name] = float64(g.Lag())
		s.totalLag += s.lag[g.Name]
	}
}
