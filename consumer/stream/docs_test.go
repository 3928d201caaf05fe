package stream

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	defaults, err := Config{Group: "required"}.resolve()
	require.NoError(t, err)
	assert.Equal(t, defaults.CommitInterval+10*time.Second, defaults.Producer.TransactionTimeout)
	defaults.Group, defaults.Consumer, defaults.Producer = "", consumer.Config{}, producer.Config{}
	assert.Empty(t, manual.CheckDefaults(manual.Read(t, "docs/settings.md"), defaults, map[string]any{"`ExactlyOnce`": ExactlyOnce, "`Stop`": Stop}))
}
