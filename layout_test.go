package rillog_test

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/rillog/rillog"

// rows lists the layers from the top. A package belongs to the entry that is
// its longest prefix, and imports only from its own entry and the rows below.
var rows = [][]string{
	{"cmd", "examples", "test"},
	{"consumer/queue/queuetest"},
	{"broker/brokertest", "broker/metrics", "broker/console", "broker/properties"},
	{"broker/security", "broker/shared", "coordinator/migrate"},
	{"broker"},
	{"broker/internal/problem"},
	{"broker/internal/disk", "broker/internal/meter", "broker/internal/readonly", "broker/internal/unread"},
	{"broker/internal/datadir"},
	{"broker/internal/authn"},
	{"broker/internal/auth"},
	{"broker/internal/quota"},
	{"broker/internal/api"},
	{"broker/internal/group", "broker/internal/txn", "broker/internal/cluster", "broker/internal/jobs"},
	{"broker/internal/statelog"},
	{"controller"},
	{"replica"},
	{"controller/metadata"},
	{"partition"},
	{"partition/topicconfig"},
	{"coordinator/watch", "coordinator/zookeeper", "coordinator/raft", "coordinator/coordinatortest"},
	{"coordinator/internal"},
	{"coordinator"},
	{"log"},
	// The clients are a wing of their own, which needs only the rows below.
	{"broker/tracing", "consumer/table"},
	{"consumer/queue", "consumer/stream"},
	{"producer", "consumer", "controller/admin", "broker/remote"},
	// What is in internal/ imports only from there and the root. Each of its packages needs an entry.
	{"internal/origin"},
	{"internal/client", "internal/assign", "internal/archive", "internal/secure/clientauth", "internal/secure/securetest"},
	{"internal/wire", "internal/secure/tlsfiles", "internal/vfs/simdisk", "internal/simnet"},
	{"internal/batch", "internal/secure", "internal/vfs"},
	{"internal/connpool", "internal/logsum", "internal/backoff"},
	{"internal/secure/dn", "internal/chans", "internal/clock", "internal/conf", "internal/errcode", "internal/errno",
		"internal/filenames", "internal/kafka", "internal/pool", "internal/progress", "internal/shutdown"},
	{"."},
}

// confined gives the only entries that may import what others should not pay for.
var confined = map[string][]string{
	"github.com/spf13/":                {"cmd"},
	"github.com/twmb/franz-go/pkg/kgo": {},
	"github.com/stretchr/":             {"test"},
	"os/signal":                        {"cmd", "examples"},
	module + "/internal/vfs/simdisk":   {"broker/brokertest", "test"},
	module + "/internal/simnet":        {"broker/brokertest"},
	"github.com/hashicorp/":            {"coordinator/raft"},
	"go.etcd.io/bbolt":                 {"coordinator/raft"},
	"github.com/prometheus/":           {"broker/metrics", "cmd"},
	"github.com/magiconair/properties": {"cmd"},
	"github.com/klauspost/compress/":   {"internal/batch"},
	"github.com/go-zookeeper/":         {"coordinator/zookeeper"},
	"github.com/anishathalye/":         {"coordinator/coordinatortest"},
	"github.com/netresearch/go-cron":   {"broker/internal/jobs"},
	"go.opentelemetry.io/":             {"broker/tracing"},
	"github.com/pierrec/lz4":           {"internal/batch"},
}

func place(pkg string) (entry string, row int) {
	row = -1
	for i, entries := range rows {
		for _, e := range entries {
			if (pkg == e || strings.HasPrefix(pkg, e+"/")) && len(e) > len(entry) {
				entry, row = e, i
			}
		}
	}
	return entry, row
}

func eachImport(t *testing.T, visit func(pkg, imported string)) {
	eachFile(t, func(pkg string, file *ast.File) {
		for _, spec := range file.Imports {
			visit(pkg, strings.Trim(spec.Path.Value, `"`))
		}
	})
}

// eachFile visits the module's code, without its tests, their data and nested modules.
func eachFile(t *testing.T, visit func(pkg string, file *ast.File)) {
	require.NoError(t, filepath.WalkDir(".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() {
			if nested, _ := filepath.Glob(filepath.Join(name, "go.mod")); name != "." && len(nested) > 0 || d.Name() == "testdata" {
				return filepath.SkipDir
			}
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		visit(path.Dir(filepath.ToSlash(name)), file)
		return nil
	}))
}

func TestPackagesImportOnlyFromTheRowsBelow(t *testing.T) {
	seen := 0
	eachImport(t, func(pkg, imported string) {
		entry, row := place(pkg)
		require.NotEqual(t, -1, row, "%s has no row", pkg)
		for prefix, allowed := range confined {
			if strings.HasPrefix(imported, prefix) {
				assert.Contains(t, allowed, entry, "%s imports %s", pkg, imported)
			}
		}
		if rest, ours := strings.CutPrefix(imported, module); ours {
			seen++
			to, toRow := place(path.Clean("./" + rest))
			assert.True(t, to == entry || toRow > row, "%s imports %s", pkg, imported)
		}
	})
	require.Greater(t, seen, 100)
}

func TestABrokerAndItsClientsImportNoOptionalLibrary(t *testing.T) {
	imports := map[string][]string{}
	eachImport(t, func(pkg, imported string) {
		imports[path.Join(module, pkg)] = append(imports[path.Join(module, pkg)], imported)
	})
	reach := func(from string) map[string]bool {
		seen := map[string]bool{}
		for next := []string{path.Join(module, from)}; len(next) > 0; next = next[1:] {
			if !seen[next[0]] {
				seen[next[0]], next = true, append(next, imports[next[0]]...)
			}
		}
		return seen
	}
	for heavy, user := range map[string]string{
		"crypto/tls": "broker/security", "crypto/x509": "broker/security", "github.com/xdg-go/scram": "broker/security",
		"github.com/hashicorp/raft": "coordinator/raft", "github.com/go-zookeeper/zk": "coordinator/zookeeper",
		"go.opentelemetry.io/otel/trace": "broker/tracing",
	} {
		require.True(t, reach(user)[heavy], heavy)
		for _, pkg := range []string{"broker", "producer", "consumer/queue", "consumer/stream"} {
			assert.False(t, reach(pkg)[heavy], "%s comes with %s", heavy, pkg)
		}
	}
}

func TestOnlyWhoImportsTracingLinksOpenTelemetry(t *testing.T) {
	eachImport(t, func(pkg, imported string) {
		if !strings.HasPrefix(pkg, "examples/") {
			assert.NotEqual(t, module+"/broker/tracing", imported, pkg)
		}
		assert.NotContains(t, imported, "go.opentelemetry.io/otel/sdk", "%s chooses the program's SDK", pkg)
	})
}

func TestTheModuleCanBeImportedAsItIs(t *testing.T) {
	mod, err := os.ReadFile("go.mod")
	require.NoError(t, err)
	require.False(t, slices.ContainsFunc(strings.Split(string(mod), "\n"), func(line string) bool { return strings.HasPrefix(line, "replace") }))
}

// The check is on what go doc prints: the exported declarations, without the bodies of functions.
func TestPublicPackagesNameNothingInternal(t *testing.T) {
	checked := 0
	eachFile(t, func(pkg string, file *ast.File) {
		if file.Name.Name == "main" || isInternal(pkg) || strings.HasPrefix(pkg, "test/") {
			return
		}
		internal := map[string]bool{}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			name := cmp.Or(spec.Name, ast.NewIdent(path.Base(imported))).Name
			internal[name] = isInternal(imported)
		}
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				node.Body = nil
				return node.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"))
			case *ast.SelectorExpr:
				checked++
				assert.False(t, internal[types.ExprString(node.X)], "%s shows %s", pkg, types.ExprString(node))
			}
			return true
		})
	})
	require.Greater(t, checked, 100)
}

func isInternal(pkg string) bool { return slices.Contains(strings.Split(pkg, "/"), "internal") }
