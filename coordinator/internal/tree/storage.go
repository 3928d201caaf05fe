package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/internal/znode"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/log"
)

const (
	logName      = "tree-0"
	snapshotName = "tree.snapshot"
	segmentBytes = 1 << 20
	// entryOverhead is about what the log adds to an entry.
	entryOverhead = 70
)

// storage keeps a snapshot and the log of transactions since. It has one user at a time.
type storage struct {
	fsys     rillog.FS
	store    *log.Store
	log      *log.Log
	snapshot string
	// next is the offset after the last entry.
	next int64
	// A snapshot is due when logged, the bytes since the last try, passes both
	// minBytes and the size of the last one. So snapshots at most double the
	// bytes written, and opening replays no more than it loads.
	logged, minBytes, snapshotBytes int
	// stored is the size of the snapshot's file, for any goroutine to read.
	stored atomic.Int64
	// failed is permanent: the log may hold a transaction that the tree lacks.
	failed error
}

func openStorage(ctx context.Context, cfg Config) (*storage, *nodes, error) {
	store, err := log.Open(ctx, cfg.Dir, log.StoreConfig{Logger: cfg.Logger, FS: cfg.FS, Clock: cfg.Clock})
	if err != nil {
		return nil, nil, err
	}
	s := &storage{fsys: store.FS(), store: store, snapshot: filepath.Join(store.Dir(), snapshotName), minBytes: cfg.SnapshotBytes}
	ns, err := s.load(ctx)
	if err != nil {
		return nil, nil, errors.Join(err, store.Close(context.WithoutCancel(ctx)))
	}
	return s, ns, nil
}

func (s *storage) load(ctx context.Context) (*nodes, error) {
	ns := newNodes()
	data, err := vfs.ReadFile(s.fsys, s.snapshot)
	if err == nil {
		s.snapshotBytes = len(data)
		s.stored.Store(int64(len(data)))
		ns, s.next, err = decodeSnapshot(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", s.snapshot, vfs.Classify(err))
	}
	if s.log, err = s.store.Log(ctx, logName, log.Config{SegmentBytes: segmentBytes, Essential: true}); err != nil {
		return nil, err
	}
	if held := s.log.Offsets(); s.next < held.Start || s.next > held.End {
		return nil, fmt.Errorf("%w: the log holds offsets %d to %d, but %s is missing or ends at %d",
			rillog.ErrCorrupt, held.Start, held.End, s.snapshot, s.next)
	}
	for entry, err := range s.log.Entries(ctx, s.next) {
		if err != nil {
			return nil, err
		}
		if err := replay(ns, entry.Value); err != nil {
			return nil, fmt.Errorf("%s at offset %d: %w", logName, entry.Offset, err)
		}
		s.advance(entry.Offset, entry.Value)
	}
	return ns, nil
}

func replay(ns *nodes, entry []byte) error {
	t, err := decodeTxn(entry)
	if err != nil {
		return err
	}
	if _, err := ns.check(t.ops); err != nil {
		return asCorrupt(err)
	}
	ns.apply(t, func(znode.Event) {})
	return nil
}

func (s *storage) advance(offset int64, entry []byte) {
	s.next = offset + 1
	s.logged += len(entry) + entryOverhead
}

func (s *storage) append(ctx context.Context, t txn) error {
	if s.failed != nil {
		return s.failed
	}
	entry := encodeTxn(t)
	offset, err := s.log.Append(ctx, log.Entry{Value: entry})
	if errors.Is(err, rillog.ErrOutcomeUnknown) {
		s.failed = fmt.Errorf("%w: a write to %s failed, so the coordinator must be opened again", rillog.ErrStorage, logName)
	}
	if err != nil {
		return err
	}
	s.advance(offset, entry)
	return nil
}

func (s *storage) snapshotDue() bool {
	return s.failed == nil && s.logged >= max(s.minBytes, s.snapshotBytes)
}

// saveSnapshot trims the log only once the snapshot is durable.
func (s *storage) saveSnapshot(ctx context.Context, data []byte) error {
	s.logged, s.snapshotBytes = 0, len(data)
	if err := vfs.WriteFile(s.fsys, s.snapshot, data); err != nil {
		return vfs.Classify(err)
	}
	s.stored.Store(int64(len(data)))
	return s.log.DeleteBefore(ctx, s.next)
}
