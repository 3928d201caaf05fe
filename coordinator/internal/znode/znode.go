// Package znode is the part of ZooKeeper's model that the watch logic needs.
// The embedded tree implements it, and a ZooKeeper client can.
package znode

import (
	"context"
	"errors"
	"fmt"
)

// Backend hands out sessions on one tree.
type Backend interface {
	// Connect starts a session. It waits while the tree is out of reach.
	Connect(ctx context.Context) (Session, error)
	// Close ends every session and releases the tree.
	Close(ctx context.Context) error
}

// Session is safe for concurrent use. It never comes back once it has ended:
// from then on calls fail with coordinator.ErrSessionExpired or rillog.ErrClosed.
// Data that it takes or returns must not be changed.
type Session interface {
	// ID is the EphemeralOwner of the session's nodes, and is never 0.
	ID() int64
	// Get reads a node. With watch, and if the node exists, its next change
	// of data or its deletion gives one event.
	Get(ctx context.Context, path string, watch bool) ([]byte, Stat, error)
	// Children lists names in no order. With watch, and if the node exists, the
	// next change to the list or the node's deletion gives one event.
	Children(ctx context.Context, path string, watch bool) ([]string, error)
	// Multi durably applies all the operations, in order, or none. An *OpError
	// says which one was refused. After any error but
	// rillog.ErrOutcomeUnknown, none was applied.
	Multi(ctx context.Context, ops []Op) error
	// Ready receives when there may be events, or the session has ended.
	Ready() <-chan struct{}
	// Events takes the waiting events, without blocking. Watches fire once, so
	// their number bounds the queue and nothing is ever dropped.
	Events() ([]Event, error)
	// Close ends the session, which deletes its ephemeral nodes.
	Close(ctx context.Context) error
}

// Remote is a Session whose calls cross a network.
type Remote interface {
	// MaxInFlight is how many reads are worth making at once.
	MaxInFlight() int
}

// Incremental is a Session that can spare its caller a long list of known children.
type Incremental interface {
	// NewChildren is Children with a watch, but may leave out those that have
	// existed ever since its last call for the path.
	NewChildren(ctx context.Context, path string) ([]string, error)
}

// Stat is what ZooKeeper keeps about a node. A zxid numbers a transaction.
type Stat struct {
	// Czxid created the node, Mzxid last wrote it, and Pzxid last changed its children.
	Czxid, Mzxid, Pzxid int64
	// Ctime and Mtime are in Unix milliseconds.
	Ctime, Mtime int64
	// Version counts writes since creation, Cversion changes to the children,
	// and Aversion changes to the ACL.
	Version, Cversion, Aversion int32
	// EphemeralOwner is the session that the node ends with, or 0.
	EphemeralOwner          int64
	DataLength, NumChildren int32
}

// Kind says what an Op does. The values are stored on disk.
type Kind uint8

// The kinds of operation.
const (
	Create Kind = iota + 1
	Set
	Delete
	Check
	CreateEphemeral
	// CreateSequential and CreateEphemeralSequential append the parent's
	// Cversion to the path, in ten digits. Only the embedded tree has them.
	CreateSequential
	CreateEphemeralSequential
)

// AnyVersion matches every version of a node that exists.
const AnyVersion = -1

// Op is one step of a transaction.
type Op struct {
	Kind Kind
	Path string
	Data []byte
	// Version is what Set, Delete and Check expect the node to have.
	Version int32
}

// EventType says what fired a watch.
type EventType uint8

// The types of event.
const (
	DataChanged EventType = iota + 1
	Deleted
	ChildrenChanged
	Created
)

// Event only means "read again": more may have happened since.
type Event struct {
	Type EventType
	Path string
}

// Reasons to refuse an operation.
var (
	ErrNoNode          = errors.New("node does not exist")
	ErrNodeExists      = errors.New("node exists")
	ErrBadVersion      = errors.New("node has another version")
	ErrNotEmpty        = errors.New("node has children")
	ErrEphemeralParent = errors.New("an ephemeral node cannot have children")
)

// OpError reports the operation that stopped a transaction.
type OpError struct {
	Index int
	Path  string
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("%s: %v", e.Path, e.Err) }
func (e *OpError) Unwrap() error { return e.Err }
