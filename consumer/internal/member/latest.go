package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/origin"
)

// placeholder holds the origin of a group none of whose topics exists yet.
// Brokers take offsets only for topics that exist, and this one always does.
var placeholder = rillog.TopicPartition{Topic: kafka.OffsetsTopic}

// commitStarts decides where a group that starts at Latest begins in the
// partitions that have no offset, and commits that before any is read. It adds
// those offsets to committed, and returns the starts that no leader answered for.
func (m *Member) commitStarts(ctx context.Context, keys []rillog.TopicPartition, committed map[rillog.TopicPartition]fetch.CommittedOffset) (map[rillog.TopicPartition]fetch.Start, error) {
	stored, err := m.readMetadata(ctx)
	if err != nil {
		return nil, err
	}
	began, err := m.findOrigin(ctx, stored)
	if err != nil {
		return nil, err
	}
	view := m.fetcher.View()
	keys = slices.DeleteFunc(slices.Clone(keys), func(key rillog.TopicPartition) bool { return !view.Has(key) })
	topics, err := m.subscriptions(ctx, keys, view, began, stored)
	if err != nil {
		return nil, err
	}
	m.offsetMetadata.subscribe(topics, view)

	var commits []fetch.OffsetCommit
	starts := map[rillog.TopicPartition]fetch.Start{}
	for _, key := range keys {
		topic := topics[key.Topic]
		switch at, ok := committed[key]; {
		case ok && m.joins() && !stored.origin.Known(): // committed again, to add the metadata
			commits = append(commits, fetch.OffsetCommit{Key: key, TopicID: topic.id, Offset: at.Offset, Epoch: at.Epoch})
		case ok:
		case key.Partition >= topic.Partitions:
			starts[key] = fetch.Start{Value: fetch.Earliest}
		case m.joins() && stored.topics[key.Topic].Known(): // its first owner may have died before it could commit
			starts[key] = after(topic.Since)
		default:
			starts[key] = fetch.Start{Value: fetch.Latest}
		}
	}
	found, err := m.fetcher.LookUp(ctx, view, starts)
	if err != nil {
		return nil, err
	}
	commits = append(commits, found...)
	err = m.Commit(ctx, func() ([]fetch.OffsetCommit, error) { return slices.Clone(commits), nil }, m.cfg.Committed)
	switch {
	case errors.Is(err, rillog.ErrGroupNotEmpty): // a reader of chosen partitions may still read
		m.cfg.Logger.Warn("consumer cannot commit where it starts", "group", m.cfg.Group, "error", err)
	case err != nil:
		return nil, err
	case stored.placeholder && len(commits) > 0:
		m.deletePlaceholder(ctx)
	}
	for _, commit := range found {
		committed[commit.Key] = fetch.CommittedOffset{Offset: commit.Offset, Epoch: commit.Epoch}
		delete(starts, commit.Key)
	}
	for key, start := range starts {
		if start.Value == fetch.Latest { // by the time it has a leader, its end may be past new records
			starts[key] = after(topics[key.Topic].Since)
		}
	}
	return starts, nil
}

// after is the first record that is dated later than a time.
func after(unixMilli int64) fetch.Start { return fetch.Start{Value: max(unixMilli+1, unixMilli)} }

// subscriptions says how the group reads the topics of these partitions.
func (m *Member) subscriptions(ctx context.Context, keys []rillog.TopicPartition, view fetch.View, began origin.Origin, stored storedMetadata) (map[string]topicStart, error) {
	topics := map[string]topicStart{}
	var unsure []string
	for _, key := range keys {
		if _, decided := topics[key.Topic]; decided {
			continue
		}
		topic := view.Topics[key.Topic]
		// Partitions that were added since the consumer started are new to it, whatever the topic's age.
		fromNow := origin.Subscription{Since: time.Now().UnixMilli(), Partitions: int32(cmp.Or(m.fetcher.Initial(key.Topic), len(topic.Partitions)))}
		start := topicStart{id: topic.ID}
		switch meta, hasOffsets := stored.topics[key.Topic]; {
		case meta.Known():
			start.Subscription = meta.Subscription
		case hasOffsets && m.joins(): // the group was reading all of the topic, so what lacks an offset came later
		case hasOffsets:
			start.Subscription = fromNow
		default:
			age := began.AgeOf(topic)
			if age != origin.Newer {
				start.Subscription = fromNow
			}
			if age == origin.Unsure {
				unsure = append(unsure, key.Topic)
			}
		}
		topics[key.Topic] = start
	}
	older, err := m.fetcher.HaveRecordsBefore(ctx, view, unsure, began.Began)
	for _, name := range unsure {
		if !older[name] {
			topics[name] = topicStart{id: topics[name].id}
		}
	}
	return topics, err
}

// findOrigin returns when the group began, which is now if nothing says otherwise.
func (m *Member) findOrigin(ctx context.Context, stored storedMetadata) (origin.Origin, error) {
	if known := m.offsetMetadata.mergeOrigin(stored.origin); known.Known() {
		return known, nil
	}
	now := time.Now().UnixMilli()
	var all *client.Metadata
	if err := m.client.Retry(ctx, func() (err error) {
		all, err = m.client.RefreshAll(ctx)
		return err
	}); err != nil {
		return origin.Origin{}, fmt.Errorf("list the topics that are older than the group: %w", err)
	}
	var older []*client.Topic
	for name, topic := range all.Topics {
		_, hasOffsets := stored.topics[name]
		sinceConsumer := m.fetcher.Initial(name) == 0
		// Offsets without metadata are of a group that began at an unknown time. It would
		// have offsets in a topic that its pattern matched while it ran.
		sinceOffsets := len(stored.topics) > 0 && !hasOffsets && m.joins() && !slices.Contains(m.cfg.Topics, name)
		if !m.fetcher.Subscribes(topic) || !sinceConsumer && !sinceOffsets {
			older = append(older, topic)
		}
	}
	return m.offsetMetadata.mergeOrigin(origin.New(now, older)), nil
}

// shareOrigin returns the user data of a leader's assignments. With it, members
// agree on the origin before any of them has committed.
func (m *Member) shareOrigin(ctx context.Context, members int) ([]byte, error) {
	if !m.cfg.Latest {
		return nil, nil
	}
	stored, err := m.readMetadata(ctx)
	if err != nil {
		return nil, err
	}
	began, err := m.findOrigin(ctx, stored)
	return encodeForMembers(began, members), err
}

// keepOrigin is commitStarts for a member without partitions.
func (m *Member) keepOrigin(ctx context.Context) error {
	stored, err := m.readMetadata(ctx)
	if err == nil {
		_, err = m.findOrigin(ctx, stored)
	}
	view := m.fetcher.View()
	if err != nil || stored.origin.Known() || len(view.Topics) > 0 {
		return err
	}
	m.offsetMetadata.subscribe(map[string]topicStart{}, view)
	answer, err := m.client.Refresh(ctx, []string{placeholder.Topic}, false)
	if err == nil {
		commit := fetch.OffsetCommit{Key: placeholder, TopicID: answer.Topics[placeholder.Topic].ID, Epoch: -1}
		err = m.Commit(ctx, func() ([]fetch.OffsetCommit, error) { return []fetch.OffsetCommit{commit}, nil }, func([]fetch.OffsetCommit) {})
	}
	if err != nil && !transient(err) {
		m.cfg.Logger.Warn("the group has no topic yet and cannot store when it began, so a topic that appears while no member runs starts at Latest",
			"group", m.cfg.Group, "error", err)
		return nil
	}
	return err
}

// deletePlaceholder may fail, as it only tidies up.
func (m *Member) deletePlaceholder(ctx context.Context) {
	req := kmsg.NewPtrOffsetDeleteRequest()
	req.Group = m.cfg.Group
	req.Topics = []kmsg.OffsetDeleteRequestTopic{{Topic: placeholder.Topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: placeholder.Partition}}}}
	if _, err := client.Do(ctx, m.client, m.coordinator, req, func(resp *kmsg.OffsetDeleteResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	}); err != nil {
		m.cfg.Logger.Info("consumer could not delete the offset that held its group's start", "group", m.cfg.Group, "error", err)
	}
}
