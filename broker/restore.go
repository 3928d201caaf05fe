package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/archive"
	"github.com/rillog/rillog/internal/hatch"
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/internal/vfs"
)

// The files of package log that speak for a whole directory.
const (
	lockFile   = "lock"
	formatFile = "format"
)

// Restore makes dir, which must be missing or empty, from what [Broker.Backup]
// wrote. A directory in use gives rillog.ErrLocked, and an archive that is damaged
// or cut short rillog.ErrCorrupt. After an error the directory is empty again;
// after a crash it does not open.
func Restore(ctx context.Context, r io.Reader, dir string) error {
	return Dir{Path: dir}.Restore(ctx, r)
}

// Restore is the function [Restore], on d.FS.
func (d Dir) Restore(ctx context.Context, r io.Reader) error {
	if err := restore(ctx, r, vfs.OrOS(d.FS), d.Path); err != nil {
		return fmt.Errorf("restore to %q: %w", d.Path, err)
	}
	return nil
}

func restore(ctx context.Context, r io.Reader, fsys rillog.FS, dir string) (err error) {
	if dir == "" {
		return fmt.Errorf("%w: no data directory is given", rillog.ErrInvalidConfig)
	}
	in, err := archive.NewReader(r)
	if err != nil {
		return err
	}
	u := &unpacker{ctx: ctx, fsys: fsys, dir: dir, seen: map[string]bool{}}
	lock, err := u.claim()
	if err != nil {
		return vfs.Classify(err)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := u.unpack(in); err != nil {
		return errors.Join(err, vfs.Classify(u.undo()))
	}
	return nil
}

// unpacker is a rescue.Files that fills a directory. It holds back the format
// file, whose place a mark has until all else is durable.
type unpacker struct {
	ctx  context.Context
	fsys rillog.FS
	dir  string
	// seen has the paths so far, in lower case.
	seen    map[string]bool
	subdirs []string
	format  []byte
	// file is nil while the format file is read.
	file rillog.File
	size int64
}

// claim locks an empty directory, and leaves any other as it is.
func (u *unpacker) claim() (io.Closer, error) {
	if err := vfs.MkdirAll(u.fsys, u.dir); err != nil {
		return nil, err
	}
	locked, err := u.checkEmpty()
	if err != nil && !locked {
		return nil, err
	}
	lock, err := u.fsys.Lock(filepath.Join(u.dir, lockFile))
	if err != nil {
		return nil, err
	}
	if _, err := u.checkEmpty(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// ignorable names are what a new file system has, or a restore that got nowhere leaves.
func ignorable(e rillog.DirEntry) bool {
	return e.Name == lockFile || e.Name == "lost+found" || e.Name == formatFile+vfs.TempSuffix
}

func (u *unpacker) checkEmpty() (hasLock bool, err error) {
	entries, err := u.fsys.List(u.dir)
	hasLock = slices.ContainsFunc(entries, func(e rillog.DirEntry) bool { return e.Name == lockFile })
	if entries = slices.DeleteFunc(entries, ignorable); len(entries) > 0 {
		err = fmt.Errorf("%w: the directory is not empty: it has %q", rillog.ErrInvalidConfig, entries[0].Name)
	}
	return hasLock, err
}

func (u *unpacker) mark() error {
	return vfs.Classify(vfs.WriteFile(u.fsys, filepath.Join(u.dir, formatFile), []byte(rescue.Restoring)))
}

func (u *unpacker) unpack(in *archive.Reader) error {
	if err := u.mark(); err != nil {
		return err
	}
	err := in.Extract(archive.Counted{Files: u, Meter: rescue.NewMeter(u.ctx, in.Estimate)})
	if err = errors.Join(err, u.closeFile()); err != nil {
		return err
	}
	for _, name := range []string{formatFile, "checkpoint", identityFile, coordinatorDir + "/"} {
		if !u.seen[name] {
			return fmt.Errorf("%w: the backup lacks %s", rillog.ErrCorrupt, name)
		}
	}
	for _, dir := range append(u.subdirs, u.dir) {
		if err := u.fsys.SyncDir(dir); err != nil {
			return vfs.Classify(err)
		}
	}
	// The archive has only the coordinator's snapshot. Opening makes the rest.
	tree, err := watch.Open(u.ctx, watch.Config{Dir: filepath.Join(u.dir, coordinatorDir), FS: u.fsys})
	if err != nil {
		return err
	}
	if err := errors.Join(hatch.Open(tree).Anchor(u.ctx), tree.Close(context.WithoutCancel(u.ctx))); err != nil {
		return err
	}
	return vfs.Classify(vfs.WriteFile(u.fsys, filepath.Join(u.dir, formatFile), u.format))
}

func (u *unpacker) Begin(path string) (err error) {
	if err := u.closeFile(); err != nil {
		return err
	}
	key := strings.ToLower(path)
	top, _, nested := strings.Cut(path, "/")
	if u.seen[key] || ignorable(rillog.DirEntry{Name: strings.ToLower(top)}) || strings.EqualFold(top, formatFile) && path != formatFile ||
		!fs.ValidPath(path) {
		return fmt.Errorf("%w: the backup has %s twice, or where it cannot be", rillog.ErrCorrupt, path)
	}
	if u.seen[key] = true; path == formatFile {
		return nil
	}
	if key = strings.ToLower(top) + "/"; nested && !u.seen[key] {
		u.seen[key], u.subdirs = true, append(u.subdirs, filepath.Join(u.dir, top))
		if err := u.fsys.Mkdir(filepath.Join(u.dir, top)); err != nil {
			return vfs.Classify(err)
		}
	}
	u.file, err = u.fsys.Create(filepath.Join(u.dir, filepath.FromSlash(path)))
	return vfs.Classify(err)
}

func (u *unpacker) Write(p []byte) (int, error) {
	switch {
	case u.ctx.Err() != nil:
		return 0, context.Cause(u.ctx)
	case u.file != nil:
		n, err := u.file.WriteAt(p, u.size)
		u.size += int64(n)
		return n, vfs.Classify(err)
	case len(u.format)+len(p) > 1<<10:
		return 0, fmt.Errorf("%w: the backup's format file is too long", rillog.ErrCorrupt)
	}
	u.format = append(u.format, p...)
	return len(p), nil
}

func (u *unpacker) closeFile() error {
	f := u.file
	if u.file, u.size = nil, 0; f == nil {
		return nil
	}
	return vfs.Classify(errors.Join(f.Sync(), f.Close()))
}

// undo removes what the restore made, and the mark last.
func (u *unpacker) undo() error {
	format := filepath.Join(u.dir, formatFile)
	if len(u.format) > 0 { // it may have taken the mark's place
		if now, _ := vfs.ReadFile(u.fsys, format); string(now) != rescue.Restoring {
			if err := u.mark(); err != nil {
				return err
			}
		}
	}
	entries, err := u.fsys.List(u.dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if key := strings.ToLower(e.Name); e.Name != formatFile && (u.seen[key] || u.seen[key+"/"]) {
			if err := removeTree(u.fsys, filepath.Join(u.dir, e.Name), e.Dir); err != nil {
				return err
			}
		}
	}
	if err := u.fsys.SyncDir(u.dir); err != nil {
		return err
	}
	if err := u.fsys.Remove(format); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func removeTree(fsys rillog.FS, path string, isDir bool) error {
	if isDir {
		entries, err := fsys.List(path)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := removeTree(fsys, filepath.Join(path, e.Name), e.Dir); err != nil {
				return err
			}
		}
	}
	return fsys.Remove(path)
}
