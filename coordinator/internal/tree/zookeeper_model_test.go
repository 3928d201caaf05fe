package tree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rillog/rillog/coordinator/internal/znode"
)

// The model is right about the tree only if it is right about ZooKeeper.
func TestZooKeeperBehavesAsTheSameMapOfPaths(t *testing.T) {
	address := os.Getenv("RILLOG_TEST_ZOOKEEPER")
	if address == "" {
		t.Skip(".ci/zookeeper runs this, with a server of its own")
	}
	observer, err := dialZooKeeper(address)
	require.NoError(t, err)
	defer observer.conn.Close()
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t, "/model-"+rand.Text(), func(t *rapid.T) client {
			c, err := dialZooKeeper(address)
			require.NoError(t, err)
			c.observer = observer.conn
			t.Cleanup(c.conn.Close)
			return c
		})
		t.Repeat(m.actions())
	})
}

// zkClient uses the library directly, so that nothing of ours stands between the model and the server.
type zkClient struct {
	conn *zk.Conn
	// observer sees mark, an ephemeral node, go when the session has ended.
	observer *zk.Conn
	mark     string

	mu     sync.Mutex
	events []znode.Event
}

func dialZooKeeper(address string) (c *zkClient, err error) {
	c = new(zkClient)
	c.conn, _, err = zk.Connect([]string{address}, 20*time.Second, zk.WithEventCallback(c.onEvent), zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	if c.mark, err = c.conn.Create("/session-", nil, zk.FlagEphemeralSequential, zk.WorldACL(zk.PermAll)); err != nil {
		c.conn.Close()
	}
	return c, err
}

func (c *zkClient) onEvent(e zk.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind, ok := map[zk.EventType]znode.EventType{
		zk.EventNodeCreated: znode.Created, zk.EventNodeDeleted: znode.Deleted,
		zk.EventNodeDataChanged: znode.DataChanged, zk.EventNodeChildrenChanged: znode.ChildrenChanged,
	}[e.Type]; ok {
		c.events = append(c.events, znode.Event{Type: kind, Path: e.Path})
	}
}

func ourError(err error) error {
	if ours, ok := map[error]error{
		zk.ErrNoNode: znode.ErrNoNode, zk.ErrNodeExists: znode.ErrNodeExists, zk.ErrBadVersion: znode.ErrBadVersion,
		zk.ErrNotEmpty: znode.ErrNotEmpty, zk.ErrNoChildrenForEphemerals: znode.ErrEphemeralParent,
	}[err]; ok {
		return ours
	}
	return err
}

func (c *zkClient) ID() int64 { return c.conn.SessionID() }

func (c *zkClient) Transact(_ context.Context, ops []znode.Op) ([]znode.Op, error) {
	requests := make([]any, len(ops))
	for i, op := range ops {
		switch op.Kind {
		case znode.Set:
			requests[i] = &zk.SetDataRequest{Path: op.Path, Data: op.Data, Version: op.Version}
		case znode.Delete:
			requests[i] = &zk.DeleteRequest{Path: op.Path, Version: op.Version}
		case znode.Check:
			requests[i] = &zk.CheckVersionRequest{Path: op.Path, Version: op.Version}
		default:
			requests[i] = &zk.CreateRequest{Path: op.Path, Data: op.Data, Acl: zk.WorldACL(zk.PermAll), Flags: map[znode.Kind]int32{
				znode.CreateEphemeral: zk.FlagEphemeral, znode.CreateSequential: zk.FlagSequence, znode.CreateEphemeralSequential: zk.FlagEphemeralSequential,
			}[op.Kind]}
		}
	}
	results, err := c.conn.Multi(requests...)
	applied := slices.Clone(ops)
	for i, r := range results {
		if r.Error != nil {
			return nil, &znode.OpError{Index: i, Path: ops[i].Path, Err: ourError(r.Error)}
		}
		if r.String != "" {
			applied[i].Path = r.String
		}
	}
	return applied, err
}

func (c *zkClient) Get(_ context.Context, path string, watch bool) ([]byte, znode.Stat, error) {
	if watch {
		data, _, _, err := c.conn.GetW(path)
		return data, znode.Stat{}, ourError(err)
	}
	data, s, err := c.conn.Get(path)
	if err != nil {
		return nil, znode.Stat{}, ourError(err)
	}
	return data, znode.Stat{
		Czxid: s.Czxid, Mzxid: s.Mzxid, Pzxid: s.Pzxid, Ctime: s.Ctime, Mtime: s.Mtime, Version: s.Version, Cversion: s.Cversion,
		Aversion: s.Aversion, EphemeralOwner: s.EphemeralOwner, DataLength: s.DataLength, NumChildren: s.NumChildren,
	}, nil
}

func (c *zkClient) Children(_ context.Context, path string, watch bool) (names []string, err error) {
	if watch {
		names, _, _, err = c.conn.ChildrenW(path)
	} else {
		names, _, err = c.conn.Children(path)
	}
	return names, ourError(err)
}

func (c *zkClient) Observe(_ context.Context, path string, _ bool) (Observation, error) {
	exists, _, _, err := c.conn.ExistsW(path)
	if err == nil && !exists {
		err = znode.ErrNoNode
	}
	return Observation{}, err
}

// Events relies on a session's events arriving before the reply to any later call.
func (c *zkClient) Events() ([]znode.Event, error) {
	_, err := c.conn.Sync("/")
	c.mu.Lock()
	defer c.mu.Unlock()
	events := c.events
	c.events = nil
	return events, err
}

func (c *zkClient) Close(context.Context) error {
	_, _, gone, err := c.observer.GetW(c.mark)
	if c.conn.Close(); err != nil {
		return err
	}
	select {
	case <-gone:
	case <-time.After(time.Minute):
		return errors.New("the session has outlived its timeout")
	}
	if _, err := c.observer.Sync("/"); err != nil { // the rest of its nodes go in the same step
		return fmt.Errorf("after the session's end: %w", err)
	}
	return nil
}
