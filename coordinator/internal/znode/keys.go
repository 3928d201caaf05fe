package znode

import (
	"fmt"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// The nodes that belong to the backend.
const (
	ControllerPath = "/controller"
	EpochPath      = "/controller_epoch"
	MembersPath    = "/brokers/ids"
	ZooKeeperPath  = "/zookeeper"
	// OriginName is a child that holds the znode version at which its parent
	// became a key. Only a key that was an empty node before has one: a node
	// with children cannot be created anew, yet a key's versions start at 1.
	OriginName = "#origin"
)

// Reserved reports whether path is the backend's own, and so is not a key.
func Reserved(path string) bool {
	for _, own := range [...]string{ControllerPath, EpochPath, MembersPath, ZooKeeperPath} {
		if rest, ok := strings.CutPrefix(path, own); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return strings.HasSuffix(path, "/"+OriginName) || strings.Contains(path, "/"+OriginName+"/")
}

// CheckChanges is every backend's check of a commit, so that metadata can move between them.
func CheckChanges(changes []coordinator.Change) error {
	size := 0
	for _, c := range changes {
		size += len(c.Key) + len(c.Value)
	}
	if len(changes) > coordinator.MaxChanges || size > coordinator.MaxCommitBytes {
		return fmt.Errorf("%w: %d changes of %d bytes, and the limits are %d and %d",
			coordinator.ErrTooLarge, len(changes), size, coordinator.MaxChanges, coordinator.MaxCommitBytes)
	}
	seen := make(map[string]bool, len(changes))
	for _, c := range changes {
		if err := CheckPath(c.Key); err != nil {
			return err
		}
		if Reserved(c.Key) {
			return fmt.Errorf("%w: key %s belongs to the coordinator", rillog.ErrInvalidRequest, c.Key)
		}
		if seen[c.Key] {
			return fmt.Errorf("%w: key %s is changed twice", rillog.ErrInvalidRequest, c.Key)
		}
		seen[c.Key] = true
	}
	return nil
}
