package raft

import (
	"strconv"
	"strings"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog/internal/errcode"
)

// nodeName is a node's id, a slash, and a random part that lasts as long as its
// directory. Raft knows nodes by name, so a node with an emptied disk is a
// stranger: it inherits neither a vote nor the promise to hold any entry.
type nodeName string

// id is -1 for a malformed name.
func (n nodeName) id() int32 {
	number, _, _ := strings.Cut(string(n), "/")
	id, err := strconv.ParseInt(number, 10, 32)
	if err != nil {
		return -1
	}
	return int32(id)
}

type peer struct {
	Name    nodeName `codec:"Name"`
	Address string   `codec:"Address"`
	Voter   bool     `codec:"Voter"`
}

// raftAddress includes the name, because the library records a vote by address
// and refuses two nodes at one address.
func (p peer) raftAddress() hraft.ServerAddress {
	return hraft.ServerAddress(string(p.Name) + "@" + p.Address)
}

func peerAt(address hraft.ServerAddress) peer {
	name, hostPort, _ := strings.Cut(string(address), "@")
	return peer{Name: nodeName(name), Address: hostPort}
}

// request has one of its pointers set. With none, it asks the leader for the
// index that it has applied.
type request struct {
	// Cluster is the name of the node that formed the sender's cluster.
	Cluster nodeName `codec:"Cluster,omitempty"`
	To      nodeName `codec:"To,omitempty"`

	// Any node answers a Probe, whatever Cluster and To say.
	Probe *probe `codec:"Probe,omitempty"`

	Append   *hraft.AppendEntriesRequest   `codec:"Append,omitempty"`
	Vote     *hraft.RequestVoteRequest     `codec:"Vote,omitempty"`
	PreVote  *hraft.RequestPreVoteRequest  `codec:"PreVote,omitempty"`
	Snapshot *hraft.InstallSnapshotRequest `codec:"Snapshot,omitempty"`

	// Only the leader answers these. Each may safely be sent twice.
	Command   *command    `codec:"Command,omitempty"`
	Heartbeat *heartbeat  `codec:"Heartbeat,omitempty"`
	Change    *nodeChange `codec:"Change,omitempty"`

	// Any node of the cluster answers an Errand, by asking the leader.
	Errand *errand `codec:"Errand,omitempty"`

	// snapshot travels in frames of its own.
	snapshot []byte
}

type probe struct {
	// Hold asks the node, if this is its run, to answer late. The caller then
	// has a connection open that breaks the moment the node's process ends.
	Hold string `codec:"Hold,omitempty"`
}

// errand is an operator's call. Without a Change it asks for the nodes.
type errand struct {
	Change *nodeChange `codec:"Change,omitempty"`
}

type heartbeat struct {
	Epoch   int64  `codec:"Epoch"`
	Applied uint64 `codec:"Applied"`
}

type nodeChange struct {
	Node
	Remove bool `codec:"Remove"`
}

type reply struct {
	Outcome outcome `codec:"Outcome"`
	// Stranger says that the receiver is not the node in To.
	Stranger bool `codec:"Stranger,omitempty"`

	Nodes    []Node                         `codec:"Nodes,omitempty"`
	Status   *status                        `codec:"Status,omitempty"`
	Append   *hraft.AppendEntriesResponse   `codec:"Append,omitempty"`
	Vote     *hraft.RequestVoteResponse     `codec:"Vote,omitempty"`
	PreVote  *hraft.RequestPreVoteResponse  `codec:"PreVote,omitempty"`
	Snapshot *hraft.InstallSnapshotResponse `codec:"Snapshot,omitempty"`
}

// status answers a probe.
type status struct {
	Name    nodeName `codec:"Name"`
	Cluster nodeName `codec:"Cluster"`
	Founder int32    `codec:"Founder"`
	Applied uint64   `codec:"Applied"`
	Run     string   `codec:"Run"`
	// Bereft is the term whose leader the node has seen die, or 0.
	Bereft uint64 `codec:"Bereft"`
	// End is the index after the node's last entry.
	End int64 `codec:"End"`
	// Objection says why a node without a cluster will not help to form one.
	Objection string `codec:"Objection,omitempty"`
}

// outcome is an index in the log, or an error in a form that can be stored and sent.
type outcome struct {
	Index   uint64  `codec:"Index,omitempty"`
	Code    int16   `codec:"Code,omitempty"`
	Message *string `codec:"Message,omitempty"`
}

func failure(err error) outcome {
	code, message := errcode.Encode(err)
	return outcome{Code: code, Message: message}
}

func (o outcome) err() error { return errcode.Decode(o.Code, o.Message) }
