package topicconfig

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDocumentedSettingsAreTheRealOnes(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	row := regexp.MustCompile("(?m)^\\| `([a-z0-9.]+)` \\| `?([^|`]*)`? \\| ([^|]+) \\| (?:`([a-z0-9.]+)`|none) \\|")
	rows := row.FindAllStringSubmatch(string(page), -1)
	require.Len(t, rows, len(Settings))

	for i, s := range Settings {
		name, fallback, values, brokerName := rows[i][1], rows[i][2], rows[i][3], rows[i][4]
		assert.Equal(t, []string{s.Name, s.Default, s.BrokerName}, []string{name, strings.Replace(fallback, "never", neverText, 1), brokerName})

		// The refusal of a bad value spells out the good ones.
		refusal := s.Check("?")
		require.Error(t, refusal)
		plain := strings.NewReplacer("must be ", "", "a whole number, ", "", "a whole number from ", "", "a number from ", "")
		assert.Equal(t, plain.Replace(refusal.Error()), strings.ReplaceAll(values, "`", ""), s.Name)
	}
}
