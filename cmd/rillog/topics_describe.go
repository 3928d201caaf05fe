package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

type topicView struct {
	Topic             string            `json:"topic"`
	ID                string            `json:"id"`
	Internal          bool              `json:"internal"`
	PartitionCount    int               `json:"partition_count"`
	ReplicationFactor int               `json:"replication_factor"`
	Configs           map[string]string `json:"configs"`
	Partitions        []partitionView   `json:"partitions"`
}

type partitionView struct {
	topic string
	// minISR is min.insync.replicas, or the replication factor if that is lower.
	minISR        int
	Partition     int32   `json:"partition"`
	Leader        *int32  `json:"leader"`
	Replicas      []int32 `json:"replicas"`
	ISR           []int32 `json:"isr"`
	OutOfSync     []int32 `json:"out_of_sync"`
	Eligible      []int32 `json:"eligible"`
	Offline       []int32 `json:"offline"`
	Adding        []int32 `json:"adding"`
	Removing      []int32 `json:"removing"`
	HighWatermark *int64  `json:"high_watermark"`
	// EndOffsets is by broker.
	EndOffsets    map[int32]*int64 `json:"end_offsets"`
	OfflineReason string           `json:"offline_reason,omitempty"`
}

// factor leaves out the replicas that a reassignment is still adding, as Kafka does.
func (p partitionView) factor() int { return len(p.Replicas) - len(p.Adding) }

// partitionFilters go by their flags. A partition is shown if it passes any that was given.
var partitionFilters = map[string]func(partitionView) bool{
	"under-replicated-partitions": func(p partitionView) bool { return len(p.ISR) < p.factor() },
	"under-min-isr-partitions":    func(p partitionView) bool { return p.Leader == nil || len(p.ISR) < p.minISR },
	"at-min-isr-partitions":       func(p partitionView) bool { return len(p.ISR) == p.minISR },
	"unavailable-partitions":      func(p partitionView) bool { return p.Leader == nil },
}

func (f *topicsFlags) describe(ctx context.Context, client *admin.Client, topics []string) error {
	moves, err := client.ListReassignments(ctx)
	if err != nil {
		return err
	}
	moving := map[admin.TopicPartition]admin.Reassignment{}
	for _, r := range moves {
		moving[admin.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = r
	}
	var views []topicView
	var shown []string
	for _, topic := range topics {
		view, err := f.view(ctx, client, topic, moving)
		switch {
		case errors.Is(err, rillog.ErrUnknownTopicOrPartition): // deleted since it was listed
		case err != nil:
			return err
		case len(view.Partitions) > 0 && (len(view.Configs) > 0 || !has(f.cmd, "topics-with-overrides")):
			views, shown = append(views, view), append(shown, topic)
		}
	}
	progress, err := replicaProgress(ctx, client, shown)
	if err != nil {
		return err
	}
	var partitions []partitionView
	for _, view := range views {
		for i, p := range view.Partitions {
			found, ok := progress[admin.TopicPartition{Topic: p.topic, Partition: p.Partition}]
			if ok {
				view.Partitions[i].HighWatermark = known(found.HighWatermark)
			}
			for _, id := range p.Replicas {
				p.EndOffsets[id] = nil
				if end, ok := found.Ends[id]; ok {
					p.EndOffsets[id] = &end
				}
			}
		}
		partitions = append(partitions, view.Partitions...)
	}
	return f.print(views, partitions)
}

func (f *topicsFlags) print(views []topicView, partitions []partitionView) error {
	if has(f.cmd, "json") {
		return printJSON(f.cmd, views)
	}
	if len(views) == 0 {
		return nil
	}
	if err := printRows(f.cmd, "TOPIC ID PARTITIONS REPLICATION-FACTOR CONFIGS", views, topicView.cells); err != nil {
		return err
	}
	if _, err := io.WriteString(stdout(f.cmd), "\n"); err != nil {
		return err
	}
	header := "TOPIC PARTITION LEADER REPLICAS ISR OUT-OF-SYNC ELIGIBLE OFFLINE HIGH-WATERMARK END-OFFSETS"
	moving := slices.ContainsFunc(partitions, func(p partitionView) bool { return len(p.Adding)+len(p.Removing) > 0 })
	if moving {
		header += " ADDING REMOVING"
	}
	err := printRows(f.cmd, header, partitions, func(p partitionView) []string {
		var ends []string
		for _, id := range p.Replicas {
			ends = append(ends, number(id)+":"+cmp.Or(optional(p.EndOffsets[id]), "-"))
		}
		cells := []string{p.topic, number(p.Partition), optional(p.Leader), numbers(p.Replicas), numbers(p.ISR),
			numbers(p.OutOfSync), numbers(p.Eligible), numbers(p.Offline), optional(p.HighWatermark), strings.Join(ends, ",")}
		if moving {
			cells = append(cells, numbers(p.Adding), numbers(p.Removing))
		}
		return cells
	})
	for _, p := range partitions {
		if p.OfflineReason != "" {
			notef(f.cmd, "%s-%d is offline: %s", printable(p.topic), p.Partition, printable(p.OfflineReason))
		}
	}
	return err
}

// view holds the partitions that pass the filters, without their offsets.
func (f *topicsFlags) view(ctx context.Context, client *admin.Client, topic string, moving map[admin.TopicPartition]admin.Reassignment) (topicView, error) {
	info, err := client.DescribeTopic(ctx, topic)
	if err != nil {
		return topicView{}, err
	}
	settings, err := client.TopicSettings(ctx, topic)
	if err != nil {
		return topicView{}, err
	}
	view := topicView{Topic: topic, ID: info.ID, Internal: info.Internal, PartitionCount: len(info.Partitions), Configs: map[string]string{}}
	minISR := 1
	for _, s := range settings {
		if s.Source == admin.SourceTopic {
			view.Configs[s.Name] = s.Value
		}
		if n, err := strconv.Atoi(s.Value); err == nil && s.Name == "min.insync.replicas" {
			minISR = n
		}
	}
	filters := given(f.cmd, slices.Collect(maps.Keys(partitionFilters))...)
	for _, p := range info.Partitions {
		move := moving[admin.TopicPartition{Topic: topic, Partition: p.ID}]
		if !slices.Equal(move.Replicas, p.Replicas) { // it has ended or changed since it was listed
			move = admin.Reassignment{}
		}
		row := partitionView{
			topic: topic, Partition: p.ID, Leader: known(p.Leader), Replicas: p.Replicas, ISR: orEmpty(p.ISR),
			OutOfSync: orEmpty(p.OutOfSync()), Eligible: orEmpty(p.Eligible), Offline: orEmpty(p.Offline),
			Adding: orEmpty(move.Adding), Removing: orEmpty(move.Removing), EndOffsets: map[int32]*int64{}, OfflineReason: p.OfflineReason,
		}
		row.minISR, view.ReplicationFactor = min(minISR, row.factor()), max(view.ReplicationFactor, row.factor())
		if len(filters) == 0 || slices.ContainsFunc(filters, func(name string) bool { return partitionFilters[name](row) }) {
			view.Partitions = append(view.Partitions, row)
		}
	}
	return view, nil
}

func (t topicView) cells() []string {
	var configs []string
	for _, name := range slices.Sorted(maps.Keys(t.Configs)) {
		configs = append(configs, name+"="+t.Configs[name])
	}
	return []string{t.Topic, t.ID, number(t.PartitionCount), number(t.ReplicationFactor), strings.Join(configs, ",")}
}
