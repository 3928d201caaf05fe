package consumer_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/consumer"
)

func TestAPatternMatchesWholeNamesOnly(t *testing.T) {
	assert.Nil(t, consumer.Pattern(nil))
	for _, text := range []string{"a", "a|ab", "ab|a", "a.*?", "b", "a?", "(?i)AB", "^a", "a(b|bc)??", ""} {
		given, anchored := regexp.MustCompile(text), regexp.MustCompile("^(?:"+text+")$")
		before := given.FindString("abc")
		match := consumer.Pattern(given)
		for _, name := range []string{"a", "b", "ab", "ba", "abc"} {
			assert.Equal(t, anchored.MatchString(name), match(name), "%q on %q", text, name)
		}
		assert.Equal(t, before, given.FindString("abc"), "the caller's expression is left as it was")
	}
}
