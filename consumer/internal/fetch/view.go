package fetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// missingTopicPoll is how often a named topic that does not exist is looked for.
const missingTopicPoll = 200 * time.Millisecond

// leaderPoll is how often the leaders of replicated partitions are looked up. Nothing else
// tells an unresponsive leader from one that has no records to send.
const leaderPoll = 500 * time.Millisecond

// View is the subscribed topics that exist. It is never changed, only replaced.
type View struct {
	// LayoutVersion rises when a topic or partition comes or goes.
	LayoutVersion int
	Topics        map[string]*client.Topic // nil before the first answer
}

// Has reports whether the partition exists.
func (v View) Has(key rillog.TopicPartition) bool {
	topic := v.Topics[key.Topic]
	return topic != nil && key.Partition >= 0 && int(key.Partition) < len(topic.Partitions)
}

// View returns the latest view.
func (f *Fetcher) View() View {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view
}

// LayoutChanged gets a token when the view's LayoutVersion rises.
func (f *Fetcher) LayoutChanged() <-chan struct{} { return f.layoutChanged }

// Refresh brings the view up to date, with retries.
func (f *Fetcher) Refresh(ctx context.Context) error {
	return f.client.Retry(ctx, func() error { return f.refresh(ctx, true) })
}

// refresh looks for new topics that match the pattern only with listAll, or if that is due.
func (f *Fetcher) refresh(ctx context.Context, listAll bool) (err error) {
	select {
	case f.refreshing <- struct{}{}:
		defer func() { <-f.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var answer *client.Metadata
	switch began := time.Now(); {
	case f.cfg.Match == nil:
		answer, err = f.client.Refresh(ctx, f.cfg.Topics, false)
	case listAll || began.Sub(f.listed) >= f.cfg.MetadataMaxAge:
		if answer, err = f.client.RefreshAll(ctx); err == nil {
			f.listed = began
		}
	default:
		names := slices.AppendSeq(slices.Clone(f.cfg.Topics), maps.Keys(f.View().Topics))
		slices.Sort(names)
		answer, err = f.client.Refresh(ctx, slices.Compact(names), false)
	}
	if err != nil {
		return err
	}
	topics := map[string]*client.Topic{}
	for name, topic := range answer.Topics {
		switch {
		case !f.Subscribes(topic) || errors.Is(topic.Err, rillog.ErrUnknownTopicOrPartition):
		case topic.Err != nil:
			return topic.Err
		default:
			topics[name] = topic
		}
	}
	f.apply(topics)
	return nil
}

// Subscribes reports whether a topic is named or matched.
func (f *Fetcher) Subscribes(topic *client.Topic) bool {
	return f.named(topic.Name) || f.cfg.Match != nil && !topic.Internal && f.cfg.Match(topic.Name)
}

func (f *Fetcher) named(topic string) bool {
	_, found := slices.BinarySearch(f.cfg.Topics, topic)
	return found
}

func (f *Fetcher) apply(topics map[string]*client.Topic) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old := f.view
	f.view.Topics = topics
	if old.Topics == nil {
		f.initial = make(map[string]int, len(topics))
		for name, topic := range topics {
			f.initial[name] = len(topic.Partitions)
		}
	}
	sameLayout := func(a, b *client.Topic) bool { return a.ID == b.ID && len(a.Partitions) == len(b.Partitions) }
	if old.Topics == nil || !maps.EqualFunc(old.Topics, topics, sameLayout) {
		f.view.LayoutVersion++
		chans.Nudge(f.layoutChanged)
		for name, was := range old.Topics {
			if now := topics[name]; now == nil || now.ID != was.ID {
				f.forgetTopic(name)
			}
		}
		if !f.cfg.Assigned {
			f.openAll()
		}
	}
	for _, c := range f.cursors {
		f.route(c)
	}
	f.replanFetches()
}

// forgetTopic ends the positions in a deleted topic, which mean nothing in another of its name.
func (f *Fetcher) forgetTopic(name string) {
	delete(f.initial, name)
	if f.named(name) {
		f.report(fmt.Errorf("topic %q was deleted, and a new one of that name is read from its start: %w", name, rillog.ErrUnknownTopicOrPartition))
	}
	for key, c := range f.cursors {
		switch {
		case key.Topic != name || !c.present:
		case f.cfg.Assigned:
			c.releaseFrom(0)
			f.open(key, Start{Value: Earliest})
		default:
			f.drop(c)
		}
	}
}

func (f *Fetcher) openAll() {
	f.assigned = true
	for _, key := range f.view.keys() {
		if f.cursors[key] == nil {
			f.open(key, f.startOf(key))
		}
	}
}

func (v View) keys() []rillog.TopicPartition {
	var keys []rillog.TopicPartition
	for name, topic := range v.Topics {
		for p := range topic.Partitions {
			keys = append(keys, rillog.TopicPartition{Topic: name, Partition: int32(p)})
		}
	}
	return keys
}

// startOf is where to begin without a committed offset. All of a partition that
// is newer than the consumer comes after "latest", so none of it is skipped.
func (f *Fetcher) startOf(key rillog.TopicPartition) Start {
	byTime := !f.cfg.Start.Exact && f.cfg.Start.Value >= 0
	if byTime || int(key.Partition) < f.initial[key.Topic] {
		return f.cfg.Start
	}
	return Start{Value: Earliest}
}

// refreshLoop refreshes the view whenever it is due.
func (f *Fetcher) refreshLoop(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		err := f.refresh(ctx, false)
		switch {
		case err == nil:
			failures = 0
			f.awaitRefreshDue(ctx)
			f.client.Rotate()
			continue
		case errors.Is(err, rillog.ErrClosed):
			f.Fail(err)
			return
		case ctx.Err() != nil:
			return
		case errcode.Retriable(err):
			f.cfg.Logger.Warn("consumer cannot get metadata, and will retry", "error", err)
		default:
			f.Report(err)
		}
		failures++
		_ = f.client.Pause(ctx, failures) // the next refresh meets the same error
	}
}

// awaitRefreshDue waits until the next refresh is due, or the connection closes.
func (f *Fetcher) awaitRefreshDue(ctx context.Context) {
	began := time.Now()
	for {
		select {
		case <-f.needLeader:
			continue
		case <-time.After(f.refreshAfter() - time.Since(began)):
		case <-ctx.Done():
		case <-f.client.ConnDone():
		}
		return
	}
}

func (f *Fetcher) refreshAfter() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	after := f.cfg.MetadataMaxAge
	if slices.ContainsFunc(f.cfg.Topics, func(name string) bool { return f.view.Topics[name] == nil }) {
		after = min(after, missingTopicPoll)
	}
	for _, topic := range f.view.Topics {
		if len(topic.Partitions[0].Replicas) > 1 {
			after = min(after, leaderPoll)
		}
	}
	for _, c := range f.cursors {
		if c.source == nil {
			// Never no pause at all, or failures with an empty answer between them would make a busy loop.
			after = min(after, client.Poll(max(c.retries, 2)))
		}
	}
	return after
}
