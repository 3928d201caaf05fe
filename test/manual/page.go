// Package manual lets tests hold the manual against the code. Each check returns
// what is wrong, a line for each fault. The package's own tests cover the Go
// snippets and the links.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Page is the Markdown of one page.
type Page string

// Read returns a file, by its path from the module's root.
func Read(t testing.TB, name string) Page {
	t.Helper()
	root, err := os.Getwd()
	for err == nil && root != filepath.Dir(root) {
		if _, missing := os.Stat(filepath.Join(root, "go.mod")); missing == nil {
			break
		}
		root = filepath.Dir(root)
	}
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return Page(strings.ReplaceAll(string(text), "\r\n", "\n"))
}

// Row holds a table's cells by the headings of their columns.
type Row map[string]string

// Rows returns those of every table whose first column has the heading.
func (p Page) Rows(heading string) (rows []Row) {
	var columns []string
	for line := range strings.Lines(string(p)) {
		switch cells := cellsOf(line); {
		case cells == nil || columns == nil:
			columns = cells
		case columns[0] == heading && !strings.HasPrefix(cells[0], "--"):
			row := Row{}
			for i := range min(len(cells), len(columns)) {
				row[columns[i]] = cells[i]
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// cellsOf returns nil for a line that is no part of a table.
func cellsOf(line string) (cells []string) {
	inner, ok := strings.CutPrefix(strings.TrimSpace(line), "|")
	if !ok {
		return nil
	}
	for cell := range strings.SplitSeq(strings.TrimSuffix(inner, "|"), "|") {
		cells = append(cells, strings.TrimSpace(cell))
	}
	return cells
}

var (
	codeSpan      = regexp.MustCompile("`([^`\n]+)`")
	quotedSetting = regexp.MustCompile(`"([a-z]+(?:\.[a-z]+)+)"`)
)

// Code returns what stands between backticks.
func Code(text string) []string { return captures(codeSpan, text) }

// Properties returns the names like "group.id" that Go files spell out. It is
// for parsers that keep no list of what they take.
func Properties(t testing.TB, files ...string) (names []string) {
	t.Helper()
	for _, file := range files {
		names = append(names, captures(quotedSetting, string(Read(t, file)))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func captures(re *regexp.Regexp, text string) (found []string) {
	for _, match := range re.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}
