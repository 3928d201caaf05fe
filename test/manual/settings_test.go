package manual

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sample struct {
	Wait  time.Duration
	Off   bool
	Inner struct{ Size int }
}

func (s *sample) set(name, value string) error {
	n, _ := strconv.Atoi(value)
	switch name {
	case "wait.ms":
		s.Wait = time.Duration(n) * time.Millisecond
	case "size.bytes":
		s.Inner.Size = n
	case "is.on":
		s.Off = value == "false"
	default:
		return errors.New("unknown")
	}
	return nil
}

func TestEachMistakeInATableIsFound(t *testing.T) {
	const sound = "| `manual.sample` | Kafka's name | Default |\n|---|---|---|\n" +
		"| `Wait` | `wait.ms` | 2 s |\n| `Off` | `is.on=false` | `false` |\n| `Inner.Size` | `size.bytes` | 4 MiB |\n"
	defaults := sample{Wait: 2 * time.Second}
	defaults.Inner.Size = 4 << 20
	check := func(p string) []string {
		return append(CheckDefaults(Page(p), defaults, nil), CheckNames(Page(p), []string{"wait.ms", "size.bytes", "is.on"}, (*sample).set)...)
	}
	require.Empty(t, check(sound))

	for _, c := range []struct{ old, wrong, fault string }{
		{"2 s", "2 min", "Wait is 2s by default, not 2 min"},
		{"2 s", "none", "Wait is 2s by default, not none"},
		{"4 MiB", "4", "Inner.Size is 4194304 by default, not 4"},
		{"`false`", "`true`", "Off is false by default, not `true`"},
		{"`Wait`", "`Delay`", "Delay is not a field"},
		{"`Wait`", "`Delay`", "Wait has no row"},
		{"`Wait`", "`Wait`, `Off`", "Off has two rows"},
		{"wait.ms", "delay.ms", "delay.ms is not a setting"},
		{"wait.ms", "delay.ms", "wait.ms has no row"},
		{"wait.ms", "size.bytes", "size.bytes sets [Inner.Size], not [Inner.Size Wait]"},
		{"is.on=false", "is.on=true", "is.on sets [], not [Off]"},
		{"manual.sample", "other.Config", "Inner has no row"},
	} {
		assert.Contains(t, check(strings.Replace(sound, c.old, c.wrong, 1)), c.fault)
	}
}

// The tests beside each Config hold docs/settings.md to the code.
func TestTheLimitsRepeatTheDefaultsOfTheirSettings(t *testing.T) {
	settings, limits := Read(t, "docs/settings.md"), Read(t, "docs/limits.md").Rows("Limit")
	plain := strings.NewReplacer(",", "", "`", "").Replace
	compared := 0
	for _, row := range slices.Concat(settings.Rows("`broker.Config`"), settings.Rows("`producer.Config`"), settings.Rows("Setting")) {
		name, fallback := row["Kafka's name"]+row["Setting"], plain(row["Default"])
		first := slices.IndexFunc(limits, func(limit Row) bool { return strings.Contains(limit["Setting"], name) })
		if name != "" && first >= 0 && fallback != "automatic" {
			compared++
			assert.Regexp(t, "^"+fallback+`\b`, plain(limits[first]["Value"]), name)
		}
	}
	require.GreaterOrEqual(t, compared, 10)
}
