package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	runIfChild()
	m.Run()
}

func TestEveryRowRunsAndLeavesNothingBehind(t *testing.T) {
	for name, lines := range map[string]int{
		"one": 1, "senders": 2, "crowd": 1, "tail": 1, "bulk": 1, "nosync": 1, "read": 2, "open": 2, "idle": 1, "idle-consumer": 2, "heap": 1,
		"table-get": 1, "table-append": 1, "table-history": 1, "table-heap": 1,
		"stream": 1, "stream-state": 1, "shared": 1, "replicas": 1, "failover": 2, "failover-many": 1, "frozen": 2, "elections": 3, "tcp-senders": 1, "tcp-bulk": 5, "tcp-launch": 1,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			args := strings.Fields("-time 30ms -soak 100ms -pairs 1 -size 100 -partitions 3 -stored 1 -unread 2 -idle 5 -keys 200 -dir")
			args = append(args, dir)
			if (strings.HasPrefix(name, "tcp-") || name == "stream-state" || name == "failover-many") && os.Getenv(classpathVariable) == "" {
				args = append(args, "-alone")
			}
			var out strings.Builder
			require.NoError(t, run(t.Context(), append(args, name), &out, io.Discard))
			assert.Equal(t, lines, strings.Count(out.String(), "| 100 B |"), out.String())
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"nonesuch": `"nonesuch"`, "-size 7": "at least 8", "-pairs 0": "-pairs", "-draw": "needs -results", "-draw one": "runs no rows",
		"-alone -chart c.svg": "no ratios", "-page go.mod one": "has no table", "-chart absent/c.svg one": "no such file",
		"-results go.mod one": "go.mod, line 1", "-results absent.jsonl -draw": "no results",
	} {
		assert.ErrorContains(t, run(t.Context(), strings.Fields(args), io.Discard, io.Discard), want)
	}
}

func TestRatioIsTheMedianOfPairsAndBarsFollowTheSize(t *testing.T) {
	r := row{title: "T", peer: "P", unit: "u", size: 100, ours: []float64{10, 30, 40}, theirs: []float64{1, 20, 25}, floor: atLeast(2, 1.5), goal: atMost(1)}
	assert.Contains(t, render([]row{r}), "| T | 100 B | 30.0 u | P | 20.0 u | 1.60 | 1.50–10.0 | ≥ 2 **missed** | ≤ 1 **missed** |")
	r.size = 1024
	assert.Contains(t, render([]row{r}), "| ≥ 1.5 met |")
}

// listStore is a store that holds what a test says.
type listStore struct {
	store
	values [][]byte
}

func (l listStore) read(_ context.Context, visit func([]byte) bool) error {
	for _, value := range l.values {
		visit(value)
	}
	return nil
}

func TestCheckNoticesLossDuplicationAndDamage(t *testing.T) {
	sent := newTally(20)
	p := sent.generator()
	a, b, c := slices.Clone(p.next()), slices.Clone(p.next()), slices.Clone(p.next())
	p.commit()
	damaged := slices.Clone(c)
	damaged[19]++
	require.NoError(t, sent.check(t.Context(), listStore{values: [][]byte{c, a, b}}))
	for _, values := range [][][]byte{{a, b}, {b, b, b}, {a, b, c, c}, {a, b, damaged}} {
		assert.Error(t, sent.check(t.Context(), listStore{values: values}))
	}
}
