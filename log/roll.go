package log

import (
	"errors"
	"io/fs"
)

// roll seals m's last segment, if it has one, and starts the next.
func (l *Log) roll(m *manifest, now int64) error {
	if last := m.active(); last != nil {
		if err := l.syncActive(); err != nil {
			return err
		}
		l.flushIndex()
		l.syncIndex(l.m.active())
		*last = *l.m.active()
	}
	if err := l.freeSegmentName(m.end()); err != nil {
		return err
	}
	if err := l.createSegment(m.end()); err != nil {
		return err
	}
	m.segments = append(m.segments, newSegment(m.end(), now))
	m.generation++
	return nil
}

func (l *Log) syncActive() error {
	if err := l.flushTail(); err != nil {
		return err
	}
	if err := l.syncInheritedEnd(); err != nil {
		return err
	}
	return l.store.syncFile(l.activePath)
}

func (l *Log) createSegment(base int64) error {
	if len(l.m.segments) == 0 || !l.loaded {
		if err := l.store.fs.Mkdir(l.dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := l.store.syncDir(l.store.dir); err != nil {
			return err
		}
	}
	for _, suffix := range []string{logSuffix, offsetSuffix, timeSuffix} {
		if err := l.touch(l.path(base, suffix)); err != nil {
			return err
		}
	}
	return l.store.syncDir(l.dir)
}

func (l *Log) touch(path string) error {
	f, err := l.store.fs.Create(path)
	if err != nil {
		return err
	}
	return f.Close()
}
