package metadata

import (
	"fmt"

	"github.com/rillog/rillog/partition/topicconfig"
)

// RequireSettings refuses valid settings that a broker of level l cannot parse:
// as the controller, it would take their topic offline.
func (l Level) RequireSettings(settings map[string]string) error {
	for s := range topicconfig.Accepted() {
		if value, set := settings[s.Name]; set {
			if err := l.Require(Level(s.LevelOf(value)), fmt.Sprintf("the topic setting %s=%s", s.Name, value)); err != nil {
				return err
			}
		}
	}
	return nil
}
