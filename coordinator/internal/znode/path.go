package znode

import (
	"fmt"
	"strings"

	"github.com/rillog/rillog"
)

// Root always exists, and cannot be written.
const Root = "/"

// maxDepth bounds the parents that one key can create.
const maxDepth = 32

// CheckPath applies ZooKeeper's rules to a path below the root.
func CheckPath(path string) error {
	refuse := func(why string) error {
		return fmt.Errorf("%w: path %.200q %s", rillog.ErrInvalidRequest, path, why)
	}
	names, ok := strings.CutPrefix(path, "/")
	if !ok {
		return refuse("does not start with a slash")
	}
	if strings.Count(path, "/") > maxDepth {
		return refuse(fmt.Sprintf("is more than %d levels deep", maxDepth))
	}
	for name := range strings.SplitSeq(names, "/") {
		if name == "" || name == "." || name == ".." {
			return refuse("has an empty or relative part")
		}
	}
	for _, r := range path {
		// The last range takes in invalid UTF-8, and all that Java holds as surrogates.
		if r < 0x20 || r >= 0x7f && r <= 0x9f || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0 {
			return refuse(fmt.Sprintf("has the character %U", r))
		}
	}
	return nil
}

// Split gives the parent and the name of a valid path.
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 1)], path[i+1:]
}

// Join undoes Split.
func Join(parent, name string) string {
	return strings.TrimSuffix(parent, "/") + "/" + name
}
