package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

// Setting is the value that a topic or a broker goes by.
type Setting struct {
	// Name is Kafka's name for the setting.
	Name string
	// Value is empty if the setting has none, or if it is sensitive.
	Value     string
	Source    Source
	Sensitive bool
}

// Source says where the value of a setting comes from.
type Source string

// The sources of a setting, from the strongest to the weakest.
const (
	// SourceTopic is a value given to one topic.
	SourceTopic Source = "topic"
	// SourceBroker is a value given to one broker while running.
	SourceBroker Source = "broker"
	// SourceCluster is a value given to all brokers while running.
	SourceCluster Source = "cluster"
	// SourceStatic is a value that the broker was started with.
	SourceStatic Source = "static"
	// SourceDefault is a value that nobody set.
	SourceDefault Source = "default"
)

func sourceOf(source kmsg.ConfigSource) Source {
	switch source {
	case kmsg.ConfigSourceDynamicTopicConfig:
		return SourceTopic
	case kmsg.ConfigSourceDynamicBrokerConfig:
		return SourceBroker
	case kmsg.ConfigSourceDynamicDefaultBrokerConfig:
		return SourceCluster
	case kmsg.ConfigSourceStaticBrokerConfig:
		return SourceStatic
	default:
		return SourceDefault
	}
}

// resource is something that has settings.
type resource struct {
	// source marks the settings that are its own.
	source Source
	topic  string
	broker int32
}

func topicResource(name string) resource { return resource{source: SourceTopic, topic: name} }
func brokerResource(id int32) resource   { return resource{source: SourceBroker, broker: id} }
func clusterResource() resource          { return resource{source: SourceCluster} }

// address gives the resource's name in a request, and who must be asked.
func (r resource) address() (kmsg.ConfigResourceType, string, client.Target) {
	switch r.source {
	case SourceTopic:
		return kmsg.ConfigResourceTypeTopic, r.topic, client.Any()
	case SourceBroker:
		return kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(r.broker)), client.Broker(r.broker)
	default:
		return kmsg.ConfigResourceTypeBroker, "", client.Any()
	}
}

// checkReachable runs before each attempt, so that a call ends when its broker has left.
func (s *session) checkReachable(ctx context.Context, r resource) error {
	switch r.source {
	case SourceTopic:
		return kafka.CheckTopicName(r.topic)
	case SourceBroker:
		return s.checkAlive(ctx, r.broker)
	default:
		return nil
	}
}

// TopicSettings returns all of a topic's settings, defaults too, sorted by name.
func (c *Client) TopicSettings(ctx context.Context, topic string) ([]Setting, error) {
	return c.settings(ctx, fmt.Sprintf("topic %q", topic), topicResource(topic))
}

// BrokerSettings returns all of a live broker's settings, defaults too, sorted by name.
func (c *Client) BrokerSettings(ctx context.Context, broker int32) ([]Setting, error) {
	return c.settings(ctx, fmt.Sprintf("broker %d", broker), brokerResource(broker))
}

// ClusterSettings returns what [Client.ReconfigureCluster] has set, sorted by name.
func (c *Client) ClusterSettings(ctx context.Context) ([]Setting, error) {
	return c.settings(ctx, "the cluster", clusterResource())
}

func (c *Client) settings(ctx context.Context, of string, r resource) ([]Setting, error) {
	return get(ctx, c, "describe the settings of "+of, func(ctx context.Context, s *session) ([]Setting, error) { return s.settings(ctx, r) })
}

func (s *session) settings(ctx context.Context, r resource) ([]Setting, error) {
	kind, name, to := r.address()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	var settings []Setting
	err := s.Retry(ctx, func() error {
		if err := s.checkReachable(ctx, r); err != nil {
			return err
		}
		_, err := client.Do(ctx, s.Client, to, req, func(resp *kmsg.DescribeConfigsResponse) error {
			return only(resp.Resources, func(r kmsg.DescribeConfigsResponseResource) error {
				settings = nil
				for _, c := range r.Configs {
					settings = append(settings, Setting{c.Name, text(c.Value), sourceOf(c.Source), c.IsSensitive})
				}
				return failFast(errcode.Decode(r.ErrorCode, r.ErrorMessage))
			})
		})
		return err
	})
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, err
}

// ReconfigureTopic gives the settings in set their values, and returns those in
// unset to their defaults. Other settings stay. Either all change or none does.
func (c *Client) ReconfigureTopic(ctx context.Context, topic string, set map[string]string, unset ...string) error {
	return c.reconfigure(ctx, fmt.Sprintf("topic %q", topic), topicResource(topic), set, unset)
}

// ReconfigureBroker is ReconfigureTopic for those settings of a live broker that
// can change while it runs. They outlast a restart.
func (c *Client) ReconfigureBroker(ctx context.Context, broker int32, set map[string]string, unset ...string) error {
	return c.reconfigure(ctx, fmt.Sprintf("broker %d", broker), brokerResource(broker), set, unset)
}

// ReconfigureCluster is ReconfigureBroker for all brokers, present and future. A
// value that one broker was given by ReconfigureBroker still wins there.
func (c *Client) ReconfigureCluster(ctx context.Context, set map[string]string, unset ...string) error {
	return c.reconfigure(ctx, "the cluster", clusterResource(), set, unset)
}

func (c *Client) reconfigure(ctx context.Context, what string, r resource, set map[string]string, unset []string) error {
	return c.do(ctx, "reconfigure "+what, func(ctx context.Context, s *session) error { return s.reconfigure(ctx, r, set, unset) })
}

func (s *session) reconfigure(ctx context.Context, r resource, set map[string]string, unset []string) error {
	if err := s.alter(ctx, r, set, unset, kmsg.Tags{}); err != nil {
		return err
	}
	s.awaitVisible(ctx, func(ctx context.Context) bool {
		settings, err := s.settings(ctx, r)
		return err == nil && r.shows(settings, set, unset)
	})
	return nil
}

// alter does not wait for the change to show.
func (s *session) alter(ctx context.Context, r resource, set map[string]string, unset []string, tags kmsg.Tags) error {
	kind, name, to := r.address()
	edits := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name, UnknownTags: tags}
	add := func(name string, op kmsg.IncrementalAlterConfigOp, value *string) {
		edits.Configs = append(edits.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: op, Value: value})
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		add(name, kmsg.IncrementalAlterConfigOpSet, new(set[name]))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(unset))) {
		if _, ok := set[name]; ok {
			return fmt.Errorf("%w: %s is both set and unset", rillog.ErrInvalidConfig, name)
		}
		add(name, kmsg.IncrementalAlterConfigOpDelete, nil)
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{edits}
	return s.retryChange(ctx, to, func() error {
		if err := s.checkReachable(ctx, r); err != nil {
			return err
		}
		_, err := client.Do(ctx, s.Client, to, req, func(resp *kmsg.IncrementalAlterConfigsResponse) error {
			return only(resp.Resources, func(r kmsg.IncrementalAlterConfigsResponseResource) error {
				return failFast(errcode.Decode(r.ErrorCode, r.ErrorMessage))
			})
		})
		return err
	})
}

// own picks the settings that were given to the resource itself.
func (r resource) own(settings []Setting) map[string]Setting {
	own := map[string]Setting{}
	for _, s := range settings {
		if s.Source == r.source {
			own[s.Name] = s
		}
	}
	return own
}

// shows reports whether the described settings reflect a change.
func (r resource) shows(settings []Setting, set map[string]string, unset []string) bool {
	own := r.own(settings)
	for name, value := range set {
		if s, ok := own[name]; !ok || !s.Sensitive && !sameValue(s.Value, value) {
			return false
		}
	}
	return !slices.ContainsFunc(unset, func(name string) bool { return own[name].Name != "" })
}

// sameValue allows for a broker that spells a value its own way: " TRUE" as
// "true", "1" as "1.0".
func sameValue(a, b string) bool {
	a, b = strings.Join(strings.Fields(a), ""), strings.Join(strings.Fields(b), "")
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return strings.EqualFold(a, b) || errX == nil && errY == nil && x == y
}
