package rillog_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLibraryCodeNamesNeitherTheStandardStreamsNorADefaultLogger(t *testing.T) {
	loud := regexp.MustCompile(`(?m)^\s*(import )?"log"$|\b(os\.Std(out|err)|fmt\.Print\w*\(|slog\.((Set)?Default|With|Log(Attrs)?|(Debug|Info|Warn|Error)(Context)?)\(|hclog\.(Default|L)\()|^\s*print(ln)?\(`)
	comment, checked := regexp.MustCompile(`(?m)^\s*//.*`), 0
	require.NoError(t, filepath.WalkDir(".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() && name != "." {
			if nested, _ := filepath.Glob(filepath.Join(name, "go.mod")); len(nested) > 0 || slices.Contains([]string{"cmd", "examples", "test/mutate", ".git", ".ci"}, filepath.ToSlash(name)) {
				return filepath.SkipDir
			}
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := os.ReadFile(name)
		assert.Empty(t, string(loud.Find(comment.ReplaceAll(source, nil))), name)
		checked++
		return err
	}))
	require.Greater(t, checked, 100)
}
