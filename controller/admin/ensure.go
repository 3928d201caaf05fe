package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// EnsureTopic creates a topic unless it exists, as a service does at each start.
// One that exists keeps its partitions, and is given those of the settings for
// which it has no value of its own. A value of its own that differs stays, and is
// logged to the Logger of the broker or the remote connection.
//
// Any number of callers may race, and the first value of a setting stays. Only on
// Apache Kafka, which has no conditional change, can a racing one replace it.
func (c *Client) EnsureTopic(ctx context.Context, topic Topic) error {
	created, err := c.createUnlessExists(ctx, topic)
	if err != nil || created || len(topic.Settings) == 0 {
		return err
	}
	return c.do(ctx, fmt.Sprintf("ensure the settings of topic %q", topic.Name), func(ctx context.Context, s *session) error {
		own, err := s.addSettings(ctx, topicResource(topic.Name), topic.Settings)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(topic.Settings)) {
			if has, ok := own[name]; ok && !has.Sensitive && !sameValue(has.Value, topic.Settings[name]) {
				c.conn.Dialer().Logger().Warn("a topic keeps its own value of a setting; ReconfigureTopic changes it",
					"topic", topic.Name, "setting", name, "value", has.Value, "wanted", topic.Settings[name])
			}
		}
		return nil
	})
}

func (c *Client) createUnlessExists(ctx context.Context, topic Topic) (created bool, err error) {
	// Looking needs neither the right to create nor enough live brokers.
	if _, err := c.DescribeTopic(ctx, topic.Name); !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		return false, err
	}
	failed := c.CreateTopic(ctx, topic)
	if !errors.Is(failed, rillog.ErrTopicExists) && !errors.Is(failed, rillog.ErrOutcomeUnknown) {
		return failed == nil, failed
	}
	// The name is also taken while a topic is being deleted, so only seeing it will do.
	if err := c.do(ctx, fmt.Sprintf("await topic %q", topic.Name), func(ctx context.Context, s *session) error {
		s.awaitPartitions(ctx, topic.Name, 1)
		return nil
	}); err != nil {
		return false, errors.Join(failed, err)
	}
	if _, err := c.DescribeTopic(ctx, topic.Name); err != nil {
		return false, errors.Join(failed, err)
	}
	return false, nil
}

// addSettings sets those that the resource lacks, and returns its own settings.
// If it lacks none, the right to alter it is not needed.
func (s *session) addSettings(ctx context.Context, r resource, wanted map[string]string) (map[string]Setting, error) {
	var own map[string]Setting
	lacking := maps.Clone(wanted)
	look := func(ctx context.Context) error {
		settings, err := s.settings(ctx, r)
		if err != nil {
			return err
		}
		own = r.own(settings)
		for name := range own {
			delete(lacking, name)
		}
		return nil
	}
	if err := look(ctx); err != nil || len(lacking) == 0 {
		return own, err
	}
	var ifUnset kmsg.Tags
	ifUnset.Set(kafka.IfUnsetTag, []byte{})
	if err := s.alter(ctx, r, lacking, nil, ifUnset); err != nil {
		return nil, err
	}
	s.awaitVisible(ctx, func(ctx context.Context) bool { return look(ctx) == nil && len(lacking) == 0 })
	return own, nil
}
