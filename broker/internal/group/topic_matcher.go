package group

import (
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
)

// maxPattern bounds a pattern's bytes, and also its length with each repeat written out.
const maxPattern = 10_000

// topicMatcher follows the topics whose whole name matches a pattern, at the cost of those that change.
type topicMatcher struct {
	pattern    string
	expression *regexp.Regexp
	// names is sorted, and is what image has.
	image *metadata.Image
	names []string
}

func newTopicMatcher(pattern string) (*topicMatcher, error) {
	tooLong := fmt.Errorf("%w: the limit is %d bytes, with repeats written out", rillog.ErrInvalidRegularExpression, maxPattern)
	if len(pattern) > maxPattern {
		return nil, tooLong
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidRegularExpression, err)
	}
	if expandedLength(parsed) > maxPattern {
		return nil, tooLong
	}
	narrowToASCII(parsed)
	expression, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidRegularExpression, err)
	}
	return &topicMatcher{pattern: pattern, expression: expression, image: new(metadata.Image)}, nil
}

// expandedLength cannot overflow, since the parser allows nested repeats 1,000 copies in all.
func expandedLength(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		return len(re.Rune)
	}
	n := 0
	for _, sub := range re.Sub {
		n += expandedLength(sub)
	}
	switch re.Op {
	case syntax.OpCapture:
		n += len("()")
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpAlternate:
		n++
	}
	return max(n, 1) * max(re.Min, re.Max, 1)
}

// narrowToASCII takes out of each class what no topic's name has. One such as \pL would take kilobytes.
func narrowToASCII(re *syntax.Regexp) {
	if re.Op == syntax.OpCharClass {
		var ranges []rune
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[0] <= unicode.MaxASCII {
				ranges = append(ranges, bounds[0], min(bounds[1], unicode.MaxASCII))
			}
		}
		re.Rune = ranges
	}
	for _, sub := range re.Sub {
		narrowToASCII(sub)
	}
}

func (t *topicMatcher) update(image *metadata.Image) {
	if image == t.image {
		return
	}
	names := make(map[string]bool, len(t.names))
	for _, name := range t.names {
		names[name] = true
	}
	for before, after := range image.ChangedTopics(t.image) {
		switch {
		case after == nil && before != nil:
			delete(names, before.Name)
		case after != nil && before == nil && !kafka.IsQueueLog(after.Name) && t.expression.MatchString(after.Name):
			names[after.Name] = true
		}
	}
	t.image, t.names = image, slices.Sorted(maps.Keys(names))
}

// visible lists in order the matching topics that a caller may describe. Nil allows all.
func (t *topicMatcher) visible(image *metadata.Image, mayDescribe func(string) bool) []string {
	t.update(image)
	if mayDescribe == nil {
		return t.names
	}
	return slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return !mayDescribe(name) })
}
