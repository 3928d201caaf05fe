package replica

import (
	"time"

	"github.com/rillog/rillog/partition"
)

// AppendTo encodes the request.
func (r *fetchRequest) AppendTo(buf []byte) []byte {
	c := codec{buf: buf}
	c.head(r)
	for i := range r.Reports {
		c.report(&r.Reports[i])
	}
	return c.buf
}

// fetchRequest is a follower's fetch. It names only the partitions that have changed
// since the last one of its session.
type fetchRequest struct {
	From partition.BrokerSession
	// Session rises with each that the follower opens. Sequence counts its
	// requests from 0, which opens it and is answered at once.
	Session, Sequence int64
	// MaxWait is how long the leader may wait for something to send.
	MaxWait time.Duration
	// Allowance is what the follower's throttle permits, in bytes, or Unlimited.
	Allowance int
	Reports   []fetchReport
}

// nudgeSequence is the Sequence of a request that only ends the wait of another.
const nudgeSequence = -1

// fetchReport is a follower's word on one partition.
type fetchReport struct {
	// Slot stands for the partition, in one leader epoch.
	Slot int32
	Verb verb
	// Replica is sent only with Attach.
	Replica partition.Ref
	// Position is sent with Attach and Advance.
	Position partition.Position
	// Refusal is sent only with RefuseCut.
	Refusal partition.Refusal
}

// verb says what a Report does to its slot.
type verb int8

// The verbs.
const (
	verbAttach verb = iota
	verbAdvance
	verbLeave
	// verbGiveUp is Leave by a follower that cannot write, and need not be waited for.
	verbGiveUp
	// verbRefuseCut is Leave by a follower that will not carry out a Truncate. It needs Level2.
	verbRefuseCut
)
