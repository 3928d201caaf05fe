package group

import (
	"cmp"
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

const (
	// maxPattern bounds a pattern's bytes, and also its length with each repeat written out.
	maxPattern = 10_000
	// compiledBytes is what most patterns stay under, compiled, for each byte of that length.
	compiledBytes = 256
)

// topicMatcher follows the topics whose whole name matches a pattern, at the cost of those that change.
type topicMatcher struct {
	expression *regexp.Regexp
	// size is about the memory that expression takes.
	size int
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
	length := expandedLength(parsed)
	if length > maxPattern {
		return nil, tooLong
	}
	narrowToASCII(parsed)
	expression, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidRegularExpression, err)
	}
	return &topicMatcher{expression: expression, size: length * compiledBytes, image: new(metadata.Image)}, nil
}

// matcherOf prefers the group's own matcher to one that a request has brought, which may be nil.
func (g *group) matcherOf(pattern string, brought *topicMatcher) (*topicMatcher, error) {
	if matcher := cmp.Or(g.matchers[pattern], brought); matcher != nil {
		return matcher, nil
	}
	matcher, err := newTopicMatcher(pattern) // a load compiles none
	g.keepMatcher(pattern, matcher)
	return matcher, err
}

// keepMatcher does nothing unless a member has the pattern, and the group has no matcher for it.
func (g *group) keepMatcher(pattern string, matcher *topicMatcher) {
	if kept, used := g.matchers[pattern]; used && kept == nil {
		g.matchers[pattern] = matcher
	}
}

// trackPatterns drops the matchers that no member needs, as those no longer count towards the group's size.
func (g *group) trackPatterns() {
	matchers := map[string]*topicMatcher{}
	for _, mb := range g.consumers.members {
		if mb.Pattern != "" {
			matchers[mb.Pattern] = g.matchers[mb.Pattern]
		}
	}
	g.matchers = matchers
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
