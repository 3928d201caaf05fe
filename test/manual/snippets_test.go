package manual

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	// These make go test build the packages first, so that go list finds them in the cache.
	_ "github.com/rillog/rillog/broker/brokertest"
	_ "github.com/rillog/rillog/broker/console"
	_ "github.com/rillog/rillog/broker/metrics"
	_ "github.com/rillog/rillog/broker/remote"
	_ "github.com/rillog/rillog/broker/shared"
	_ "github.com/rillog/rillog/broker/tracing"
	_ "github.com/rillog/rillog/consumer/queue"
	_ "github.com/rillog/rillog/consumer/queue/outbox"
	_ "github.com/rillog/rillog/consumer/queue/queuetest"
	_ "github.com/rillog/rillog/consumer/stream"
	_ "github.com/rillog/rillog/consumer/table"
	_ "github.com/rillog/rillog/coordinator/coordinatortest"
	_ "github.com/rillog/rillog/coordinator/migrate"
	_ "github.com/rillog/rillog/coordinator/zookeeper"
)

// preludeFile has the imports of every snippet, and what they use without declaring it.
const preludeFile = "testdata/prelude_test.go"

// compiler checks snippets against the compiled packages.
type compiler struct {
	fset     *token.FileSet
	importer types.Importer
	prelude  *ast.File
	// header is the prelude up to the end of its imports.
	header string
	// ours holds Rillog's packages by name.
	ours map[string]*types.Package
}

func newCompiler(t *testing.T) *compiler {
	source, err := os.ReadFile(preludeFile)
	require.NoError(t, err)
	c := &compiler{fset: token.NewFileSet(), ours: map[string]*types.Package{}}
	c.prelude, err = parser.ParseFile(c.fset, preludeFile, source, 0)
	require.NoError(t, err)
	c.header = string(source[:c.fset.Position(c.prelude.Decls[0].End()).Offset])

	var stderr bytes.Buffer
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	for _, spec := range c.prelude.Imports {
		list.Args = append(list.Args, strings.Trim(spec.Path.Value, `"`))
	}
	list.Stderr = &stderr
	out, err := list.Output()
	require.NoError(t, err, stderr.String())
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	c.importer = importer.ForCompiler(c.fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		if strings.HasPrefix(path, "github.com/rillog/") {
			pkg, err := c.importer.Import(path)
			require.NoError(t, err)
			c.ours[pkg.Name()] = pkg
		}
	}
	return c
}

// checkSnippets takes a block that begins with func for declarations, and any other
// for the body of a function that returns an error. It forgives only what is unused.
func (c *compiler) checkSnippets(name, page string) (checked int, faults []string) {
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		if page[at[2]:at[3]] != "go" {
			continue
		}
		checked++
		code := page[at[4]:at[5]]
		placed := fmt.Sprintf("\n//line %s:%d\n%s", name, 1+strings.Count(page[:at[4]], "\n"), code)
		if !strings.HasPrefix(code, "func ") {
			placed = "\nfunc _() error {" + placed + "return nil\n}"
		}
		file, err := parser.ParseFile(c.fset, "", c.header+placed, 0)
		if err != nil {
			faults = append(faults, err.Error())
			continue
		}
		cfg := types.Config{Importer: c.importer, Error: func(err error) {
			if e, _ := errors.AsType[types.Error](err); !e.Soft || !strings.Contains(e.Msg, "and not used") {
				faults = append(faults, err.Error())
			}
		}}
		_, _ = cfg.Check("snippet", c.fset, []*ast.File{c.prelude, file}, nil) // Error has heard it all
	}
	return checked, faults
}

// goName matches pkg.Name and pkg.Name.Member, and an error's name alone.
var goName = regexp.MustCompile(`(?:^|[^\w.])(?:([a-z]+)\.([A-Z]\w*)(?:\.([A-Z]\w*))?|(Err[A-Z]\w*))`)

// unknownNames lists those in the text's code spans that Rillog does not export.
func (c *compiler) unknownNames(page string) (unknown []string) {
	for _, m := range goName.FindAllStringSubmatch(strings.Join(Code(prose(page)), "\n"), -1) {
		pkg, name, member, bare := c.ours[m[1]], m[2], m[3], m[4]
		if bare != "" {
			if !slices.ContainsFunc([]string{"rillog", "coordinator"}, func(in string) bool { return c.ours[in].Scope().Lookup(bare) != nil }) {
				unknown = append(unknown, bare)
			}
		} else if pkg != nil && name != "NAME" { // queue.NAME is a topic
			found := pkg.Scope().Lookup(name)
			if found != nil && member != "" {
				found, _, _ = types.LookupFieldOrMethod(found.Type(), true, pkg, member)
			}
			if found == nil {
				unknown = append(unknown, strings.TrimSuffix(m[1]+"."+name+"."+member, "."))
			}
		}
	}
	return unknown
}

func TestTheGoInTheManualIsReal(t *testing.T) {
	if testing.Short() {
		t.Skip("beside the race detector, go list would build every package a second time")
	}
	c := newCompiler(t)

	t.Run("snippets compile and names exist", func(t *testing.T) {
		total := 0
		for name, page := range pagesIn(t, repository) {
			checked, faults := c.checkSnippets(name, page)
			total += checked
			assert.Empty(t, faults)
			assert.Empty(t, c.unknownNames(page), name)
		}
		assert.Greater(t, total, 20)
	})

	t.Run("mistakes are found", func(t *testing.T) {
		for code, fault := range map[string]string{
			`broker.Open(ctx, broker.Config{Path: "data"})`: "unknown field Path",
			`err = p.Send(ctx, rec)`:                        "assignment mismatch",
			`nobody.Close(ctx)`:                             "undefined: nobody",
			`err := err; err := err`:                        "no new variables",
			`func f() { b.Stop() }`:                         "b.Stop undefined",
			`p.Flush(ctx))`:                                 "expected",
		} {
			_, faults := c.checkSnippets("page.md", "Text.\n\n```go\n"+code+"\n```\n")
			assert.Regexp(t, "page.md:4.*"+fault, strings.Join(faults, "\n"))
		}
		assert.Equal(t, []string{"broker.Start", "broker.Config.Path", "ErrGone"},
			c.unknownNames("`broker.Open`, `broker.Start`, `broker.Config.Dir`, `broker.Config.Path`, `ErrClosed`, `ErrGone`"))
	})
}
