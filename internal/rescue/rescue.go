// Package rescue is what the stores offer for checking, saving and repairing
// their data, without that being part of their API.
package rescue

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/rillog/rillog"
)

// Survey is what was found in a closed store, which stays locked until Close.
type Survey interface {
	Case
	// ID is the store's. It is empty if the damage hides what the store holds.
	ID() string
	// Bounds gives a log's start and end, or zeros if it was never written.
	Bounds(name string) (start, end int64)
	// Logs lists the logs that are not being removed.
	Logs() []Log
	// Values visits the values of a log's undamaged records, from an offset on. Each is valid only during its call.
	Values(ctx context.Context, name string, from int64, visit func(value []byte) error) error
}

// Log is one log of a closed store.
type Log struct {
	Name, Owner string
	Start, End  int64
}

// Keys reads a closed coordinator. It gives nil for a key that is not there.
type Keys func(key string) []byte

// Case is the damage in a directory, which stays locked until Close.
type Case interface {
	Damage() []rillog.Damage
	// Partial says that some damage hides what else there may be.
	Partial() bool
	// Repair carries out the remedies, and names the files that it set aside. It may be called once.
	Repair(ctx context.Context) (aside []string, err error)
	Close() error
}

// Amended is a survey whose damage is told differently by the store's user.
type Amended struct {
	Survey
	Found []rillog.Damage
}

// Damage implements Survey.
func (a Amended) Damage() []rillog.Damage { return a.Found }

// Repair implements Survey. It changes nothing if any damage lacks a remedy.
func (a Amended) Repair(ctx context.Context) (aside []string, err error) {
	if i := slices.IndexFunc(a.Found, func(d rillog.Damage) bool { return d.Remedy == "" }); i >= 0 {
		return nil, fmt.Errorf("%w: there is no remedy here for %v", rillog.ErrCorrupt, a.Found[i])
	}
	return a.Survey.Repair(ctx)
}

// Store is an open store.
type Store interface {
	// Snapshot holds every log as it is at one instant. Writes wait only while it is taken.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Scrub reads all of a log, and stops at damage. It rebuilds the damaged
	// indexes of a log that has been opened, and changes nothing in any other.
	Scrub(ctx context.Context, name string, pace func(ctx context.Context, bytes int) error) error
	// Audit checks the store's own files, and looks for records that are no log's.
	// It ends with a new checkpoint, after which nothing depends on the older journal.
	Audit(ctx context.Context) []Finding
	// Owner is that of a log, or empty.
	Owner(name string) string
	// Unlisted looks for directories with records that are no log's.
	Unlisted() []Finding
	// Used is the size of all segments and indexes, the journal and the checkpoint. It does not ask the disk.
	Used() int64
	// Guard puts a gate before every write. With a budget, the journal keeps to a share of it.
	Guard(gate Gate, budget int64)
}

// Finding is damage to a file that is in use, or the reason why it could not be checked.
type Finding struct {
	// Name is that of the file or directory, in its store's directory.
	Name string
	Err  error
	// Mended says that it has been written again from memory.
	Mended bool
}

// Coordinator is an open coordinator that has files of its own.
type Coordinator interface {
	// Scrub checks them all.
	Scrub(ctx context.Context, pace func(ctx context.Context, bytes int) error) []Finding
	// Used is their size. It does not ask the disk.
	Used() int64
}

// Gate may refuse a write of whole batches to the named log.
type Gate func(name string, batches []byte) error

// Snapshot outlasts retention, compaction and the removal of logs, until Close.
type Snapshot interface {
	// Size is the number of bytes in its segments.
	Size() int64
	// Save checks every batch, and gives the files of a cleanly closed store.
	Save(ctx context.Context, to Files) error
	Close()
}

// Files takes one file after another.
type Files interface {
	// Begin starts a file, by a relative path with slashes. Write adds to it.
	Begin(path string) error
	io.Writer
}

// Put gives to a whole file.
func Put(to Files, path string, data []byte) error {
	if err := to.Begin(path); err != nil {
		return err
	}
	_, err := to.Write(data)
	return err
}

// Tree is the open embedded coordinator.
type Tree interface {
	Coordinator
	// Freeze holds off changes while during runs, and returns the one file from
	// which a coordinator opens in that state. It refuses if the tree is shared.
	Freeze(ctx context.Context, during func() error) (name string, data []byte, err error)
	// Anchor is for a tree that was just opened from Freeze's file. It makes the loss of that file show.
	Anchor(ctx context.Context) error
}
