package queue

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	page := manual.Read(t, "docs/settings.md")
	defaults, err := WorkConfig{}.settled()
	require.NoError(t, err)
	assert.Empty(t, manual.CheckDefaults(page, defaults, nil))
	assert.Empty(t, manual.CheckDefaults(page, Config{Partitions: defaultPartitions}, nil))
}
