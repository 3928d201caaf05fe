package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/tree"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// ErrNoNode reports a read of a node that does not exist.
var ErrNoNode = errors.New("node does not exist")

// Stat is what ZooKeeper keeps about a node. A zxid numbers a transaction.
type Stat struct {
	// Czxid created the node, Mzxid last wrote it, and Pzxid last changed its children.
	Czxid, Mzxid, Pzxid int64
	// Ctime and Mtime are in Unix milliseconds.
	Ctime, Mtime int64
	// Version counts writes since creation, and Cversion changes to the
	// children. Aversion counts changes to the ACL, and this tree has none.
	Version, Cversion, Aversion int32
	// EphemeralOwner is the session that the node ends with, or 0.
	EphemeralOwner          int64
	DataLength, NumChildren int32
}

// Get returns a copy of a node's data, and its stat.
func (c *Coordinator) Get(ctx context.Context, path string) (data []byte, stat Stat, err error) {
	err = c.read(ctx, path, func(s *tree.Session) error {
		shared, found, err := s.Get(ctx, path, false)
		data, stat = bytes.Clone(shared), Stat(found)
		return err
	})
	return data, stat, err
}

// Children returns the sorted names of a node's children.
func (c *Coordinator) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.read(ctx, path, func(s *tree.Session) (err error) {
		names, err = s.Children(ctx, path, false)
		return err
	})
	slices.Sort(names)
	return names, err
}

func (c *Coordinator) read(ctx context.Context, path string, look func(*tree.Session) error) error {
	if err := checkPath(path); err != nil {
		return err
	}
	err := c.inSessions(ctx, look)
	if errors.Is(err, znode.ErrNoNode) {
		err = ErrNoNode
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// inSessions runs use in a session of its own, and again in a new one if that expires.
func (c *Coordinator) inSessions(ctx context.Context, use func(*tree.Session) error) error {
	for {
		s, err := c.handle.Session()
		if err != nil {
			return err
		}
		err = func() error {
			defer func() { _ = s.Close(ctx) }() // it cannot fail
			return use(s)
		}()
		if !errors.Is(err, coordinator.ErrSessionExpired) {
			return err
		}
	}
}

func checkPath(path string) error {
	if path == znode.Root {
		return nil
	}
	return znode.CheckPath(path)
}
