package main

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// shown holds the exported-looking words of a release's user docs. Only those names are promised.
type shown map[string]bool

var capitalized = regexp.MustCompile(`\b[A-Z]\w*`)

func wordsIn(text string) shown {
	words := shown{}
	for _, word := range capitalized.FindAllString(text, -1) {
		words[word] = true
	}
	return words
}

// readShown reads the README, the manual and the examples.
func readShown(dir string) (shown, error) {
	words, tree := shown{}, os.DirFS(dir)
	return words, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		manual := name == "README.md" || path.Dir(name) == "docs" && path.Ext(name) == ".md"
		example := strings.HasPrefix(name, "examples/") || strings.HasPrefix(path.Base(name), "example")
		if err != nil || d.IsDir() || !manual && !example {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		maps.Copy(words, wordsIn(string(text)))
		return err
	})
}

func (s shown) encode() []byte {
	return []byte(strings.Join(slices.Sorted(maps.Keys(s)), "\n") + "\n")
}
