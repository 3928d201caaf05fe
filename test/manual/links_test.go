package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../..")

	fence     = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	link      = regexp.MustCompile(`\]\(([^)\s]+)`)
	title     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// pagesIn returns the Markdown files by path. Since it lists every directory, go
// test takes a change to any file as a reason to run these tests again.
func pagesIn(t *testing.T, fsys fs.FS) map[string]string {
	pages := map[string]string{}
	require.NoError(t, fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && d.Name() == ".git":
			return fs.SkipDir
		case path.Ext(name) == ".md" && (path.Dir(name) == "." || path.Dir(name) == "docs"):
			text, err := fs.ReadFile(fsys, name)
			pages[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
			return err
		}
		return nil
	}))
	require.Contains(t, pages, "README.md")
	return pages
}

func prose(page string) string { return fence.ReplaceAllString(page, "") }

// anchors names the headings as GitHub does.
func anchors(page string) map[string]bool {
	found := map[string]bool{}
	for _, heading := range captures(title, prose(page)) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		anchor := slug
		for n := 1; found[anchor]; n++ {
			anchor = slug + "-" + strconv.Itoa(n)
		}
		found[anchor] = true
	}
	return found
}

func brokenLinks(t *testing.T, fsys fs.FS) (broken []string) {
	pages := pagesIn(t, fsys)
	for name, page := range pages {
		for _, target := range captures(link, codeSpan.ReplaceAllString(prose(page), "")) {
			if strings.Contains(target, "://") {
				continue
			}
			relative, anchor, anchored := strings.Cut(target, "#")
			file := name
			if relative != "" {
				file = path.Join(path.Dir(name), relative)
			}
			if _, err := fs.Stat(fsys, file); err != nil || anchored && !anchors(pages[file])[anchor] {
				broken = append(broken, name+": "+target)
			}
		}
	}
	return broken
}

func TestEveryLinkResolves(t *testing.T) {
	assert.Empty(t, brokenLinks(t, repository))
}

func TestABrokenLinkIsFound(t *testing.T) {
	assert.ElementsMatch(t, []string{"README.md: docs/b.md", "README.md: docs/a.md#comment", "docs/a.md: #gone", "docs/a.md: README.md"},
		brokenLinks(t, fstest.MapFS{
			"README.md": {Data: []byte("[a](docs/a.md#a-brokers-dir) [b](docs/b.md) [c](docs/a.md#comment) `f[T](x)`")},
			"docs/a.md": {Data: []byte("# A broker's `Dir`\n```sh\n# comment\n```\n[d](#gone) [e](README.md) [f](../README.md)")},
		}))
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := pagesIn(t, repository)
	_, contents, _ := strings.Cut(pages["README.md"], "## Manual\n")
	delete(pages, "README.md")
	for name := range pages {
		assert.Contains(t, captures(link, contents), name)
	}
}
