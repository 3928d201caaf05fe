package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// source is an internal package, and after the dashes a public one.
const source = `package base
type Error struct{ Text string; code int }
func (*Error) Code() int16 { return 0 }
type Host struct{ ID int }
type Meter struct{}
func (Meter) Stats() int { return 0 }
---
package rillog
import "github.com/rillog/rillog/internal/base"
type Error = base.Error
type meter = base.Meter
type Broker struct{ meter }
type Config struct{ Dir string; Host *base.Host }
type Coordinator interface{ Join() }
type Security interface{ Apply(base.Host) }
type Queue[T any] struct{}
func (*Queue[T]) Enqueue(T) {}
func Open(Config) *base.Error { return nil }
func Start(base.Host) {}
func Unlisted() {}
type Handle struct{ id int }
`

type importer struct{ *types.Package }

func (i importer) Import(string) (*types.Package, error) { return i.Package, nil }

func compile(t *testing.T, text string) []*types.Package {
	var last importer
	for i, part := range strings.Split(text, "---") {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "source.go", part, 0)
		require.NoError(t, err)
		last.Package, err = (&types.Config{Importer: last}).Check([]string{module + "/internal/base", module}[i], fset, []*ast.File{file}, nil)
		require.NoError(t, err)
	}
	return []*types.Package{last.Package}
}

func breaking(changes []change) (texts []string) {
	for _, c := range changes {
		if c.breaks {
			texts = append(texts, c.text)
		}
	}
	return texts
}

func TestOnlyChangesThatBreakUsersFail(t *testing.T) {
	docs := wordsIn("Open(Config{Dir}), Start, Host, a Coordinator, Enqueue, Stats, Handle, Security, and an Error with its Text and Code")
	export, err := encode(compile(t, source))
	require.NoError(t, err)
	recorded, err := decode(export)
	require.NoError(t, err)
	require.Empty(t, comparePackages(recorded, compile(t, source), docs))
	require.Equal(t, []string{module + ": removed"}, breaking(comparePackages(recorded, nil, docs)))

	for name, c := range map[string]struct{ old, new, breaks string }{
		"a field goes":                     {"Dir string;", "", "Config.Dir: removed"},
		"a signature changes":              {"Open(Config)", "Open(*Config)", "Open: changed"},
		"a generic method goes":            {"Enqueue", "enqueue", "Enqueue: removed"},
		"an interface grows":               {"Join()", "Join(); Leave()", "Coordinator.Leave: added"},
		"an alias loses a field":           {"Text string;", "", "Error.Text: removed"},
		"an alias's method changes":        {"Code() int16", "Code() int32", "(*Error).Code: changed"},
		"an alias stops being comparable":  {"code int", "code []int", "comparable"},
		"an embedded type loses a method":  {"Stats()", "stats()", "Stats, method set of"},
		"a name that was not shown goes":   {"Unlisted", "unlisted", ""},
		"a handle stops being comparable":  {"id int", "id []int", ""},
		"a config stops being comparable":  {"Dir string;", "Dir string; Clock func();", ""},
		"a sealed interface grows":         {"Apply(base.Host)", "Apply(base.Host); Policy()", ""},
		"a field comes":                    {"Dir string;", "Dir, Rack string;", ""},
		"an alias gains a field":           {"Text string;", "Text, Hint string;", ""},
		"an internal type changes":         {"ID int", "Name string", ""},
		"a function for wiring changes":    {"Start(base.Host)", "Start(base.Host, int)", ""},
		"a field for wiring changes":       {"Host *base.Host", "Hosts [2]base.Host", ""},
		"an alias's hidden field is moved": {"Text string; code int", "number int; Text string", ""},
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, source, c.old)
			broken := breaking(comparePackages(recorded, compile(t, strings.Replace(source, c.old, c.new, 1)), docs))
			if c.breaks == "" {
				require.Empty(t, broken)
			} else {
				require.Contains(t, strings.Join(broken, "\n"), c.breaks)
			}
		})
	}
}

func TestAFlagThatGoesOrStartsToTakeAValueFails(t *testing.T) {
	const help = `Works with topics, as in
      --not-a-flag

Usage:
  rillog topics list|describe [flags]

Available Commands:
  help        Help about any command
  more        Does more

Flags:
  -h, --help           help for topics
      --json           print JSON
  -t, --topic NAME     the topic
`
	recorded, below := parseHelp("topics", help)
	require.Equal(t, []string{"topics", "topics list", "topics describe", "topics --json", "topics --topic VALUE", "topics -t VALUE"}, recorded)
	require.Equal(t, []string{"topics more"}, below)

	present, _ := parseHelp("topics", strings.NewReplacer("--json ", "--json FILE", "-t,", "   ").Replace(help))
	require.Equal(t, []string{"topics --json: removed", "topics -t VALUE: removed"}, breaking(compareLines(recorded, present)))
	require.Empty(t, breaking(compareLines(recorded, append(slices.Clone(recorded), "topics --new"))))
}
