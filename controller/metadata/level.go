package metadata

import (
	"fmt"

	"github.com/rillog/rillog"
)

// Level is a feature level: the messages and stored values that every broker of
// a cluster understands. The controller finalizes a level once each broker that
// it knows supports it, and nothing of that level is sent or stored before.
type Level int16

// LevelName is the feature's name in Kafka's ApiVersions.
const LevelName = "rillog.version"

const (
	// Level1 is the first release. Its brokers announce no level.
	Level1 Level = 1
	// Level2 adds the rest of Kafka's topic settings, the record of elections that may lose records, queues' logs,
	// tables, the consumer group protocol, a cluster's backup, brokers' free space, quotas and delegation tokens.
	Level2 Level = 2
	// LatestLevel is the highest that this build supports.
	LatestLevel = Level2
)

// Require refuses a feature of a higher level than l, the finalized one.
func (l Level) Require(needed Level, feature string) error {
	if l >= needed {
		return nil
	}
	return fmt.Errorf("%w: %s needs %s %d, and the cluster is at %d until every broker is upgraded",
		rillog.ErrUnsupportedVersion, feature, LevelName, needed, l)
}

// OrFirst reads a level that the first release leaves out.
func (l Level) OrFirst() Level { return max(l, Level1) }

// CheckSupported refuses a finalized level that is too high for this build.
func (l Level) CheckSupported() error {
	if l <= LatestLevel {
		return nil
	}
	return fmt.Errorf("%w: the cluster is at %s %d, and this broker supports up to %d; upgrade it",
		rillog.ErrNewerFormat, LevelName, l, LatestLevel)
}
