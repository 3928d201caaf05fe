package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedDefaultsAreTheRealOnes(t *testing.T) {
	var defaults Config
	described := describeDefaults()
	for _, k := range knownProperties() {
		if value, ok := described[k.name]; ok {
			require.NoError(t, k.set(&defaults, value), k.name)
		}
	}
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), defaults, nil))
}
