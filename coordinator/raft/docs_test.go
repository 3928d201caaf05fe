package raft

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	defaults := Config{Dir: "required"}
	require.NoError(t, defaults.complete())
	defaults.Dir = ""
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/raft.md"), defaults, nil))
}
