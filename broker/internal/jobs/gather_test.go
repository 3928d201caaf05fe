package jobs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACommitWaitsOnlyForCallersThatMostlyComeStraightBack(t *testing.T) {
	var g gatherer
	now := time.Unix(1, 0)
	// commits answers a caller n times, who comes back after a while, and reports whether it was waited for the last time.
	commits := func(n int, after time.Duration) (awaited bool) {
		for range n {
			g.commitBegins(now)
			now = now.Add(100 * time.Microsecond)
			g.commitEnded(now)
			g.answered(1, now)
			awaited = !g.until(now).IsZero()
			now = now.Add(after)
			g.arrived(1, now)
			assert.Zero(t, g.until(now))
		}
		return awaited
	}
	const prompt, late = 0, longestGather
	assert.False(t, commits(regularAfter, prompt))
	assert.True(t, commits(1000, prompt))
	commits(1, late)
	assert.True(t, commits(1, prompt), "one pause is forgiven")
	assert.False(t, commits(4, late), "however long it was regular")
}
