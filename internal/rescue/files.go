package rescue

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/rillog/rillog"
)

// A store's format file holds one of these while its other files do not belong together, so that it does not open.
const (
	Restoring = "unfinished restore\n"
	Repairing = "unfinished repair\n"
)

// AsideSuffix ends the name of what is kept, and never read or removed.
const AsideSuffix = ".aside"

// SetAside durably renames a file or directory to NAME.N.aside, and returns the new path.
func SetAside(fsys rillog.FS, path string) (string, error) {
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
	aside := filepath.Join(dir, name)
	if err := fsys.Rename(path, aside); err != nil {
		return "", err
	}
	return aside, fsys.SyncDir(dir)
}
