package raft

import (
	"context"
	"fmt"
	"io"
	"sync"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
)

// machine is the Raft FSM. It applies the log to the state, and wakes whoever waits for that. It is a
// BatchingFSM, since only that kind is given changes of configuration.
type machine struct {
	runID string
	fail  func(error)

	mu    sync.Mutex
	state *state
	// broken says that an entry could not be applied, so no later one may be.
	broken bool
	// changed is closed and replaced whenever state changes.
	changed chan struct{}
	// waiters holds a channel for each waiting proposal of this run, by serial.
	waiters     map[uint64]chan<- outcome
	subscribers map[*pendingUpdate]struct{}
}

func newMachine(run string, fail func(error)) *machine {
	return &machine{
		runID: run, fail: fail, state: &state{Keys: map[string]value{}}, changed: make(chan struct{}),
		waiters: map[uint64]chan<- outcome{}, subscribers: map[*pendingUpdate]struct{}{},
	}
}

func (m *machine) Apply(entry *hraft.Log) any { return m.ApplyBatch([]*hraft.Log{entry})[0] }

func (m *machine) ApplyBatch(entries []*hraft.Log) []any {
	for _, entry := range entries {
		if err := m.apply(entry); err != nil {
			m.fail(fmt.Errorf("entry %d: %w", entry.Index, err))
		}
	}
	return make([]any, len(entries))
}

func (m *machine) apply(entry *hraft.Log) (err error) {
	var (
		nodes []peer
		cmd   *command
	)
	if entry.Type == hraft.LogConfiguration {
		nodes, err = decodeNodes(entry.Data)
	} else if cmd, err = decodeChecksummed[command](entry.Data); err == nil && (cmd.Op < opBarrier || cmd.Op > opResign) {
		err = fmt.Errorf("%w: command %d", rillog.ErrNewerFormat, cmd.Op)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken = m.broken || err != nil; m.broken {
		return err
	}
	defer m.notifyChanged()
	if cmd == nil {
		m.state.setNodes(entry.Index, nodes)
		return nil
	}
	result := m.state.apply(entry.Index, cmd)
	if cmd.Op == opCommit && result.Index == entry.Index {
		for f := range m.subscribers {
			f.markChanged(cmd.Changes, len(m.state.Keys))
		}
	}
	m.resolve(cmd.Proposal, result)
	return nil
}

func (m *machine) notifyChanged() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// expect gives the outcome of the entry with a proposal's serial, until forget is called.
// The library's futures are not used, since they can hang for ever at shutdown.
func (m *machine) expect(serial uint64) (result <-chan outcome, forget func()) {
	ch := make(chan outcome, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiters[serial] = ch
	return ch, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.waiters, serial)
	}
}

func (m *machine) resolve(proposal token, result outcome) {
	if ch, ok := m.waiters[proposal.Serial]; ok && proposal.Run == m.runID {
		ch <- result
		delete(m.waiters, proposal.Serial)
	}
}

// reject fails the proposals that the leader could not store, and so never sent.
func (m *machine) reject(entries []*hraft.Log, reason error) {
	for _, entry := range entries {
		if cmd, err := decodeChecksummed[command](entry.Data); err == nil {
			m.mu.Lock()
			m.resolve(cmd.Proposal, failure(reason))
			m.mu.Unlock()
		}
	}
}

func (m *machine) subscribe(f *pendingUpdate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscribers[f] = struct{}{}
}

func (m *machine) unsubscribe(f *pendingUpdate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.subscribers, f)
}

// read calls look, which must be quick, with the lock held. The channel is
// closed at the next change.
func (m *machine) read(look func(*state)) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	look(m.state)
	return m.changed
}

func (m *machine) index() (index uint64) {
	m.read(func(s *state) { index = s.Index })
	return index
}

func (m *machine) nodes() (nodes []peer) {
	m.read(func(s *state) { nodes = s.Nodes })
	return nodes
}

func (m *machine) await(ctx context.Context, holds func(*state) bool) error {
	for {
		var done bool
		changed := m.read(func(s *state) { done = holds(s) })
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (m *machine) awaitIndex(ctx context.Context, index uint64) error {
	return m.await(ctx, func(s *state) bool { return s.Index >= index })
}

func (m *machine) Snapshot() (hraft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken {
		return nil, rillog.ErrClosed
	}
	return fsmSnapshot{m.state.clone()}, nil
}

func (m *machine) Restore(r io.ReadCloser) error {
	data, err := io.ReadAll(r)
	if err == nil {
		err = m.load(data)
	}
	if err != nil {
		m.fail(fmt.Errorf("restore a snapshot: %w", err))
	}
	return err
}

func (m *machine) load(data []byte) error {
	s, err := decodeState(data)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = s
	for f := range m.subscribers {
		f.dirty = nil
	}
	m.notifyChanged()
	return nil
}

type fsmSnapshot struct{ state *state }

func (f fsmSnapshot) Persist(sink hraft.SnapshotSink) error {
	_, err := sink.Write(f.state.encode())
	return err
}

func (fsmSnapshot) Release() {}

// decodeNodes reads a configuration, which the library does only with a panic for an error.
func decodeNodes(data []byte) (nodes []peer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", rillog.ErrCorrupt, cause)
		}
	}()
	for _, server := range hraft.DecodeConfiguration(data).Servers {
		p := peerAt(server.Address)
		p.Voter = server.Suffrage == hraft.Voter
		nodes = append(nodes, p)
	}
	return nodes, nil
}
