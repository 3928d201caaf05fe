package broker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedDefaultsAreTheRealOnes(t *testing.T) {
	var defaults broker.Config
	for name, value := range new(broker.Config).Describe() {
		require.NoError(t, defaults.Set(name, value))
	}
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), defaults, nil))
}
