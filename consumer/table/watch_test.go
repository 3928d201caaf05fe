package table_test

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table"
)

// pull returns what takes the next n updates of a watch, as text.
func (c counters) pull(watch iter.Seq2[table.Update[int], error]) (take func(n int) []string) {
	next, stop := iter.Pull2(watch)
	c.Cleanup(stop)
	return func(n int) (got []string) {
		for range n {
			switch u, err, _ := next(); {
			case err != nil:
				got = append(got, err.Error())
			case u.CaughtUp:
				got = append(got, "caught up")
			case u.Deleted:
				got = append(got, u.Key+" deleted")
			default:
				got = append(got, fmt.Sprint(u.Key, "=", u.Value))
			}
		}
		return got
	}
}

func TestAWatchGivesThePresentStateAndThenEveryChange(t *testing.T) {
	withCounters(t, func(c counters) {
		c.put("eu/b", 1, 2)
		c.put("eu/a", 3)
		c.put("eu/gone", 4)
		c.put("eu/gone")
		c.put("us/a", 5)
		all, european := c.pull(c.Watch(c.Context(), table.WatchConfig{})), c.pull(c.Watch(c.Context(), table.WatchConfig{Prefix: "eu/"}))
		assert.Equal(c, []string{"eu/a=3"}, european(1))
		assert.Equal(c, []string{"eu/a=3", "eu/b=2", "us/a=5", "caught up"}, all(4))
		c.put("us/a", 6)
		assert.Equal(c, []string{"us/a=6"}, all(1))
		c.put("eu/b", 7, 8)
		c.put("eu/b")
		assert.Equal(c, []string{"eu/b=7", "eu/b=8", "eu/b deleted"}, all(3))
		assert.Equal(c, []string{"eu/b=2", "caught up", "eu/b=7", "eu/b=8", "eu/b deleted"}, european(5))

		assert.Contains(c, c.pull(c.Watch(c.Context(), table.WatchConfig{MaxBytes: 200}))(1)[0], "raise MaxBytes")
	})
}

func TestAWatchOfOneKeySeesNoOther(t *testing.T) {
	withCounters(t, func(c counters) {
		c.put("a", 1, 2)
		c.put("gone", 3)
		c.put("gone")
		a, gone := c.pull(c.WatchKey(c.Context(), "a")), c.pull(c.WatchKey(c.Context(), "gone"))
		assert.Equal(c, []string{"a=2", "caught up"}, a(2))
		assert.Equal(c, []string{"caught up"}, gone(1))
		for i := range 10 {
			c.put(fmt.Sprint("other", i), i)
		}
		c.put("gone", 4)
		c.put("a")
		assert.Equal(c, []string{"a deleted"}, a(1))
		assert.Equal(c, []string{"gone=4"}, gone(1))
	})
}

func TestAWatchThatBeginsAmidWritesMissesAndRepeatsNone(t *testing.T) {
	withCounters(t, func(c counters) {
		const writes = 40
		var watching sync.WaitGroup
		defer watching.Wait()
		for i := range writes {
			c.put("a", i)
			watch := c.WatchKey(c.Context(), "a")
			if i%2 == 0 {
				watch = c.Watch(c.Context(), table.WatchConfig{})
			}
			watching.Go(func() {
				last := -1
				for u, err := range watch {
					if u.CaughtUp {
						continue
					}
					if !assert.NoError(c, err) || !assert.True(c, u.Value == last+1 || last < 0 && u.Value >= i, "%d after %d", u.Value, last) || u.Value == writes-1 { //nolint:testifylint // not on the test's goroutine
						return
					}
					last = u.Value
				}
			})
		}
	})
}

func TestAWatchEndsWithItsContextOrItsTable(t *testing.T) {
	withCounters(t, func(c counters) {
		lastError := func(watch iter.Seq2[table.Update[int], error], end func()) (err error) {
			for _, err = range watch {
				end()
			}
			return err
		}
		ctx, cancel := context.WithCancel(c.Context())
		require.ErrorIs(c, lastError(c.WatchKey(ctx, "a"), cancel), context.Canceled)
		require.ErrorIs(c, lastError(c.Watch(c.Context(), table.WatchConfig{}), func() { assert.NoError(c, c.Close(c.Context())) }), rillog.ErrClosed)
	})
}
