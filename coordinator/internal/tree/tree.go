// Package tree is a znode tree in this process, stored in package log.
// Ephemeral nodes are never stored, and a session lasts until it is closed or
// expired on purpose, so a suspended process loses nothing.
package tree

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/clock"
)

const defaultSnapshotBytes = 256 << 10

// Config says where and how a tree is stored.
type Config struct {
	Dir    string
	Logger *slog.Logger
	// SnapshotBytes is the least that is logged between two snapshots.
	SnapshotBytes int
	// FS and Clock are the operating system's if nil.
	FS    rillog.FS
	Clock func() time.Time
}

// Tree is a znode.Backend.
type Tree struct {
	// background has the values of Open's context, and is never cancelled.
	background context.Context
	logger     *slog.Logger
	wall       clock.Wall

	// writer holds a token while a transaction or snapshot is under way. Its
	// holder owns storage.
	writer  chan struct{}
	storage *storage

	// done is closed once storage is, with closeErr set.
	done     chan struct{}
	closeErr error

	// mu guards the fields below and those of each session. It is not held
	// across I/O, so a slow disk blocks no reader.
	mu    sync.Mutex
	nodes *nodes
	// frozen says that the writer relies on nodes staying as it found them.
	// Sessions that end meanwhile wait in ended to lose their ephemeral nodes.
	frozen      bool
	ended       []*Session
	sessions    map[int64]*Session
	lastSession int64
	// handles counts those that are open.
	handles int
	closed  bool
}

// Open loads the tree in cfg.Dir, or starts an empty one.
func Open(ctx context.Context, cfg Config) (*Tree, error) {
	cfg.SnapshotBytes = cmp.Or(cfg.SnapshotBytes, defaultSnapshotBytes)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	storage, nodes, err := openStorage(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Tree{
		background: context.WithoutCancel(ctx),
		logger:     cfg.Logger,
		wall:       clock.Of(cfg.Clock),
		writer:     make(chan struct{}, 1),
		storage:    storage,
		done:       make(chan struct{}),
		nodes:      nodes,
		sessions:   map[int64]*Session{},
	}, nil
}

// Close ends all sessions and closes the store. If ctx ends first, that
// finishes as soon as the disk answers.
func (t *Tree) Close(ctx context.Context) error {
	t.mu.Lock()
	t.beginClose()
	t.mu.Unlock()
	return t.awaitClosed(ctx)
}

// beginClose ends all sessions, and closes the store in the background. It needs mu.
func (t *Tree) beginClose() {
	if !t.closed {
		t.closed = true
		for _, s := range t.sessions {
			t.end(s, rillog.ErrClosed)
		}
		go func() {
			t.writer <- struct{}{}
			t.closeErr = t.storage.store.Close(t.background)
			close(t.done)
		}()
	}
}

func (t *Tree) awaitClosed(ctx context.Context) error {
	select {
	case <-t.done:
		return t.closeErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Multi implements znode.Session.
func (s *Session) Multi(ctx context.Context, ops []znode.Op) error {
	_, err := s.Transact(ctx, ops)
	return err
}

// Transact is Multi, and returns the operations as they were applied, with the
// names of sequential nodes. The write has a goroutine of its own, so that a
// caller who gives up cannot leave the log ahead of the tree.
func (s *Session) Transact(ctx context.Context, ops []znode.Op) ([]znode.Op, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t := s.tree
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Data = bytes.Clone(ops[i].Data)
	}
	select {
	case t.writer <- struct{}{}:
	case <-s.done:
		return nil, s.reason
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-t.writer }()
		result <- t.write(s, ops)
		t.snapshotIfDue()
	}()
	select {
	case err := <-result:
		return ops, err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", rillog.ErrOutcomeUnknown, ctx.Err())
	}
}

// write decides, stores and applies one transaction.
func (t *Tree) write(s *Session, ops []znode.Op) error {
	t.freeze()
	defer t.thaw()
	if chans.Closed(s.done) {
		return s.reason
	}
	stored, err := t.nodes.check(ops)
	if err != nil {
		return err
	}
	zxid, now := t.nodes.zxid+1, t.wall()
	// The zxid that creates an ephemeral node is logged though the node is not:
	// it serves as a broker's epoch, and must never be given out again.
	if len(stored) > 0 || slices.ContainsFunc(ops, func(op znode.Op) bool { return op.Kind == znode.CreateEphemeral }) {
		if err := t.storage.append(t.background, txn{zxid: zxid, time: now, ops: stored}); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nodes.apply(txn{zxid: zxid, time: now, owner: s.id, ops: ops}, t.fire)
	for _, op := range ops {
		if op.Kind == znode.CreateEphemeral {
			s.created[op.Path] = struct{}{}
		}
	}
	return nil
}

// snapshotIfDue only logs a failure: the log still holds everything.
func (t *Tree) snapshotIfDue() {
	if !t.storage.snapshotDue() {
		return
	}
	t.freeze()
	snapshot := encodeSnapshot(t.nodes, t.storage.next)
	t.thaw()
	if err := t.storage.saveSnapshot(t.background, snapshot); err != nil {
		t.logger.Warn("cannot save a snapshot of the coordinator's tree; its log keeps growing", "error", err)
	}
}

// freeze lets the writer read nodes without holding mu, until thaw.
func (t *Tree) freeze() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frozen = true
}

func (t *Tree) thaw() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frozen = false
	t.deleteEphemerals()
}
