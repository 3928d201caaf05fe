package controller

import (
	"maps"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

// defaultsFor is what the topic inherits.
func (c *cluster) defaultsFor(t *topic) map[string]string {
	if len(t.fallbacks) == 0 {
		return c.defaults
	}
	defaults := maps.Clone(t.fallbacks)
	maps.Copy(defaults, c.defaults)
	return defaults
}

// storedSettings is the value that gives a topic these valid settings.
func (c *cluster) storedSettings(t *topic, settings map[string]string) metadata.Settings {
	v := metadata.NewSettings(map[string]string{})
	maps.Copy(v.Config, settings)
	// Without defaults there is nothing to pick, and taking over need not parse each topic again.
	if defaults := c.defaultsFor(t); len(defaults) > 0 && !kafka.IsInternal(t.name) {
		v.Fallbacks = topicconfig.Fallbacks(defaults, settings)
	}
	return v
}

// storeFallbacks brings the topics' fallbacks in line with this controller's
// defaults. That changes no Config, so a failure leaves the topics in service.
func (ac *activeController) storeFallbacks(topics ...*topic) {
	c := ac.cluster
	var changes []coordinator.Change
	for _, t := range topics {
		if t.config == nil || t.deleting {
			continue
		}
		for name, value := range t.fallbacks {
			if _, given := c.defaults[name]; !given {
				ac.cfg.Logger.Warn("a default that kept a topic's records is no longer given, and they are still kept; set it on the topic or the broker",
					"topic", t.name, "setting", name, "using", value)
			}
		}
		if v := c.storedSettings(t, t.settings); !maps.Equal(v.Fallbacks, t.fallbacks) {
			changes = append(changes, c.keys.write(metadata.SettingsKey(t.name), metadata.Encode(v)))
		}
	}
	if err := ac.commitInParts(changes); err != nil && ac.mustResign == nil {
		ac.cfg.Logger.Warn("the defaults that keep topics' records could not be stored; give them at the next start too", "error", err)
	}
}
