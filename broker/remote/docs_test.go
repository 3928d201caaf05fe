package remote_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), remote.Config{DialTimeout: wire.DefaultDialTimeout}, nil))
}
