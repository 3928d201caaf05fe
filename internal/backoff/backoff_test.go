package backoff_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/backoff"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	for name, c := range map[string]struct {
		backoff.Exponential
		want []time.Duration
	}{
		"Max between doublings": {backoff.Exponential{First: 5, Max: 39}, []time.Duration{5, 10, 20, 39, 39}},
		"Max at a doubling":     {backoff.Exponential{First: 5, Max: 40}, []time.Duration{5, 10, 20, 40, 40}},
		"Max just past one":     {backoff.Exponential{First: 5, Max: 41}, []time.Duration{5, 10, 20, 40, 41}},
		"First above Max":       {backoff.Exponential{First: 5, Max: 3}, []time.Duration{3, 3}},
		"no First":              {backoff.Exponential{Max: 3}, []time.Duration{0, 0, 0, 0}},
	} {
		for n, want := range c.want {
			assert.Equal(t, want, c.Delay(n), "%s, n = %d", name, n)
		}
	}
}

func TestDelayTakesAnyCount(t *testing.T) {
	e := backoff.Exponential{First: time.Second, Max: math.MaxInt64}
	assert.Equal(t, e.First, e.Delay(-1))
	assert.Equal(t, e.First<<33, e.Delay(33))
	for _, n := range []int{34, 63, 64, math.MaxInt} {
		assert.Equal(t, e.Max, e.Delay(n), "n = %d", n)
	}
}

func TestSleepLastsForTheDelayOrUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, began := backoff.Exponential{First: time.Second, Max: time.Minute}, time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		assert.True(t, e.Sleep(ctx, 2))
		assert.Equal(t, 4*time.Second, time.Since(began))
		assert.False(t, e.Sleep(ctx, 2))
		assert.Equal(t, 5*time.Second, time.Since(began))
	})
}

func TestSleepOfNoLengthMakesNoTimer(t *testing.T) {
	ctx := t.Context()
	assert.Zero(t, testing.AllocsPerRun(100, func() { backoff.Exponential{}.Sleep(ctx, 0) }))
}
