package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const (
	module       = "github.com/rillog/rillog"
	exportSuffix = ".export"
)

// unpromised matches the packages that are wiring as a whole, and the tests' helpers.
var unpromised = regexp.MustCompile("^" + module + "/(controller/metadata$|partition/topicconfig$|test/)")

func isInternal(p *types.Package) bool {
	return p != nil && strings.HasPrefix(p.Path(), module+"/") && slices.Contains(strings.Split(p.Path(), "/"), "internal")
}

// loadPublic returns the packages that a user may import and rely on.
func loadPublic(dir string) (public []*types.Package, err error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the module does not build")
	}
	for _, p := range loaded {
		if p.Name != "main" && !unpromised.MatchString(p.PkgPath) && !isInternal(p.Types) && slices.ContainsFunc(p.Types.Scope().Names(), token.IsExported) {
			public = append(public, p.Types)
		}
	}
	slices.SortFunc(public, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	return public, nil
}

// encode gives a zip of each package's export data, which includes the internal types
// that it refers to. The file set is empty, so that the record names no path.
//
// Only this version of x/tools is sure to read it. If a later one cannot, run
// that one with -record on the release's commit.
func encode(public []*types.Package) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, p := range public {
		w, err := archive.Create(p.Path() + exportSuffix)
		if err != nil {
			return nil, err
		}
		if err := gcexportdata.Write(w, token.NewFileSet(), p); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

func decode(record []byte) (public []*types.Package, err error) {
	archive, err := zip.NewReader(bytes.NewReader(record), int64(len(record)))
	if err != nil {
		return nil, err
	}
	fset, shared := token.NewFileSet(), map[string]*types.Package{}
	for _, file := range archive.File {
		r, err := file.Open()
		if err != nil {
			return nil, err
		}
		p, err := gcexportdata.Read(r, fset, shared, strings.TrimSuffix(file.Name, exportSuffix))
		if err = errors.Join(err, r.Close()); err != nil {
			return nil, err
		}
		public = append(public, p)
	}
	return public, nil
}
