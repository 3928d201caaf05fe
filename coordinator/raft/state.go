package raft

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
)

// state is what the nodes agree on. Its methods read no clock, and nothing in
// them depends on the order of a map.
type state struct {
	// Index is that of the last entry applied.
	Index uint64 `codec:"Index"`
	Nodes []peer `codec:"Nodes"`
	// Outgoing lists the nodes that have given up their vote for a successor with their id.
	Outgoing []nodeName `codec:"Outgoing,omitempty"`
	// Leader is the runID of the node that logged the last opLead.
	Leader string `codec:"Leader"`

	// Sessions is in order of epoch, which is the index of the join.
	Sessions []registration `codec:"Sessions"`
	// SessionsAt is the index at which Sessions last changed.
	SessionsAt uint64 `codec:"SessionsAt"`

	// Controller is the epoch of the session that holds the controller's lease, or 0 if there is none.
	Controller int64 `codec:"Holder"`
	// Epoch is the controller epoch.
	Epoch int32 `codec:"Epoch"`
	// LastCommits has one element for each of the latest controller epochs, up to Epoch.
	LastCommits []commitResult `codec:"Receipts"`

	Keys map[string]value `codec:"-"`
}

// storedState is a state in a snapshot. Its keys are a list, because the decoder
// lets the values of a map share their bytes.
type storedState struct {
	State   state               `codec:"State"`
	Entries []coordinator.Entry `codec:"Entries"`
}

func (s *state) encode() []byte {
	stored := storedState{State: *s, Entries: make([]coordinator.Entry, 0, len(s.Keys))}
	for _, key := range slices.Sorted(maps.Keys(s.Keys)) {
		stored.Entries = append(stored.Entries, s.entry(key))
	}
	return encodeChecksummed(&stored)
}

func decodeState(data []byte) (*state, error) {
	stored, err := decodeChecksummed[storedState](data)
	if err != nil {
		return nil, err
	}
	s := stored.State
	s.Keys = make(map[string]value, len(stored.Entries))
	for _, e := range stored.Entries {
		s.Keys[e.Key] = value{Data: e.Value, Version: e.Version}
	}
	return &s, nil
}

type registration struct {
	Member coordinator.Member `codec:"Member"`
	Node   nodeName           `codec:"Node"`
	Token  token              `codec:"Token"`
}

// commitResult is the result of the last commit of a term, which makes one at a time. It answers a caller
// whose reply was lost, even after the term.
type commitResult struct {
	Serial  uint64  `codec:"Serial"`
	Outcome outcome `codec:"Outcome"`
}

const maxLastCommits = 64

type value struct {
	Data    []byte
	Version int64
}

// clone shares only what is never changed in place.
func (s *state) clone() *state {
	c := *s
	c.Sessions, c.LastCommits, c.Keys = slices.Clone(s.Sessions), slices.Clone(s.LastCommits), maps.Clone(s.Keys)
	return &c
}

func (s *state) apply(index uint64, cmd *command) outcome {
	s.Index = index
	result := outcome{Index: index}
	switch cmd.Op {
	case opLead:
		s.lead(cmd.Proposal.Run)
	case opJoin:
		result = s.join(cmd)
	case opEnd:
		s.end(func(r registration) bool { return slices.Contains(cmd.Sessions, r.Member.Epoch) })
	case opCommit:
		result = s.commit(cmd)
	case opResign:
		if cmd.Epoch == s.Epoch {
			s.Controller = 0
		}
	}
	s.elect()
	return result
}

func (s *state) setNodes(index uint64, nodes []peer) {
	var outgoing []nodeName
	for _, p := range nodes {
		voted := slices.Contains(s.Outgoing, p.Name) || slices.ContainsFunc(s.Nodes, func(q peer) bool { return q.Name == p.Name && q.Voter })
		succeeded := slices.ContainsFunc(nodes, func(q peer) bool { return q.Name != p.Name && q.Name.id() == p.Name.id() })
		if voted && succeeded && !p.Voter {
			outgoing = append(outgoing, p.Name)
		}
	}
	s.Index, s.Nodes, s.Outgoing = index, nodes, outgoing
	s.end(func(r registration) bool { return !s.hasNode(r.Node) })
	s.elect()
}

// hasVote reports whether a node with the id votes, or is owed the vote of the one that it replaces.
func (s *state) hasVote(id int32) bool {
	return slices.ContainsFunc(s.Nodes, func(p peer) bool { return p.Name.id() == id && (p.Voter || slices.Contains(s.Outgoing, p.Name)) })
}

func (s *state) hasNode(name nodeName) bool {
	return slices.ContainsFunc(s.Nodes, func(p peer) bool { return p.Name == name })
}

func (s *state) session(epoch int64) (registration, bool) {
	return s.find(func(r registration) bool { return r.Member.Epoch == epoch })
}

func (s *state) find(match func(registration) bool) (registration, bool) {
	if i := slices.IndexFunc(s.Sessions, match); i >= 0 {
		return s.Sessions[i], true
	}
	return registration{}, false
}

func (s *state) onLeader(r registration) bool { return r.Token.Run == s.Leader }

// lead takes the lease from a controller on the last leader, which has most
// likely failed, without waiting for its session to expire.
func (s *state) lead(run string) {
	holder, held := s.session(s.Controller)
	onOldLeader := held && s.onLeader(holder) && run != s.Leader
	s.Leader = run
	if _, hasCandidate := s.find(s.onLeader); onOldLeader && hasCandidate {
		s.Controller = 0
	}
	if len(s.Nodes) == 1 {
		// The only node has restarted, so its earlier sessions are dead.
		s.end(func(r registration) bool { return !s.onLeader(r) })
	}
}

// elect gives a vacant lease to a member on the leader, whose commits need no
// further hop, or else to the member that joined last.
func (s *state) elect() {
	if s.Controller != 0 || len(s.Sessions) == 0 {
		return
	}
	winner, ok := s.find(s.onLeader)
	if !ok {
		winner = s.Sessions[len(s.Sessions)-1]
	}
	s.Controller = winner.Member.Epoch
	s.Epoch++
	s.LastCommits = append(s.LastCommits[max(0, len(s.LastCommits)+1-maxLastCommits):], commitResult{})
}

func (s *state) join(cmd *command) outcome {
	if !s.hasNode(cmd.Node) {
		return failure(fmt.Errorf("%w: node %d is not in the cluster", errTryAgain, cmd.Node.id()))
	}
	if held, ok := s.find(func(r registration) bool { return r.Member.ID == cmd.Member.ID }); ok {
		sameDirectory := held.Member.Directory != "" && held.Member.Directory == cmd.Member.Directory
		replacedNode := held.Node != cmd.Node && held.Node.id() == cmd.Node.id()
		overtaken := held.Token.Run == cmd.Token.Run && held.Token.Serial > cmd.Token.Serial
		switch {
		case held.Token == cmd.Token:
			return outcome{Index: uint64(held.Member.Epoch)}
		case overtaken || !sameDirectory && !replacedNode:
			return failure(fmt.Errorf("%w: its holder has the data directory %q", coordinator.ErrDuplicateMember, held.Member.Directory))
		}
		s.end(func(r registration) bool { return r == held })
	}
	r := registration{Member: cmd.Member, Node: cmd.Node, Token: cmd.Token}
	r.Member.Epoch = int64(s.Index)
	s.Sessions, s.SessionsAt = append(s.Sessions, r), s.Index
	return outcome{Index: s.Index}
}

func (s *state) end(match func(registration) bool) {
	before := len(s.Sessions)
	if s.Sessions = slices.DeleteFunc(s.Sessions, match); len(s.Sessions) != before {
		s.SessionsAt = s.Index
	}
	if _, ok := s.session(s.Controller); !ok {
		s.Controller = 0
	}
}

func (s *state) commit(cmd *command) outcome {
	age := int64(s.Epoch) - int64(cmd.Epoch)
	if age < 0 || age >= int64(len(s.LastCommits)) {
		return failure(fmt.Errorf("%w: epoch %d", errEpochTooOld, cmd.Epoch))
	}
	last := &s.LastCommits[len(s.LastCommits)-1-int(age)]
	switch {
	case cmd.Token.Serial == last.Serial:
		return last.Outcome
	case age > 0 || s.Controller == 0:
		return failure(fmt.Errorf("%w: epoch %d is over", coordinator.ErrFenced, cmd.Epoch))
	case cmd.Token.Serial < last.Serial:
		return failure(fmt.Errorf("%w: a later commit came first", rillog.ErrInvalidRequest))
	}
	*last = commitResult{Serial: cmd.Token.Serial, Outcome: s.write(cmd.Changes)}
	return last.Outcome
}

func (s *state) write(changes []coordinator.Change) outcome {
	for _, c := range changes {
		if has := s.Keys[c.Key].Version; c.Version != coordinator.AnyVersion && c.Version != has {
			return failure(fmt.Errorf("%w: %s has version %d, not %d", coordinator.ErrConflict, c.Key, has, c.Version))
		}
	}
	for _, c := range changes {
		if len(c.Value) == 0 {
			delete(s.Keys, c.Key)
		} else {
			s.Keys[c.Key] = value{Data: c.Value, Version: s.Keys[c.Key].Version + 1}
		}
	}
	return outcome{Index: s.Index}
}

func (s *state) members() []coordinator.Member {
	members := make([]coordinator.Member, len(s.Sessions))
	for i, r := range s.Sessions {
		members[i] = r.Member
	}
	slices.SortFunc(members, func(a, b coordinator.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

func (s *state) entry(key string) coordinator.Entry {
	v := s.Keys[key]
	return coordinator.Entry{Key: key, Value: v.Data, Version: v.Version}
}
