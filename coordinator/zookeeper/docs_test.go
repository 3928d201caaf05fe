package zookeeper

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/zookeeper.md"), Config{SessionTimeout: defaultSessionTimeout}, nil))
}
