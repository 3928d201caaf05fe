package journal

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/rillog/rillog"
)

// Size is the space that the files take.
func (j *Journal) Size() int64 { return j.files[0].size.Load() + j.files[1].size.Load() }

// Check verifies one file of an open journal, to be run without the owner's lock.
type Check struct {
	Path     string
	sequence uint64
	salt     uint64
	// used is 0 for the current file, whose last frame may be half written.
	used int64
}

// Checks covers the commits before the last Switch. Call it once those are synced, and run the checks before Release.
func (j *Journal) Checks() (checks []Check) {
	for _, f := range j.files {
		c := Check{Path: f.path, sequence: f.start.Sequence, salt: j.salt}
		if f != j.current && f.start.Sequence == j.oldest {
			c.used = f.used
		}
		checks = append(checks, c)
	}
	return checks
}

// Run opens the file by name, as Open would. Damage is to its commits, and so ends with Release. An error outlasts that.
func (c Check) Run(fsys rillog.FS) (damage, err error) {
	f, err := fsys.OpenRead(c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", rillog.ErrCorrupt, c.Path)
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if size < max(2*Reserve, c.used) {
		return nil, fmt.Errorf("%w: %s has been cut to %d bytes", rillog.ErrCorrupt, c.Path, size)
	}
	var sound int64
	err = (&Journal{salt: c.salt}).frames(&file{File: f, start: Position{Sequence: c.sequence}}, c.used, func(frame []byte) error {
		sound += int64(len(frame))
		return nil
	})
	if err == nil && sound < c.used {
		damage = fmt.Errorf("%w: %s is damaged at byte %d", rillog.ErrCorrupt, c.Path, sound)
	}
	return damage, err
}
