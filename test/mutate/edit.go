package main

import (
	"fmt"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
)

// mutation is a set of edits that make the product break one of its rules.
type mutation struct {
	name, rule string
	// needs names the features and faults that a seed must have to be worth trying.
	needs string
	// stalls says that a lack of progress is the harm to expect. For other mutations it does not count.
	stalls bool
	// seeds have caught it before. A seed does not fix the order of goroutines, so none is sure to.
	seeds []int
	// test, in the package dir, is run in place of seeds, for a rule that only a crash at one certain call can break.
	dir, test string
	edits     []edit
}

// edit replaces an anchor, which must occur exactly once in its file.
type edit struct{ file, anchor, with string }

// sources returns the changed files, by their absolute paths.
func (m mutation) sources(root string) (map[string]string, error) {
	changed := map[string]string{}
	for _, e := range m.edits {
		path := filepath.Join(root, e.file)
		source, ok := changed[path]
		if !ok {
			data, err := os.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", m.name, err)
			}
			source = strings.ReplaceAll(string(data), "\r\n", "\n")
		}
		if n := strings.Count(source, e.anchor); n != 1 {
			return nil, fmt.Errorf("%s: %s has %q %d times, not once; mend test/mutate/mutations.go", m.name, e.file, e.anchor, n)
		}
		changed[path] = strings.Replace(source, e.anchor, e.with, 1)
		if _, err := parser.ParseFile(token.NewFileSet(), e.file, changed[path], parser.SkipObjectResolution); err != nil {
			return nil, fmt.Errorf("%s: after the edit: %w", m.name, err)
		}
	}
	return changed, nil
}
