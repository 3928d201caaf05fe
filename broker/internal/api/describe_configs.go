package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition/topicconfig"
)

type (
	describedSetting = kmsg.DescribeConfigsResponseResourceConfig
	settingSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

// configResource is something that has settings.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (a Admin) describeConfigs(_ context.Context, _ wire.Caller, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeConfigsResponse()
	resp.Version = req.Version
	resourceOf := func(r kmsg.DescribeConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	for asked := range eachOnce(req.Resources, resourceOf) {
		out := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		settings, err := a.settingsOf(resourceOf(asked))
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		for _, s := range settings {
			if !req.IncludeSynonyms {
				s.ConfigSynonyms = nil
			}
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, s.Name) {
				out.Configs = append(out.Configs, s)
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (a Admin) settingsOf(r configResource) ([]describedSetting, error) {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		t, err := knownTopic(a.View.Image(), r.name)
		if err != nil {
			return nil, err
		}
		return a.topicSettings(t), nil
	case kmsg.ConfigResourceTypeBroker:
		return a.brokerSettings(a.View.Image(), r.name)
	default:
		return nil, noSettings(r.kind)
	}
}

func noSettings(kind kmsg.ConfigResourceType) error {
	return fmt.Errorf("%w: only topics and brokers have settings, not resources of type %s", rillog.ErrInvalidRequest, kind)
}

func (a Admin) topicSettings(t *metadata.Topic) []describedSetting {
	cluster := layered{}
	cluster.add(dynamicSettings(a.View.Image(), metadata.ClusterSettingsKey), kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	var settings []describedSetting
	for _, s := range topicconfig.Settings {
		synonyms := append(cluster[s.BrokerName], a.defaultsOf(s)...)
		if value, ok := t.Fallbacks[s.Name]; ok { // just above the built-in default
			synonyms = slices.Insert(synonyms, len(synonyms)-1, settingSynonym{Name: s.BrokerName, Value: new(value), Source: kmsg.ConfigSourceStaticBrokerConfig})
		}
		if value, ok := t.Settings[s.Name]; ok {
			synonyms = slices.Insert(synonyms, 0, settingSynonym{Name: s.Name, Value: new(value), Source: kmsg.ConfigSourceDynamicTopicConfig})
		}
		settings = append(settings, describeSetting(s.Name, kmsg.ConfigType(s.Type), synonyms))
	}
	// What is left is Kafka's internal setting, a table's, or one that a later version stored.
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		if !slices.ContainsFunc(settings, func(s describedSetting) bool { return s.Name == name }) {
			s, _ := topicconfig.Find(name)
			own := settingSynonym{Name: name, Value: new(t.Settings[name]), Source: kmsg.ConfigSourceDynamicTopicConfig}
			settings = append(settings, describeSetting(name, kmsg.ConfigType(s.Type), []settingSynonym{own}))
		}
	}
	return settings
}

// defaultsOf lists the values that a topic inherits from the broker's configuration, highest precedence first.
func (a Admin) defaultsOf(s topicconfig.Setting) []settingSynonym {
	builtIn := settingSynonym{Name: cmp.Or(s.BrokerName, s.Name), Value: new(s.Default), Source: kmsg.ConfigSourceDefaultConfig}
	if value, ok := a.TopicDefaults[s.Name]; ok {
		return []settingSynonym{{Name: s.BrokerName, Value: new(value), Source: kmsg.ConfigSourceStaticBrokerConfig}, builtIn}
	}
	return []settingSynonym{builtIn}
}

// describeSetting takes its value from the first synonym.
func describeSetting(name string, kind kmsg.ConfigType, synonyms []settingSynonym) describedSetting {
	first := synonyms[0]
	return describedSetting{Name: name, Value: first.Value, Source: first.Source, ConfigType: kind,
		IsDefault: first.Source == kmsg.ConfigSourceDefaultConfig, ConfigSynonyms: synonyms}
}
