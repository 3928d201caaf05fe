// Typecheck checks the types of Rillog and its tests for the platform in GOOS and
// GOARCH. It takes a small part of the time of a build, since it reads only the
// declarations of the dependencies. Run it as .ci/platforms -types.
package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if err := check(); err != nil {
		fmt.Fprintln(os.Stderr, "typecheck:", err)
		os.Exit(1)
	}
}

// check takes the module in the working directory.
func check() error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	loaded, err := packages.Load(&packages.Config{
		Mode:  packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes,
		Tests: true,
		ParseFile: func(fset *token.FileSet, name string, source []byte) (*ast.File, error) {
			file, err := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
			if err == nil && !strings.HasPrefix(name, root+string(filepath.Separator)) {
				dropBodies(file)
			}
			return file, err
		},
	}, "./...")
	if err != nil {
		return err
	}
	var errs []error
	for p := range packages.Postorder(loaded) {
		for _, e := range p.Errors {
			// Without their bodies, a dependency and a test's generated main have type errors, such as unused imports.
			if e.Kind != packages.TypeError || slices.Contains(loaded, p) && !strings.HasSuffix(p.ID, ".test") {
				errs = append(errs, e)
			}
		}
	}
	return errors.Join(errs...)
}

func dropBodies(file *ast.File) {
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok {
			f.Body = nil
		}
	}
}
