package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// row is one line of the table. ours and theirs hold a figure for each pair.
type row struct {
	title, peer, unit string
	size              int
	ours, theirs      []float64
	// The bars apply to the ratio, or to our figure in a row without a peer.
	floor, goal bar
	// group took the figures, and setup says on what.
	group, setup string
}

// bar is a limit for small values and one for values of 1 KiB and more. Its
// zero value means that there is none.
type bar struct {
	Small   float64 `json:"small"`
	Large   float64 `json:"large"`
	Ceiling bool    `json:"ceiling,omitzero"`
}

func atLeast(small, large float64) bar { return bar{Small: small, Large: large} }
func atMost(limit float64) bar         { return bar{Small: limit, Large: limit, Ceiling: true} }

func (b bar) limit(size int) float64 {
	if size >= 1024 {
		return b.Large
	}
	return b.Small
}

func (b bar) met(figure float64, size int) bool {
	if b.Ceiling {
		return figure <= b.limit(size)
	}
	return figure >= b.limit(size)
}

func (b bar) judge(figure float64, size int) string {
	if b == (bar{}) {
		return ""
	}
	text := fmt.Sprint("≥ ", b.limit(size))
	if b.Ceiling {
		text = fmt.Sprint("≤ ", b.limit(size))
	}
	switch {
	case math.IsNaN(figure):
		return text
	case b.met(figure, size):
		return text + " met"
	default:
		return text + " **missed**"
	}
}

func (r row) ratios() []float64 {
	ratios := make([]float64, len(r.theirs))
	for i := range ratios {
		ratios[i] = r.ours[i] / r.theirs[i]
	}
	return ratios
}

// quantile is by nearest rank, and NaN if there are no figures.
func quantile(figures []float64, q float64) float64 {
	if len(figures) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(figures))[max(0, int(math.Ceil(q*float64(len(figures))))-1)]
}

func median(figures []float64) float64 {
	if len(figures)%2 == 0 && len(figures) > 0 {
		sorted := slices.Sorted(slices.Values(figures))
		return (sorted[len(sorted)/2-1] + sorted[len(sorted)/2]) / 2
	}
	return quantile(figures, 0.5)
}

// show keeps three significant digits.
func show(figure float64, unit string) string {
	if math.IsNaN(figure) {
		return ""
	}
	decimals := 0
	if figure != 0 {
		decimals = max(0, 2-int(math.Floor(math.Log10(math.Abs(figure)))))
	}
	return strings.TrimSpace(strconv.FormatFloat(figure, 'f', decimals, 64) + " " + unit)
}

// heading names each setup, and the groups that it served.
func heading(rows []row) string {
	var setups []string
	served := map[string][]string{}
	for _, r := range rows {
		if served[r.setup] == nil {
			setups = append(setups, r.setup)
		}
		if !slices.Contains(served[r.setup], r.group) {
			served[r.setup] = append(served[r.setup], r.group)
		}
	}
	var text string
	for _, setup := range setups {
		text += fmt.Sprintf("%s: %s.\n\n", setup, strings.Join(served[setup], ", "))
	}
	return text
}

const tableHeader = "| Row | Value | Rillog | Against | Peer | Ratio | Range | Floor | Goal |"

func render(rows []row) string {
	lines := []string{tableHeader, "|---|--:|--:|---|--:|--:|--:|---|---|"}
	for _, r := range rows {
		ratios := r.ratios()
		judged, spread := median(ratios), ""
		if r.peer == "" {
			judged = median(r.ours)
		} else if len(ratios) > 1 {
			spread = show(slices.Min(ratios), "") + "–" + show(slices.Max(ratios), "")
		}
		lines = append(lines, tableLine(
			r.title, fmt.Sprint(r.size, " B"), show(median(r.ours), r.unit), r.peer, show(median(r.theirs), r.unit),
			show(median(ratios), ""), spread, r.floor.judge(judged, r.size), r.goal.judge(judged, r.size),
		))
	}
	return strings.Join(lines, "\n") + "\n"
}

func tableLine(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }
