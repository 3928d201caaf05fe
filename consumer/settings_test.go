package consumer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedKafkaNamesAreTheRealOnes(t *testing.T) {
	assert.Empty(t, manual.CheckNames(manual.Read(t, "docs/settings.md"), new(Config).settings().Names(), (*Config).Set))
}

func TestSetTakesKafkasNamesAndSpellings(t *testing.T) {
	cfg := Config{Assignors: []Assignor{Range}}
	for name, value := range map[string]string{
		"group.id": " g ", "enable.auto.commit": "FALSE", "auto.offset.reset": "Latest", "fetch.min.bytes": "2", "session.timeout.ms": "3",
		"partition.assignment.strategy": "roundrobin, org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
	} {
		require.NoError(t, cfg.Set(name, value))
	}
	want := Config{
		Group: "g", Commit: CommitManual, Start: Latest(), OutOfRange: ResetLatest, FetchMinBytes: 2, SessionTimeout: 3 * time.Millisecond,
		Assignors: []Assignor{RoundRobin, CooperativeSticky},
	}
	assert.Equal(t, want, cfg)

	for name, value := range map[string]string{
		"fetch.min.bytes": "0", "session.timeout.ms": "2147483648", "auto.offset.reset": "none",
		"partition.assignment.strategy": "range,sticky", "group": "g",
	} {
		err := cfg.Set(name, value)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, name)
	}
	assert.Equal(t, want, cfg, "a refused value changes nothing")
}
