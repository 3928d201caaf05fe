package zookeeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/internal/znode"
)

const (
	// counterParent holds each session's transaction counter: an ephemeral node whose version every
	// transaction checks and raises. So one whose reply was lost can be sent again: it applies at most
	// once, and a wrong version of the counter shows that it had applied.
	counterParent = znode.ZooKeeperPath
	// maxSends bounds the resending of a transaction that kills each connection,
	// as one over a lowered jute.maxbuffer does.
	maxSends = 5
	// maxRequestBytes is just under ZooKeeper's default jute.maxbuffer.
	maxRequestBytes = 1<<20 - 1<<10
	// opBytes is at least what an operation takes besides its path and data.
	opBytes = 48
)

func (s *session) login(ctx context.Context) error {
	if s.User == "" {
		return nil
	}
	_, err := retry(ctx, s, s.withChroot(znode.Root), func() (struct{}, error) {
		return struct{}{}, s.client.AddAuth("digest", []byte(s.User+":"+string(s.Password)))
	})
	return err
}

// prepareAndCheckRoot is prepare, and then checks that each child of the root is readable. One that is not
// would keep every controller from reading the tree.
func (s *session) prepareAndCheckRoot(ctx context.Context) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	names, err := s.Children(ctx, znode.Root, false)
	for _, name := range names {
		if _, _, err := s.Get(ctx, znode.Join(znode.Root, name), false); err != nil && !errors.Is(err, znode.ErrNoNode) {
			return fmt.Errorf("%w; if it is another program's, give the cluster a chroot of its own", err)
		}
	}
	return err
}

// prepare authenticates, and creates the chroot and the transaction counter.
func (s *session) prepare(ctx context.Context) error {
	if err := s.login(ctx); err != nil {
		return err
	}
	// ZooKeeper takes any password, and only an ACL shows that it was wrong.
	for _, path := range []string{znode.Root, znode.EpochPath} {
		if _, _, err := s.Get(ctx, path, false); err != nil && !errors.Is(err, znode.ErrNoNode) {
			return err
		}
	}
	s.id = s.client.SessionID()
	s.counterPath = s.withChroot(fmt.Sprintf("%s/rillog-%x", counterParent, uint64(s.id)))
	return s.ensure(ctx, s.counterPath, zk.FlagEphemeral)
}

// ensure creates a node, and those of its parents that are missing.
func (s *session) ensure(ctx context.Context, fullPath string, flags int32) error {
	create := func() (string, error) { return s.client.Create(fullPath, nil, flags, s.acl()) }
	_, err := retry(ctx, s, fullPath, create)
	if parent, _ := znode.Split(fullPath); errors.Is(err, znode.ErrNoNode) && parent != znode.Root {
		if err = s.ensure(ctx, parent, zk.FlagPersistent); err == nil {
			_, err = retry(ctx, s, fullPath, create)
		}
	}
	if errors.Is(err, znode.ErrNodeExists) {
		return nil
	}
	return err
}

func (s *session) acl() []zk.ACL {
	if s.User != "" {
		return zk.AuthACL(zk.PermAll)
	}
	return zk.WorldACL(zk.PermAll)
}

// Multi fails with rillog.ErrOutcomeUnknown only if the session or ctx ends first. The transaction has a
// goroutine of its own, so that the next one waits until its outcome is known.
func (s *session) Multi(ctx context.Context, ops []znode.Op) error {
	requests, err := s.encode(ops)
	if err != nil {
		return err
	}
	select {
	case s.writer <- struct{}{}:
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.awaitConnection(ctx); err != nil {
		<-s.writer
		return err
	}
	ops = slices.Clone(ops)
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.writer }()
		result <- s.sendUntilAnswered(ops, requests)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, ctx.Err())
	}
}

// encode gives the client's requests, which have no common type.
func (s *session) encode(ops []znode.Op) (requests []any, err error) {
	size := opBytes + len(s.counterPath)
	for _, op := range ops {
		path, data := s.withChroot(op.Path), bytes.Clone(op.Data)
		size += opBytes + len(path) + len(data)
		switch op.Kind {
		case znode.Create:
			requests = append(requests, &zk.CreateRequest{Path: path, Data: data, Acl: s.acl()})
		case znode.CreateEphemeral:
			requests = append(requests, &zk.CreateRequest{Path: path, Data: data, Acl: s.acl(), Flags: zk.FlagEphemeral})
		case znode.Set:
			requests = append(requests, &zk.SetDataRequest{Path: path, Data: data, Version: op.Version})
		case znode.Delete:
			requests = append(requests, &zk.DeleteRequest{Path: path, Version: op.Version})
		case znode.Check:
			requests = append(requests, &zk.CheckVersionRequest{Path: path, Version: op.Version})
		default:
			return nil, fmt.Errorf("%w: operation %d on %s", rillog.ErrInvalidRequest, op.Kind, path)
		}
	}
	if size > maxRequestBytes {
		return nil, fmt.Errorf("%w: with its parent nodes and the chroot it takes %d bytes, and ZooKeeper accepts %d",
			coordinator.ErrTooLarge, size, maxRequestBytes)
	}
	return requests, nil
}

// sendUntilAnswered sends a transaction until its outcome is known. It needs writer.
func (s *session) sendUntilAnswered(ops []znode.Op, requests []any) error {
	requests = slices.Insert(requests, 0, any(&zk.SetDataRequest{Path: s.counterPath, Version: s.written}))
	for sends := 1; ; sends++ {
		results, err := s.client.Multi(requests...)
		failed := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil })
		switch {
		case err == nil, sends > 1 && failed == 0 && errors.Is(err, zk.ErrBadVersion):
			s.written++
			return nil
		case failed > 0 && failed <= len(ops) && znodeError(err) != nil:
			return &znode.OpError{Index: failed - 1, Path: ops[failed-1].Path, Err: znodeError(err)}
		case failed > 0 && failed <= len(ops):
			return s.translate(s.withChroot(ops[failed-1].Path), err)
		case failed == 0 && sends == 1:
			s.expire(s.translate(s.counterPath, err))
			return context.Cause(s.ctx)
		case !disconnected(err) || sends == maxSends:
			// Without the counter's version, no later transaction could be resent safely.
			s.expire(fmt.Errorf("a transaction was sent %d times: %w", sends, err))
		}
		if err := s.awaitConnection(s.ctx); err != nil {
			return fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, context.Cause(s.ctx))
		}
	}
}
