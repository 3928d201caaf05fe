package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/partition/topicconfig"
)

// The settings that can change while brokers run.
var (
	// dynamicDefaults are topic defaults of the same names. They hold for the
	// whole cluster, since whichever broker is the controller applies them.
	dynamicDefaults = []string{"min.insync.replicas", "unclean.leader.election.enable"}
	// dynamicRates hold for the cluster or one broker. The last limits nothing,
	// as a broker has one directory, but Kafka's reassignment tool clears it.
	dynamicRates = []string{"follower.replication.throttled.rate", "leader.replication.throttled.rate", "replica.alter.log.dirs.io.max.bytes.per.second"}
)

// brokerSettingsKey reads a resource's name: this broker's id, or none for all brokers.
func (a Admin) brokerSettingsKey(name string) (string, error) {
	switch name {
	case "":
		return metadata.ClusterSettingsKey, nil
	case strconv.Itoa(int(a.BrokerID)):
		return metadata.BrokerSettingsPrefix + name, nil
	default:
		return "", fmt.Errorf("%w: this is broker %d, not %q", rillog.ErrInvalidRequest, a.BrokerID, name)
	}
}

func sharedValue(image *metadata.Image, key string) []byte {
	if image.Shared == nil {
		return nil
	}
	return image.Shared.Values[key]
}

// dynamicSettings returns a map of the caller's own. A value that cannot be read
// has no effect anywhere, so it counts as empty, and the next change replaces it.
func dynamicSettings(image *metadata.Image, key string) map[string]string {
	stored, err := metadata.Decode[metadata.Settings](sharedValue(image, key))
	if err != nil || stored.Config == nil {
		return map[string]string{}
	}
	return stored.Config
}

func (a Admin) alterBroker(ctx context.Context, name string, change controller.SettingsChange) error {
	key, err := a.brokerSettingsKey(name)
	if err != nil {
		return err
	}
	for {
		image, newer := a.View.Watch()
		write := controller.SharedWrite{Key: key, Old: sharedValue(image, key)}
		if _, err := metadata.Decode[metadata.Settings](write.Old); errors.Is(err, rillog.ErrNewerFormat) {
			return err
		}
		settings := dynamicSettings(image, key)
		if err := a.editDynamic(settings, change, name == ""); err != nil || change.ValidateOnly {
			return err
		}
		if len(settings) > 0 {
			write.New = metadata.Encode(metadata.NewSettings(settings))
		}
		// Even a write that changes nothing is sent, as only the controller knows that Old is current.
		if _, err := controller.OpWriteShared.Call(ctx, a.Controller, []controller.SharedWrite{write}); !errors.Is(err, rillog.ErrInvalidUpdateVersion) {
			return err
		}
		select {
		case <-newer:
		case <-ctx.Done():
			return fmt.Errorf("wait for the latest settings: %w", ctx.Err())
		}
	}
}

func (a Admin) editDynamic(settings map[string]string, change controller.SettingsChange, cluster bool) error {
	if change.Replace {
		clear(settings)
	}
	for e, err := range eachOnce(change.Edits, func(e topicconfig.Edit) string { return e.Name }) {
		if err != nil {
			return fmt.Errorf("setting %q: %w", e.Name, err)
		}
		// A stored setting can be removed even if this version does not know it.
		if _, stored := settings[e.Name]; !stored || e.Op != topicconfig.OpDelete {
			if err := a.checkDynamic(e.Name, cluster); err != nil {
				return err
			}
		}
		switch e.Op {
		case topicconfig.OpDelete:
			delete(settings, e.Name)
		case topicconfig.OpSet:
			if settings[e.Name], err = dynamicValue(e); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%w: %s is not a list, so it can only be set or deleted", rillog.ErrInvalidConfig, e.Name)
		}
	}
	return nil
}

func (a Admin) checkDynamic(name string, cluster bool) error {
	_, static := a.staticSettings()[name]
	switch isDefault := slices.Contains(dynamicDefaults, name); {
	case isDefault && !cluster:
		return fmt.Errorf("%w: %s can be set for all brokers or for a topic, but not for one broker", rillog.ErrInvalidConfig, name)
	case isDefault || slices.Contains(dynamicRates, name):
		return nil
	case static:
		return fmt.Errorf("%w: %s is fixed while a broker runs; change its configuration and restart it", rillog.ErrInvalidRequest, name)
	default:
		return fmt.Errorf("%w: unknown broker setting %q%s", rillog.ErrInvalidConfig, name, conf.Suggest(name, slices.Concat(dynamicDefaults, dynamicRates)))
	}
}

func dynamicValue(e topicconfig.Edit) (string, error) {
	if slices.Contains(dynamicDefaults, e.Name) {
		checked, err := topicconfig.Apply(nil, nil, []topicconfig.Edit{e})
		return strings.ToLower(checked[e.Name]), err
	}
	rate, err := strconv.ParseInt(strings.TrimSpace(e.Value), 10, 64)
	if err != nil || rate < 1 {
		return "", fmt.Errorf("%w: %s is %q but must be a whole number of bytes a second, 1 or more", rillog.ErrInvalidConfig, e.Name, e.Value)
	}
	return strconv.FormatInt(rate, 10), nil
}

// layered holds the values of settings by name, highest precedence first.
type layered map[string][]settingSynonym

func (l layered) add(values map[string]string, source kmsg.ConfigSource) {
	for name, value := range values {
		l[name] = append(l[name], settingSynonym{Name: name, Value: new(value), Source: source})
	}
}

func (a Admin) staticSettings() layered {
	settings := layered{}
	settings.add(a.BrokerSettings, kmsg.ConfigSourceStaticBrokerConfig)
	settings.add(a.BrokerDefaults, kmsg.ConfigSourceDefaultConfig)
	for _, s := range topicconfig.Settings {
		if s.BrokerName != "" {
			settings[s.BrokerName] = a.defaultsOf(s)
		}
	}
	return settings
}

// brokerSettings lists, for all brokers at once, only what was set for them all.
func (a Admin) brokerSettings(image *metadata.Image, name string) ([]describedSetting, error) {
	key, err := a.brokerSettingsKey(name)
	if err != nil {
		return nil, err
	}
	if !joined(image) {
		return nil, errNotJoined
	}
	values := layered{}
	if name != "" {
		values.add(dynamicSettings(image, key), kmsg.ConfigSourceDynamicBrokerConfig)
	}
	values.add(dynamicSettings(image, metadata.ClusterSettingsKey), kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	if name != "" {
		for name, static := range a.staticSettings() {
			values[name] = append(values[name], static...)
		}
	}
	var settings []describedSetting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s := describeSetting(name, kmsg.ConfigTypeString, values[name])
		s.ReadOnly = !slices.Contains(dynamicDefaults, name)
		if i := slices.IndexFunc(topicconfig.Settings, func(t topicconfig.Setting) bool { return t.BrokerName == name }); i >= 0 {
			s.ConfigType = kmsg.ConfigType(topicconfig.Settings[i].Type)
		} else if slices.Contains(dynamicRates, name) {
			s.ConfigType, s.ReadOnly = kmsg.ConfigTypeLong, false
		}
		settings = append(settings, s)
	}
	return settings, nil
}
