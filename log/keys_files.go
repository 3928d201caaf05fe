package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log/internal/keyindex"
)

// A part's file is BASE.FROM-NEXT.keys, by its segment and its offsets. It is written as BASE.SERIAL.keying.
// Those files are made, renamed and removed only while the log is pinned, or by a file operation.
const (
	keysSuffix   = ".keys"
	keyingSuffix = ".keying"
)

// keyFile is the name of a part's file, parsed.
type keyFile struct{ base, from, next int64 }

func (f keyFile) name() string {
	return segmentFile(f.base, fmt.Sprintf(".%d-%d%s", f.from, f.next, keysSuffix))
}

func parseKeyFile(name string) (f keyFile, ok bool) {
	base, suffix, _ := parseFileName(name)
	if suffix != keysSuffix {
		return f, false
	}
	from, next, _ := strings.Cut(strings.Split(name, ".")[1], "-")
	f.base = base
	f.from, _ = strconv.ParseInt(from, 10, 64) // a bad number does not give the name back
	f.next, _ = strconv.ParseInt(next, 10, 64)
	return f, f.name() == name && f.base <= f.from && f.from < f.next
}

func (p *keyPart) file() keyFile { return keyFile{p.base, p.From, p.Next} }

func (l *Log) keyPath(f keyFile) string { return filepath.Join(l.dir, f.name()) }

// outdates reports whether a file indexes batches that the manifest has cut off or replaced.
func (m *manifest) outdates(name string) bool {
	f, ok := parseKeyFile(name)
	return ok && (f.next > m.end() || m.pendingOp == opSwap && f.base == m.swapped)
}

// removeOutdatedKeys follows the loading of a log that has such files. A power cut may have taken records that they cover.
func (l *Log) removeOutdatedKeys(files []rillog.DirEntry) error {
	files = slices.DeleteFunc(files, func(e rillog.DirEntry) bool { return !l.m.outdates(e.Name) })
	if len(files) == 0 {
		return nil
	}
	if err := l.removeFiles(files); err != nil {
		return err
	}
	return l.store.syncDir(l.dir)
}

// load matches the state with the files, and drops what was in memory. It needs updating, and the log pinned.
func (k *keyIndex) load(at keyBounds) (*keyState, error) {
	l := k.log
	if err := l.store.beginIndexing(); err != nil {
		return nil, err
	}
	defer l.store.indexing.work.Done()
	files, err := l.listKeyFiles()
	if err != nil {
		return nil, err
	}
	// Only this index makes such files, so one that still has its name is as it was.
	known := map[keyFile]*keyPart{}
	for _, p := range k.state.Load().parts {
		if p.run != nil {
			known[p.file()] = p
		}
	}
	var parts []*keyPart
	for _, f := range files {
		if f.next <= at.start || len(parts) > 0 && f.from < parts[len(parts)-1].Next { // a crash leaves the inputs of a merge
			l.removeKeyFile(f)
			continue
		}
		p := known[f]
		if p == nil {
			if p, err = l.openKeyFile(f); isKeyDamage(err) {
				l.discardKeyFile(f, err)
				continue
			} else if err != nil {
				return nil, err
			}
		}
		parts = append(parts, p)
	}
	return k.publish(at.rewrites, parts), nil
}

// listKeyFiles puts a file ahead of those that it covers.
func (l *Log) listKeyFiles() (files []keyFile, _ error) {
	entries, err := l.listFiles()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if f, ok := parseKeyFile(e.Name); ok {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b keyFile) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.next, a.next)) })
	return files, nil
}

var errKeysMismatch = fmt.Errorf("%w, or was made from other records", keyindex.ErrDamaged)

// isKeyDamage reports whether the error of reading a part's file is cured by building it again.
func isKeyDamage(err error) bool {
	return errors.Is(err, keyindex.ErrDamaged) || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist)
}

// openKeyFile needs the log pinned.
func (l *Log) openKeyFile(f keyFile) (*keyPart, error) {
	path := l.keyPath(f)
	size, err := l.store.files.Size(path)
	if err != nil {
		return nil, err
	}
	run, err := keyindex.Open(segmentFileReader{l.store, path}, size)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	i, listed := l.m.find(f.base)
	var v view
	if listed {
		v = l.viewOf(l.m.segments[i])
	}
	l.mu.Unlock()
	if run.From != f.from || run.Next != f.next || run.Next > v.next || run.LastPosition < 0 {
		return nil, errKeysMismatch
	}
	last := make(batch.Batch, batch.HeaderSize)
	size, err = l.header(&v, last, run.LastPosition)
	if errors.Is(err, rillog.ErrCorrupt) || err == nil && (last.Checksum() != run.LastChecksum || last.NextOffset() != run.Next || run.LastPosition+size != run.End) {
		return nil, errKeysMismatch
	}
	return &keyPart{Span: run.Span, base: f.base, segmentPath: v.file, run: run}, err
}

func (l *Log) discardKeyFile(f keyFile, cause error) {
	l.store.logger.Info("rebuilding an index", "file", l.keyPath(f), "cause", cause)
	l.removeKeyFile(f)
}

// removeKeyFile needs the log pinned. A file that stays is passed over, or found damaged again, by the next load.
func (l *Log) removeKeyFile(f keyFile) {
	path := l.keyPath(f)
	l.store.files.Forget(path) // Windows removes no open file
	_ = l.store.fs.Remove(path)
	l.store.files.Forget(path) // a lookup may have opened it in between
}

// discard drops a part that is damaged, so that it is built again. The log must not be pinned.
func (k *keyIndex) discard(ctx context.Context, rewrites int64, p *keyPart, cause error) error {
	if err := k.lock(ctx); err != nil {
		return err
	}
	defer k.unlock()
	if err := k.log.store.beginIndexing(); err != nil {
		return err
	}
	defer k.log.store.indexing.work.Done()
	if err := k.log.pinUnchanged(ctx, rewrites, p.Next); err != nil {
		return err
	}
	defer k.log.unpin()
	if !k.replace([]*keyPart{p}) {
		return errRewritten // it was merged meanwhile, which is why its file is gone
	}
	if p.run != nil {
		k.log.discardKeyFile(p.file(), cause)
	}
	return nil
}

// writtenPart is a part whose file is whole, and has yet to get its name. The store stays open until install.
type writtenPart struct {
	*keyPart
	temp string
}

// writeFile makes the file of a part like p. It syncs it, or a power cut would leave what looks like damage.
func (k *keyIndex) writeFile(ctx context.Context, rewrites int64, p *keyPart, fill func(to io.Writer, file io.ReaderAt) (*keyindex.Run, error)) (w writtenPart, err error) {
	l, s := k.log, k.log.store
	if err := s.beginIndexing(); err != nil {
		return w, err
	}
	defer func() {
		if err != nil {
			s.indexing.work.Done()
		}
	}()
	if err := l.pinUnchanged(ctx, rewrites, p.Next); err != nil {
		return w, err
	}
	w.temp = l.path(p.base, fmt.Sprintf(".%d%s", s.indexing.serial.Add(1), keyingSuffix))
	file, err := s.fs.Create(w.temp)
	if l.unpin(); err != nil {
		return w, err
	}
	run, err := fill(io.NewOffsetWriter(file, 0), segmentFileReader{s, l.keyPath(p.file())})
	if err == nil {
		err = cmp.Or(file.Truncate(run.Size()), file.Sync())
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = s.fs.Remove(w.temp) // else the next opening removes it
		return w, err
	}
	w.keyPart = &keyPart{Span: run.Span, base: p.base, segmentPath: p.segmentPath, run: run}
	return w, nil
}

// install puts a part that was written in the place of those that it was made from. It needs updating.
func (k *keyIndex) install(ctx context.Context, rewrites int64, w writtenPart, old []*keyPart) (err error) {
	l, s := k.log, k.log.store
	defer s.indexing.work.Done()
	defer func() {
		if err != nil {
			_ = s.fs.Remove(w.temp) // else the next opening removes it
		}
	}()
	if err := l.pinUnchanged(ctx, rewrites, w.Next); err != nil {
		return err
	}
	defer l.unpin()
	path := l.keyPath(w.file())
	s.files.Forget(path)
	if err := s.fs.Rename(w.temp, path); err != nil {
		return err
	}
	if !k.replace(old, w.keyPart) {
		l.removeKeyFile(w.file())
		return errRewritten
	}
	for _, p := range old {
		if p.run != nil {
			l.removeKeyFile(p.file())
		}
	}
	return nil
}
