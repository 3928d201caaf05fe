package raft

import "github.com/rillog/rillog/coordinator"

type op uint8

const (
	// opBarrier changes nothing. That it commits proves a quorum.
	opBarrier op = iota + 1
	// opLead is a new leader's first command.
	opLead
	opJoin
	// opEnd ends sessions that closed or expired.
	opEnd
	opCommit
	opResign
)

// token identifies one call, however often it is sent. Run is the node's runID.
type token struct {
	Run    string `codec:"Run"`
	Serial uint64 `codec:"Serial"`
}

// command is an entry of the log.
type command struct {
	Op op `codec:"Op"`
	// Proposal is set by the leader, to find who waits for this entry. Token is set by the caller, so that
	// a resent command takes effect once.
	Proposal token `codec:"Ticket"`
	Token    token `codec:"Token"`

	Node     nodeName             `codec:"Node,omitempty"`     // opJoin
	Member   coordinator.Member   `codec:"Member,omitempty"`   // opJoin
	Sessions []int64              `codec:"Sessions,omitempty"` // opEnd, by epoch
	Epoch    int32                `codec:"Epoch,omitempty"`    // opCommit and opResign
	Changes  []coordinator.Change `codec:"Changes,omitempty"`  // opCommit
}
