package log

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
)

const (
	// crashTailSuffix ends a copy of batches that a crash could have left. It goes when its log is removed.
	crashTailSuffix = ".tail" + vfs.AsideSuffix
	// maxCrashTails is how many of them a log keeps. None is deleted to make room for another.
	maxCrashTails = 4
)

func isCrashTail(e rillog.DirEntry) bool { return strings.HasSuffix(e.Name, crashTailSuffix) }

// unrecorded describes the whole batches that a segment's file has past the log's end.
type unrecorded struct {
	batches int
	// stale says that no crash left them: the manifest is older than the file.
	stale bool
}

// findUnrecorded looks from end, where the log's last batch ends, to the end of the file.
func findUnrecorded(src *segmentReader, m *manifest, end place) (found unrecorded, err error) {
	err = src.wholeBatches(end.position, src.size, func(at int64, b batch.Batch) {
		found.batches++
		// An epoch is committed before its first batch reaches the file. A batch
		// elsewhere with a low offset may be the value of a record in a torn one.
		if int64(b.LeaderEpoch()) != m.lastEpoch() && (at == end.position || b.BaseOffset() >= end.offset) {
			found.stale = true
		}
	})
	return found, err
}

// crossesEnd reports whether a whole batch lies across the log's end, as when the
// segment was cut or compacted after the checkpoint was copied.
func crossesEnd(src *segmentReader, end place) (crosses bool, err error) {
	if src.size <= end.position {
		return false, nil
	}
	// What a crash leaves begins with the next offset, which spares it a reading of the whole segment.
	next := binary.BigEndian.AppendUint64(nil, uint64(end.offset))
	stored, err := src.peek(end.position, int(min(int64(len(next)), src.size-end.position)))
	if err != nil || couldBeTorn(stored, next) {
		return false, err
	}
	err = src.wholeBatches(0, end.position, func(at int64, b batch.Batch) { crosses = at+int64(len(b)) > end.position })
	return crosses, err
}

// couldBeTorn reports whether each stored byte is as it was written, or zero, as a crash leaves them.
func couldBeTorn(stored, written []byte) bool {
	for i, b := range stored {
		if b != 0 && b != written[i] {
			return false
		}
	}
	return true
}

// wholeBatches visits the batches with good checksums that begin from one position up to another, whatever lies between them.
func (s *segmentReader) wholeBatches(from, to int64, visit func(at int64, b batch.Batch)) error {
	for at := from; at < to && at+batch.HeaderSize <= s.size; at++ {
		header, err := s.peek(at, batch.HeaderSize)
		if err != nil {
			return err
		}
		if batch.Legacy(header) { // zeros too, without the cost of an error for each
			continue
		}
		size, invalid := batch.Peek(header)
		if invalid != nil || int64(size) > s.size-at {
			continue
		}
		b, err := s.peek(at, size)
		if err != nil {
			return err
		}
		if batch.Batch(b).Verify() == nil {
			visit(at, b)
			at += int64(size) - 1
		}
	}
	return nil
}

func (l *Log) activeFile(size int64) *segmentReader {
	return &segmentReader{file: segmentFileReader{l.store, l.activePath}, fileSize: size, size: size}
}

// saveUnrecorded copies the file from end on, if that has whole batches. It returns
// false for a crash's tail that there is no room for: a crash must not keep the log from opening.
func (l *Log) saveUnrecorded(file *segmentReader, end place, found unrecorded) (saved bool, err error) {
	if found.batches == 0 {
		return false, nil
	}
	suffix := vfs.AsideSuffix
	if !found.stale {
		suffix = crashTailSuffix
		entries, err := l.listFiles()
		if err != nil || len(slices.DeleteFunc(entries, func(e rillog.DirEntry) bool { return !isCrashTail(e) })) >= maxCrashTails {
			return false, err
		}
	}
	size := file.size - end.position
	path, err := l.copyAside(end.offset, suffix, io.NewSectionReader(file.file, end.position, size))
	switch {
	case vfs.IsFull(err) && found.stale:
		return false, l.errNoRoomAside(size)
	case vfs.IsFull(err):
		return false, nil
	case err != nil:
		return false, err
	case found.stale:
		l.store.logger.Error("set aside batches that are newer than the checkpoint and journal; those may be from an older copy",
			"log", l.name, "offset", end.offset, "batches", found.batches, "path", path)
	default:
		l.store.logger.Warn("set aside batches that no commit records, as a crash leaves them",
			"log", l.name, "offset", end.offset, "batches", found.batches, "path", path)
	}
	return true, nil
}

// errNoRoomAside does not wrap the disk's error, which recovery would pass over.
func (l *Log) errNoRoomAside(size int64) error {
	return fmt.Errorf("%w: %s has batches that are newer than the checkpoint and journal; free %d bytes so that they can be set aside, and start again",
		rillog.ErrDiskFull, l.activePath, size)
}

// saveOverwritten copies the last segment if replaying the tail would write over
// other whole batches, as when the segment was cut or compacted after the journal was copied.
func (l *Log) saveOverwritten(fileSize int64) error {
	tailEnd := l.tailAt + int64(len(l.tail))
	if l.loaded || l.savedActive || fileSize <= l.tailAt {
		return nil
	}
	file := l.activeFile(fileSize)
	stored := make([]byte, min(fileSize, tailEnd)-l.tailAt)
	if _, err := file.file.ReadAt(stored, l.tailAt); err != nil {
		return err
	}
	if couldBeTorn(stored, l.tail) {
		return nil
	}
	overwrites := false
	err := file.wholeBatches(0, tailEnd, func(at int64, b batch.Batch) {
		if at+int64(len(b)) <= l.tailAt {
			return
		}
		// Fields outside the checksum may be damaged, and the journal repairs those.
		if at < l.tailAt || len(l.tail[at-l.tailAt:]) < len(b) || batch.Batch(l.tail[at-l.tailAt:]).Checksum() != b.Checksum() {
			overwrites = true
		}
	})
	if err != nil || !overwrites {
		return err
	}
	return l.saveActive(file)
}

// saveActive sets aside a copy of the whole last segment.
func (l *Log) saveActive(file *segmentReader) error {
	path, err := l.copyAside(l.m.active().base, vfs.AsideSuffix, io.NewSectionReader(file.file, 0, file.size))
	if vfs.IsFull(err) {
		return l.errNoRoomAside(file.size)
	}
	if l.savedActive = err == nil; l.savedActive {
		l.store.logger.Error("set aside a copy of a segment that differs from the checkpoint and journal; those may be from an older copy", "log", l.name, "path", path)
	}
	return err
}

// markIncomplete stores that the log may lack committed records, so that no controller counts on it as a replica.
func (l *Log) markIncomplete() error {
	l.mayHaveLost.Store(true)
	m := l.m.clone()
	m.flags |= flagUnsynced
	return l.commitManifest(m, 0)
}
