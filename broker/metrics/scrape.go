package metrics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/internal/problem"
	"github.com/rillog/rillog/broker/internal/readonly"
)

// lagSeriesPerGroup is an average: one group may have more, if others have fewer.
const lagSeriesPerGroup = 10

// scrape is one call of Collect.
type scrape struct {
	*collector
	out chan<- prometheus.Metric
}

func (s scrape) put(name string, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(s.descs[name], kind, value, labels...)
}

func (s scrape) putCounts(counts map[string]int64, labels ...string) {
	for name, count := range counts {
		s.put(name, float64(count), labels...)
	}
}

func (s scrape) putLatency(name string, l broker.Latency, labels ...string) {
	s.putHistogram(name, l.Count, l.Total.Seconds(), l.Buckets, labels...)
}

func (s scrape) putHistogram(name string, count int64, seconds float64, rising []broker.Bucket, labels ...string) {
	buckets := make(map[float64]uint64, len(rising))
	for _, b := range rising {
		buckets[b.Max.Seconds()] = uint64(b.Count)
	}
	s.out <- prometheus.MustNewConstHistogram(s.descs[name], uint64(count), seconds, buckets, labels...)
}

func (s scrape) putTraffic(prefix string, t broker.Traffic, labels ...string) {
	s.putCounts(map[string]int64{
		prefix + "records_in_total": t.RecordsIn, prefix + "bytes_in_total": t.BytesIn,
		prefix + "records_out_total": t.RecordsOut, prefix + "bytes_out_total": t.BytesOut,
	}, labels...)
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// label makes any name a valid label value, and keeps different names apart.
func label(name string) string {
	if utf8.ValidString(name) && !strings.HasPrefix(name, `"`) {
		return name
	}
	return strconv.Quote(name)
}

func (s scrape) broker(stats broker.Stats) {
	s.put("healthy", flag(s.b.Health() == nil))
	s.put("ready", flag(stats.Ready))
	problems := s.b.Problems()
	for _, kind := range problem.Kinds() {
		s.put("problem", flag(slices.ContainsFunc(problems, func(p broker.Problem) bool { return p.Kind == kind })), kind)
	}
	s.put("uptime_seconds", stats.Uptime.Seconds())
	s.putTraffic("", stats.Traffic)
	s.putCounts(map[string]int64{
		"refused_batches_total":       stats.RefusedBatches,
		"replicas":                    int64(stats.Replicas),
		"leaders":                     int64(stats.Leaders),
		"offline_replicas":            int64(stats.OfflineReplicas),
		"offline_partitions":          int64(stats.OfflinePartitions),
		"under_replicated_partitions": int64(stats.UnderReplicatedPartitions),
		"under_min_isr_partitions":    int64(stats.UnderMinISRPartitions),
		"isr_shrinks_total":           stats.ISRShrinks,
		"isr_expansions_total":        stats.ISRExpansions,
		"log_bytes":                   stats.LogBytes,
		"disk_written_bytes_total":    stats.WrittenBytes,
		"disk_used_bytes":             stats.Disk.UsedBytes,
		"disk_budget_bytes":           stats.Disk.BudgetBytes,
		"disk_free_bytes":             stats.Disk.FreeBytes,
		"scrub_passes_total":          stats.Disk.ScrubPasses,
		"scrub_bytes_total":           stats.Disk.ScrubbedBytes,
		"damaged":                     int64(len(stats.Disk.Damaged)),
	})
	s.put("disk_full", flag(stats.Disk.Full))
	s.putLatency("sync_duration_seconds", stats.Syncs)
	for _, r := range stats.Requests {
		s.putLatency("request_duration_seconds", r.Latency, r.Name)
		s.put("request_failures_total", float64(r.Failed), r.Name)
	}
}

func (s scrape) topics(all []broker.TopicStats) {
	shown := all[:min(len(all), s.cfg.MaxTopics)]
	s.put("omitted", float64(len(all)-len(shown)), "topics")
	for _, t := range shown {
		s.putTraffic("topic_", t.Traffic, label(t.Name))
		s.put("topic_log_bytes", float64(t.LogBytes), label(t.Name))
	}
}

func (s scrape) groups(ctx context.Context) error {
	if s.cfg.MaxGroups == 0 {
		return nil
	}
	conn := readonly.Conn(s.b, s.b.ClusterImage)
	all, err := readonly.ListGroups(ctx, conn, s.b.ID())
	shown := all[:min(len(all), s.cfg.MaxGroups)]
	series, omitted := 0, 0
	for _, g := range readonly.DescribeGroups(ctx, conn, shown) {
		if err = cmp.Or(err, g.Err); g.Err != nil {
			continue
		}
		s.put("group_info", 1, label(g.Name), g.Type)
		s.put("group_members", float64(len(g.Members)), label(g.Name))
		lags := map[string]int64{}
		for _, p := range g.Partitions {
			if p.Lag >= 0 {
				lags[p.Topic] += p.Lag
			}
		}
		for _, topic := range slices.Sorted(maps.Keys(lags)) {
			if series++; (series-1)/lagSeriesPerGroup >= s.cfg.MaxGroups {
				omitted++
				continue
			}
			s.put("group_lag", float64(lags[topic]), label(g.Name), label(topic))
		}
	}
	s.put("omitted", float64(len(all)-len(shown)), "groups")
	s.put("omitted", float64(omitted), "lag")
	return err
}

// controller reports only on the controller itself, so that sums over brokers are right.
func (s scrape) controller(ctx context.Context, local broker.Stats) error {
	if local.Controller != s.b.ID() || !local.Ready {
		s.put("controller_active", 0)
		return nil
	}
	stats, err := s.b.Controller().Stats(ctx)
	active := err == nil && stats.ActiveController == s.b.ID()
	if s.put("controller_active", flag(active)); !active {
		return err
	}
	s.putCounts(map[string]int64{
		"controller_epoch":                         int64(stats.Epoch),
		"controller_brokers":                       int64(stats.Brokers),
		"controller_topics":                        int64(stats.Topics),
		"controller_partitions":                    int64(stats.Partitions),
		"controller_offline_partitions":            int64(stats.OfflinePartitions),
		"controller_under_replicated_partitions":   int64(stats.UnderReplicatedPartitions),
		"controller_under_min_isr_partitions":      int64(stats.UnderMinISRPartitions),
		"controller_preferred_leader_imbalance":    int64(stats.PreferredLeaderImbalance),
		"controller_reassigning_partitions":        int64(stats.ReassigningPartitions),
		"controller_topics_to_delete":              int64(stats.TopicsToDelete),
		"controller_replicas_to_delete":            int64(stats.ReplicasToDelete),
		"controller_topics_ineligible_to_delete":   int64(stats.TopicsIneligibleToDelete),
		"controller_replicas_ineligible_to_delete": int64(stats.ReplicasIneligibleToDelete),
		"controller_leader_elections_total":        stats.LeaderElections,
		"controller_unclean_elections_total":       stats.UncleanElections,
		"controller_isr_shrinks_total":             stats.ISRShrinks,
		"controller_isr_expansions_total":          stats.ISRExpansions,
		"controller_queued_events":                 int64(stats.QueuedEvents),
	})
	for _, e := range stats.Events {
		s.put("controller_events_total", float64(e.Count), e.Name)
		s.put("controller_event_queue_seconds_total", e.QueueTime.Seconds(), e.Name)
		s.put("controller_event_handling_seconds_total", e.HandlingTime.Seconds(), e.Name)
	}
	return nil
}
