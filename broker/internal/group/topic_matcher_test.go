package group

import (
	"regexp/syntax"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestAPatternCannotTakeMuchMoreMemoryThanItsLimit(t *testing.T) {
	for name, pattern := range map[string]string{
		"nested groups":  strings.Repeat("(", 900) + "a" + strings.Repeat(")", 900) + "{1000}",
		"nested options": strings.Repeat("(?:", 400) + "a" + strings.Repeat("|)*", 400) + "{1000}",
		"wide classes":   strings.Repeat(`\pL\pN`, 1600),
		"long":           strings.Repeat("[a-z]{1,1000}", 10),
	} {
		t.Run(name, func(t *testing.T) {
			matcher, err := newTopicMatcher(pattern)
			if err != nil {
				require.ErrorIs(t, err, rillog.ErrInvalidRegularExpression)
				return
			}
			source := matcher.expression.String()
			require.Less(t, len(source), 10*maxPattern)
			parsed, err := syntax.Parse(source, syntax.Perl)
			require.NoError(t, err)
			program, err := syntax.Compile(parsed.Simplify())
			require.NoError(t, err)
			require.Less(t, len(program.Inst), 3*maxPattern)
		})
	}
}

func TestAPatternsClassesMatchAsWritten(t *testing.T) {
	for pattern, want := range map[string]bool{
		`\pL+-[^a-z]{1,249}`: true, `(?i)ORDERS-\d`: true, `[^é]*`: true, `[éo]rders.*`: true, `\p{Greek}?orders-1`: true, `(?i)[k-s]rders-1`: true,
		`\p{Greek}+`: false, `[^\x00-\x7f]*orders`: false, `\PL+`: false,
	} {
		matcher, err := newTopicMatcher(pattern)
		require.NoError(t, err, pattern)
		require.Equal(t, want, matcher.expression.MatchString("orders-1"), pattern)
	}
}

func TestAGroupKeepsOneMatcherForEachPatternInUse(t *testing.T) {
	g := newMixedGroup(t, 0)
	join := func(id, pattern string) map[string]*topicMatcher {
		req, err := ConsumerHeartbeat{
			Membership: Membership{Group: "g", Identity: Identity{MemberID: id}}, Pattern: &pattern, Owned: []TopicPartitions{},
		}.prepare(g.view.Image())
		require.NoError(t, err)
		ask(g.script, func(reply func(ConsumerAssignment, error)) { g.m.consumerHeartbeat(req, reply) }).ok()
		return g.m.groups["g"].matchers
	}
	first := join("a", "ord.*")["ord.*"]
	require.NotNil(t, first)
	require.Same(t, first, join("b", "ord.*")["ord.*"])
	require.Len(t, join("a", "aud.*"), 2)
	require.Len(t, join("b", ""), 1)
	require.Empty(t, join("a", ""))
}
