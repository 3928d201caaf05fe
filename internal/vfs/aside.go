package vfs

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/rillog/rillog"
)

// AsideSuffix ends the name of what is kept for an operator, and never read.
// No partition's directory has it, since those end in a number.
const AsideSuffix = ".aside"

// AsidePath returns the first free path of the form NAME.N.aside.
func AsidePath(fsys rillog.FS, path string) (string, error) {
	dir := filepath.Dir(path)
	siblings, err := fsys.List(dir)
	if err != nil {
		return "", err
	}
	taken := map[string]bool{}
	for _, e := range siblings {
		taken[strings.ToLower(e.Name)] = true
	}
	var name string
	for n := 1; name == "" || taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%.230s.%d%s", filepath.Base(path), n, AsideSuffix)
	}
	return filepath.Join(dir, name), nil
}

// SetAside durably renames a file or directory to its [AsidePath], and returns that.
func SetAside(fsys rillog.FS, path string) (string, error) {
	aside, err := AsidePath(fsys, path)
	if err != nil {
		return "", err
	}
	if err := fsys.Rename(path, aside); err != nil {
		return "", err
	}
	return aside, fsys.SyncDir(filepath.Dir(path))
}
