package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func contentOf(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(data)
}

func TestARunReplacesOnlyItsOwnRowsAndAllAreDrawn(t *testing.T) {
	dir := t.TempDir()
	o := outputs{results: filepath.Join(dir, "r.jsonl"), chart: filepath.Join(dir, "c.svg"), page: filepath.Join(dir, "p.md")}
	require.NoError(t, os.WriteFile(o.page, []byte("before\n\n"+tableHeader+"\n| stale |\n\nafter\n\n| another | table |\n"), 0o600))
	small := row{group: "bulk", title: "B", peer: "P", size: 100, ours: []float64{4}, theirs: []float64{2}, goal: atLeast(1, 3), setup: "S"}
	large := small
	large.size = 1024
	none := row{group: "elections", title: "E", size: 100, ours: []float64{0}, floor: atMost(0), setup: "S"}
	require.NoError(t, o.keep([]row{none, small, large}))
	small.ours = []float64{6}
	require.NoError(t, o.keep([]row{small}))

	files := []string{"-results", o.results, "-chart", o.chart, "-page", o.page}
	require.NoError(t, run(t.Context(), append(files, strings.Fields("-time 10ms -pairs 1 -size 100 one")...), io.Discard, io.Discard))
	kept, err := readResults(o.results)
	require.NoError(t, err)
	assert.Equal(t, "one", kept[0].group)
	assert.Equal(t, []row{small, large, none}, kept[1:])
	assert.Equal(t, "before\n\n"+render(kept)+"\nafter\n\n| another | table |\n", contentOf(t, o.page))

	require.NoError(t, os.Remove(o.chart))
	var out strings.Builder
	require.NoError(t, run(t.Context(), append(files, "-draw"), &out, io.Discard))
	assert.Contains(t, out.String(), "S: bulk, elections.\n\n"+render(kept))
	assert.Equal(t, string(chart(kept)), contentOf(t, o.chart))
}

func TestResultsThatCannotBeDrawnAreRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "r.jsonl")
	for line, want := range map[string]string{
		`{"title":"T"`:  "line 2: unexpected end",
		`{"title":"T"}`: "needs a title and figures",
		`{"title":"T","peer":"P","ours":[1],"theirs":[1,2]}`: "not in pairs",
		`{"title":"T","peer":"P","ours":[1],"theirs":[0]}`:   "above 0",
	} {
		require.NoError(t, os.WriteFile(file, []byte("\ufeff{\"title\":\"T\",\"ours\":[1]}\r\n"+line), 0o600))
		_, err := readResults(file)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheChartIsLogarithmicWithBetterToTheRight(t *testing.T) {
	var svg struct {
		Dots []struct {
			X     float64 `xml:"cx,attr"`
			Class string  `xml:"class,attr"`
		} `xml:"circle"`
	}
	require.NoError(t, xml.Unmarshal(chart([]row{
		{title: "even <&>", peer: "P", ours: []float64{1}, theirs: []float64{1}, goal: atLeast(2, 2)},
		{title: "ten times the rate", peer: "P", ours: []float64{10}, theirs: []float64{1}, goal: atLeast(2, 2)},
		{title: "a hundredth of the time", peer: "P", ours: []float64{1}, theirs: []float64{100}, goal: atMost(0.1)},
		{title: "no peer", ours: []float64{0}, goal: atMost(0)},
	}), &svg))
	dots := svg.Dots[2:] // after the legend's
	require.Len(t, dots, 3)
	assert.Greater(t, dots[1].X, dots[0].X)
	assert.InDelta(t, dots[1].X-dots[0].X, dots[2].X-dots[1].X, 0.2)
	assert.Equal(t, []string{"missed", "met", "met"}, []string{dots[0].Class, dots[1].Class, dots[2].Class})
}

func TestTheManualShowsTheKeptResults(t *testing.T) {
	kept, err := readResults("results.jsonl")
	require.NoError(t, err)
	page, summary := contentOf(t, "../../docs/performance.md"), renderSummary(kept)
	assert.Contains(t, page, render(kept))
	assert.Contains(t, page, summary)
	for _, h := range headlines {
		assert.Contains(t, summary, "| "+h.work+" | ", "no row begins with %q", h.title)
	}
}
