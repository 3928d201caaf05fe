package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

// withChroot gives the server's path for one of the cluster's.
func (s *session) withChroot(path string) string {
	return cmp.Or(strings.TrimSuffix(s.Chroot+path, "/"), znode.Root)
}

func (s *session) withoutChroot(fullPath string) string {
	return cmp.Or(strings.TrimPrefix(fullPath, s.Chroot), znode.Root)
}

// disconnected reports a call that may or may not have reached a server.
func disconnected(err error) bool {
	return errors.Is(err, zk.ErrConnectionClosed) || errors.Is(err, zk.ErrNoServer) || errors.Is(err, zk.ErrClosing) ||
		errors.Is(err, zk.ErrSessionMoved) || errors.Is(err, zk.ErrSessionExpired)
}

// awaitConnection returns nil when a call may be sent.
func (s *session) awaitConnection(ctx context.Context) error {
	s.mu.Lock()
	up := s.up
	s.mu.Unlock()
	select {
	case <-up:
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	return cmp.Or(context.Cause(s.ctx), ctx.Err())
}

// retry makes a call that is safe to make twice, until a server answers it.
// The client knows no contexts, so the call has a goroutine, which ends with the
// connection at the latest.
func retry[T any](ctx context.Context, s *session, path string, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	for {
		if err := s.awaitConnection(ctx); err != nil {
			return none, err
		}
		done := make(chan result, 1)
		go func() {
			value, err := call()
			done <- result{value, err}
		}()
		select {
		case r := <-done:
			if !disconnected(r.err) {
				return r.value, s.translate(path, r.err)
			}
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// znodeError gives package znode's error for a refused operation, or nil for any other error.
func znodeError(err error) error {
	for theirs, ours := range map[error]error{
		zk.ErrNoNode: znode.ErrNoNode, zk.ErrNodeExists: znode.ErrNodeExists, zk.ErrBadVersion: znode.ErrBadVersion,
		zk.ErrNotEmpty: znode.ErrNotEmpty, zk.ErrNoChildrenForEphemerals: znode.ErrEphemeralParent,
	} {
		if errors.Is(err, theirs) {
			return ours
		}
	}
	return nil
}

func (s *session) translate(fullPath string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, zk.ErrNoAuth) || errors.Is(err, zk.ErrAuthFailed) {
		s.refused.Store(true)
		return fmt.Errorf("%w: not authorized by ZooKeeper: %s is closed to the user %q, or the password is wrong", rillog.ErrAuthenticationFailed, fullPath, s.User)
	}
	return fmt.Errorf("%s: %w", fullPath, cmp.Or(znodeError(err), err))
}

// watching runs read, telling it whether to set a watch. It does not if one is
// set already, since the client keeps a channel for each request until it fires.
func watching[T any](ctx context.Context, s *session, event znode.Event, watch bool, read func(path string, watch bool) (T, error)) (T, error) {
	if watch {
		s.mu.Lock()
		_, set := s.watches[event]
		s.watches[event], watch = struct{}{}, !set
		s.mu.Unlock()
	}
	path := s.withChroot(event.Path)
	value, err := retry(ctx, s, path, func() (T, error) { return read(path, watch) })
	if watch && err != nil {
		s.mu.Lock()
		delete(s.watches, event)
		s.mu.Unlock()
	}
	return value, err
}

func (*session) MaxInFlight() int { return 128 }

func (s *session) Get(ctx context.Context, path string, watch bool) ([]byte, znode.Stat, error) {
	type node struct {
		data []byte
		stat *zk.Stat
	}
	n, err := watching(ctx, s, znode.Event{Type: znode.DataChanged, Path: path}, watch, func(path string, watch bool) (n node, err error) {
		if watch {
			n.data, n.stat, _, err = s.client.GetW(path)
		} else {
			n.data, n.stat, err = s.client.Get(path)
		}
		return n, err
	})
	if err != nil {
		return nil, znode.Stat{}, err
	}
	return n.data, znode.Stat{
		Czxid: n.stat.Czxid, Mzxid: n.stat.Mzxid, Pzxid: n.stat.Pzxid, Ctime: n.stat.Ctime, Mtime: n.stat.Mtime,
		Version: n.stat.Version, Cversion: n.stat.Cversion, Aversion: n.stat.Aversion,
		EphemeralOwner: n.stat.EphemeralOwner, DataLength: n.stat.DataLength, NumChildren: n.stat.NumChildren,
	}, nil
}

func (s *session) Children(ctx context.Context, path string, watch bool) ([]string, error) {
	return watching(ctx, s, znode.Event{Type: znode.ChildrenChanged, Path: path}, watch, func(path string, watch bool) (names []string, err error) {
		if watch {
			names, _, _, err = s.client.ChildrenW(path)
		} else {
			names, _, err = s.client.Children(path)
		}
		return names, err
	})
}
