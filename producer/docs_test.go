package producer

import (
	"cmp"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	page := manual.Read(t, "docs/settings.md")
	defaults, err := Config{}.resolve()
	require.NoError(t, err)
	defaults.ClientID = cmp.Or(defaults.ClientID, client.DefaultClientID)
	defaults.RetryBackoff = cmp.Or(defaults.RetryBackoff, client.DefaultBackoff)
	assert.Empty(t, manual.CheckDefaults(page, defaults, map[string]any{
		"`AcksAll`": AcksAll, "`NoCompression`": NoCompression, "unlimited": math.MaxInt,
	}))
	assert.Empty(t, manual.CheckNames(page, defaults.settings().Names(), (*Config).Set))
}
