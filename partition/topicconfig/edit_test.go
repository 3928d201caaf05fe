package topicconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestEditsChangeOnlyWhatTheyName(t *testing.T) {
	current := map[string]string{"retention.ms": "5", "segment.ms": "6"}
	next, err := Apply(nil, current, []Edit{{OpDelete, "retention.ms", ""}, {OpDelete, "flush.ms", ""}, {OpDelete, "not.known", ""}, {OpAppend, "cleanup.policy", "compact, delete"}})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"segment.ms": "6", "cleanup.policy": "delete,compact"}, next)
	assert.Len(t, current, 2)

	next, err = Apply(map[string]string{"cleanup.policy": "compact,delete"}, nil, []Edit{{OpSubtract, "cleanup.policy", "delete"}})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"cleanup.policy": "compact"}, next)
}

func TestBadEditsAreRefusedWithTheCause(t *testing.T) {
	for text, edits := range map[string][]Edit{
		"unknown topic setting": {{OpSet, "retention", "1"}},
		"not a list":            {{OpAppend, "retention.ms", "1"}},
		"delete or compact":     {{OpAppend, "cleanup.policy", "shred"}},
		"the limit is 256":      {{OpSet, "retention.ms", strings.Repeat("0", 257)}},
		"is above":              {{OpSet, "min.compaction.lag.ms", "2"}, {OpSet, "max.compaction.lag.ms", "1"}},
	} {
		_, err := Apply(nil, nil, edits)
		require.ErrorIs(t, err, rillog.ErrInvalidConfig)
		require.ErrorContains(t, err, text)
	}
	for _, edits := range [][]Edit{{{9, "retention.ms", "1"}}, {{OpSet, "retention.ms", "1"}, {OpDelete, "retention.ms", ""}}} {
		_, err := Apply(nil, nil, edits)
		require.ErrorIs(t, err, rillog.ErrInvalidRequest)
	}
}
