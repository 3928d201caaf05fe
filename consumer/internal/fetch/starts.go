package fetch

import (
	"context"
	"maps"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// lookUpTime bounds how long partitions without a leader hold up the others.
const lookUpTime = 5 * time.Second

// Initial is how many partitions a topic had when the consumer started, or 0.
func (f *Fetcher) Initial(topic string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.initial[topic]
}

// LookUp turns starts, none of them Exact, into offsets in the topics of a view.
// It leaves out those that no leader answers for within lookUpTime.
func (f *Fetcher) LookUp(ctx context.Context, view View, starts map[rillog.TopicPartition]Start) ([]OffsetCommit, error) {
	limited, cancel := context.WithTimeout(ctx, lookUpTime)
	defer cancel()
	var commits []OffsetCommit
	left := maps.Clone(starts)
	for failures := 1; len(left) > 0; failures++ {
		byLeader := map[int32][]partitionQuery{}
		leaders := f.View()
		for key, start := range left {
			if !leaders.Has(key) || leaders.Topics[key.Topic].ID != view.Topics[key.Topic].ID {
				delete(left, key)
			} else if leader, a := leaders.query(key, start.Value); leader >= 0 {
				byLeader[leader] = append(byLeader[leader], a)
			}
		}
		for leader, queries := range byLeader {
			if f.lookUp(limited, f.client, client.Broker(leader), queries) != nil {
				continue
			}
			for _, a := range queries {
				if a.err == nil {
					commits = append(commits, a.offsetCommit())
				}
				if !client.Retriable(a.err) { // a refusal is for the cursor to meet and report
					delete(left, a.key)
				}
			}
		}
		if len(left) == 0 || f.client.Pause(limited, failures) != nil {
			break
		}
		_ = f.refresh(limited, false) // the next attempt shows whether it helped
	}
	return commits, ctx.Err()
}

// offsetCommit converts the outcome of a lookup. Only that of Latest has the epoch of the record before it.
func (a partitionQuery) offsetCommit() OffsetCommit {
	m := OffsetCommit{Key: a.key, TopicID: a.topicID, Offset: a.next, Epoch: unset}
	if a.at == Latest && a.next > 0 {
		m.Epoch = a.epoch
	}
	return m
}

// HaveRecordsBefore finds the topics in which some partition begins with a record that is dated before a time.
func (f *Fetcher) HaveRecordsBefore(ctx context.Context, view View, topics []string, unixMilli int64) (map[string]bool, error) {
	firstSince := func(unixMilli int64) ([]OffsetCommit, error) {
		starts := map[rillog.TopicPartition]Start{}
		for _, name := range topics {
			for p := range view.Topics[name].Partitions {
				starts[rillog.TopicPartition{Topic: name, Partition: int32(p)}] = Start{Value: unixMilli}
			}
		}
		return f.LookUp(ctx, view, starts)
	}
	// In this order, a record that arrives in between is not taken for an earlier one.
	later, err := firstSince(unixMilli)
	if err != nil {
		return nil, err
	}
	firstLater := make(map[rillog.TopicPartition]int64, len(later))
	for _, m := range later {
		firstLater[m.Key] = m.Offset
	}
	first, err := firstSince(0)
	have := map[string]bool{}
	for _, m := range first {
		if m.Offset < firstLater[m.Key] {
			have[m.Key.Topic] = true
		}
	}
	return have, err
}
