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

// wakeSequence is the Sequence of a request that only ends the wait of another.
const wakeSequence = -1

// fetchReport is what a follower tells its leader about one partition.
type fetchReport struct {
	// Slot stands for the partition, in one leader epoch.
	Slot int32
	Kind reportKind
	// Replica is sent only with reportAttach.
	Replica partition.Ref
	// Position is sent with reportAttach and reportAdvance.
	Position partition.Position
	// Refusal is sent only with reportRefuseTruncate.
	Refusal partition.TruncateRefusal
	// Probe is sent only with reportConfirm.
	Probe int64
}

// reportKind says what a fetchReport does to its slot.
type reportKind int8

// The kinds of report.
const (
	reportAttach reportKind = iota
	reportAdvance
	reportLeave
	// reportWriteFailed is reportLeave by a follower that cannot write, and need not be waited for.
	reportWriteFailed
	// reportRefuseTruncate is reportLeave by a follower that will not carry out an ActionTruncate. It needs feature level 2.
	reportRefuseTruncate
	// reportFull has no slot. It is in every fetch of a follower that refuses ordinary writes, and needs feature level 2.
	reportFull
	// reportConfirm answers an ActionProbe, and leaves its slot as it is.
	reportConfirm
)
