package log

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
	"github.com/rillog/rillog/internal/vfs"
)

// RestoreConfig configures [Restore].
type RestoreConfig struct {
	// FS holds the directory. Nil means the operating system's.
	FS rillog.FS
	// Extract writes the files that [Snapshot.Save] wrote, and any that the store's user keeps beside them.
	Extract func(to FileWriter) error
	// Required names, in lower case, the user's files that must be among them. A directory's name ends in a slash.
	Required []string
	// Finish, if set, runs when all files are durable, and before the store can open.
	Finish func() error
}

// Restore makes a store in dir, which must be missing or empty. After an error the
// directory is empty again; after a crash it does not open. It is wiring, and may change.
func Restore(ctx context.Context, dir string, cfg RestoreConfig) (err error) {
	u := &unpacker{ctx: ctx, fsys: vfs.OrOS(cfg.FS), dir: dir, seen: map[string]bool{}}
	lock, err := u.lockEmpty()
	if err != nil {
		return vfs.Classify(err)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := u.unpack(cfg); err != nil {
		return errors.Join(err, vfs.Classify(u.undo()))
	}
	return nil
}

// unpacker is a FileWriter that fills a directory. It keeps the format file
// in memory, and restoringMark in its place, until all else is durable.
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

// lockEmpty locks an empty directory, and leaves any other as it is.
func (u *unpacker) lockEmpty() (io.Closer, error) {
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
	return vfs.Classify(vfs.WriteFile(u.fsys, filepath.Join(u.dir, formatFile), []byte(restoringMark)))
}

func (u *unpacker) unpack(cfg RestoreConfig) error {
	if err := u.mark(); err != nil {
		return err
	}
	err := cfg.Extract(u)
	if err = errors.Join(err, u.closeFile()); err != nil {
		return err
	}
	for _, name := range append([]string{formatFile, checkpointFile}, cfg.Required...) {
		if !u.seen[name] {
			return fmt.Errorf("%w: the backup lacks %s", rillog.ErrCorrupt, name)
		}
	}
	for _, dir := range append(u.subdirs, u.dir) {
		if err := u.fsys.SyncDir(dir); err != nil {
			return vfs.Classify(err)
		}
	}
	if cfg.Finish != nil {
		if err := cfg.Finish(); err != nil {
			return err
		}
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
		if now, _ := vfs.ReadFile(u.fsys, format); string(now) != restoringMark {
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
