package consumer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	defaults, err := Config{Topics: []string{"required"}}.resolve()
	require.NoError(t, err)
	defaults.Topics = nil
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), defaults, map[string]any{
		"`Earliest()`": Earliest(), "`ResetNever`": ResetNever, "`CommitAuto`": CommitAuto, "`ClassicProtocol`": ClassicProtocol,
		"`Range`, `CooperativeSticky`": []Assignor{Range, CooperativeSticky},
	}))
}
