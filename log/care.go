package log

import "sync/atomic"

// care is what the broker has attached to a store.
type care struct {
	// gate may refuse a write.
	gate atomic.Pointer[func(name string, batches []byte) error]
	// keep is set while a snapshot needs the segments' files.
	keep atomic.Pointer[func(path string)]
	// checkpointBytes is the size of the checkpoint's file.
	checkpointBytes atomic.Int64
}

// admit must be called without the token or a mutex.
func (l *Log) admit(batches []byte) error {
	if gate := l.store.care.gate.Load(); gate != nil {
		return (*gate)(l.name, batches)
	}
	return nil
}

// preserve must come before a segment's name is removed or given to another file.
func (s *Store) preserve(path string) {
	if keep := s.care.keep.Load(); keep != nil {
		(*keep)(path)
	}
}
