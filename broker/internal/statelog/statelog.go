// Package statelog runs a plain state machine on each partition of an internal
// topic that this broker leads: load, decide, append, and reply once committed.
//
// A machine changes its durable state only in Apply, which sees a record only
// after the log has committed it. So memory is never ahead of the log. When the
// outcome of a write is unknown, the machine is thrown away and loaded again, so
// memory is never behind it either.
//
// A machine whose decisions must build on each other within one commit appends and
// applies its records itself, and answers nothing before a write of Appended is done.
package statelog

import (
	"context"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/replica"
)

// Record is one entry of the log. A nil Value removes the key.
type Record struct {
	Key, Value []byte
	// Within is the transaction that the record is part of, with the rest of its write.
	Within *Transaction
	// Ending makes the record a transaction's marker, which has a write to itself.
	Ending *partition.MarkerRequest
	// Appended makes the record, which has a write to itself, stand for those that
	// the machine has appended. Its commit only waits for them.
	Appended *partition.Appended
	// Then, if set on a write's first record, may follow the write's append.
	Then Then
	// Offset is set during the load.
	Offset int64
}

// Then appends what depends on a write to other partitions, so that both share a commit. It is called only if the write
// has a barrier, and beside the machine. So is wait, which follows all the appends of the commit, and precedes its sync and Done.
type Then func(ctx context.Context, after log.Barrier) (wait func())

// Transaction is that of a client for which a machine writes.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Guard is not stored.
	Guard partition.VerificationGuard
}

// Time is a reading of both clocks.
type Time struct {
	// Mono is for deadlines.
	Mono time.Time
	// Wall is for timestamps, in Unix milliseconds. It can jump.
	Wall int64
}

// Steady is what the wall clock would read had it not jumped since an earlier reading.
// Timestamps take the later of the two and expiry the earlier, so that a jump either
// way can only keep things for longer.
func (t Time) Steady(since Time) int64 { return since.Wall + t.Mono.Sub(since.Mono).Milliseconds() }

// Due reports whether a deadline has come. Zero never does.
func (t Time) Due(deadline time.Time) bool { return !deadline.IsZero() && !t.Mono.Before(deadline) }

// Earlier takes zero to mean never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Write is a machine's decision to append records, all or none. One without
// records only waits for the writes before it.
type Write struct {
	Records []Record
	// Done is called in the order of the writes: with nil after the records were
	// applied, or with the reason why they were not written. It is not called if
	// the machine is unloaded first.
	Done func(error)
}

// Machine is the state of one partition. Its methods, the operations given to
// Call and the Done functions of its writes never overlap, and must not block.
type Machine interface {
	// Apply takes a committed record, during the load and afterwards alike.
	Apply(Record) error
	// Start follows the last record of the load.
	Start(Time)
	// Advance moves time on. It precedes every operation and completed write.
	Advance(Time)
	// Deadline is when Advance is next due, or zero for never.
	Deadline() time.Time
	// Writes hands over the writes decided since the last call.
	Writes() []Write
}

// Log is one partition, during one leader epoch.
type Log interface {
	// Replay passes every record to apply, whose argument is only valid during
	// the call, and returns once all of them are committed.
	Replay(ctx context.Context, apply func(Record) error) error
	// Commit appends the writes in order and waits for all of them together. An
	// entry of refused says why that write was not made. With err, any of them
	// may or may not have been.
	Commit(ctx context.Context, writes [][]Record) (refused []error, err error)
}

// Replicas is the partitions on this broker.
type Replicas interface {
	// Observe reports changes in the leadership of a topic's partitions, in order.
	Observe(topic string, changed func(replica.Leadership))
	// Log gives a partition's log, fenced by the leader epoch.
	Log(tp rillog.TopicPartition, leaderEpoch int32) (Log, error)
}
