package conf

import (
	"fmt"
	"strings"
)

// Suggest returns "; did you mean X?" for the known name nearest to a misspelt
// one, or nothing if none is near.
func Suggest(name string, known []string) string {
	best, bestDistance := "", min(4, len(name)/3+1)
	for _, candidate := range known {
		if len(name) >= len(candidate)+bestDistance {
			continue
		}
		if d := editDistance(strings.ToLower(name), candidate); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
