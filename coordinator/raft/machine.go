package raft

import (
	"context"
	"fmt"
	"io"
	"sync"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
)

// machine applies the log to the state, and wakes whoever waits for that. It is
// a BatchingFSM, since only that kind is given changes of configuration.
type machine struct {
	run  string
	fail func(error)

	mu    sync.Mutex
	state *state
	// broken says that an entry could not be applied, so no later one may be.
	broken bool
	// changed is closed and replaced whenever state changes.
	changed chan struct{}
	// tickets holds the waiting proposals of this run, by serial.
	tickets map[uint64]chan<- outcome
	feeds   map[*feed]struct{}
}

func newMachine(run string, fail func(error)) *machine {
	return &machine{
		run: run, fail: fail, state: &state{Keys: map[string]value{}}, changed: make(chan struct{}),
		tickets: map[uint64]chan<- outcome{}, feeds: map[*feed]struct{}{},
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
	} else if cmd, err = unseal[command](entry.Data); err == nil && (cmd.Op < opBarrier || cmd.Op > opResign) {
		err = fmt.Errorf("%w: command %d", rillog.ErrNewerFormat, cmd.Op)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken = m.broken || err != nil; m.broken {
		return err
	}
	defer m.announce()
	if cmd == nil {
		m.state.setNodes(entry.Index, nodes)
		return nil
	}
	result := m.state.apply(entry.Index, cmd)
	if cmd.Op == opCommit && result.Index == entry.Index {
		for f := range m.feeds {
			f.note(cmd.Changes, len(m.state.Keys))
		}
	}
	m.answer(cmd.Ticket, result)
	return nil
}

func (m *machine) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// expect gives the outcome of the entry with a ticket, until forget is called.
// The library's futures are not used, since they can hang for ever at shutdown.
func (m *machine) expect(serial uint64) (result <-chan outcome, forget func()) {
	ch := make(chan outcome, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tickets[serial] = ch
	return ch, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.tickets, serial)
	}
}

func (m *machine) answer(ticket token, result outcome) {
	if ch, ok := m.tickets[ticket.Serial]; ok && ticket.Run == m.run {
		ch <- result
		delete(m.tickets, ticket.Serial)
	}
}

// refuse answers the proposals that the leader could not store, and so never sent.
func (m *machine) refuse(entries []*hraft.Log, reason error) {
	for _, entry := range entries {
		if cmd, err := unseal[command](entry.Data); err == nil {
			m.mu.Lock()
			m.answer(cmd.Ticket, failure(reason))
			m.mu.Unlock()
		}
	}
}

func (m *machine) subscribe(f *feed) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.feeds[f] = struct{}{}
}

func (m *machine) unsubscribe(f *feed) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.feeds, f)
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

func (m *machine) reach(ctx context.Context, index uint64) error {
	return m.await(ctx, func(s *state) bool { return s.Index >= index })
}

func (m *machine) Snapshot() (hraft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken {
		return nil, rillog.ErrClosed
	}
	return frozen{m.state.clone()}, nil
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
	for f := range m.feeds {
		f.dirty = nil
	}
	m.announce()
	return nil
}

type frozen struct{ state *state }

func (f frozen) Persist(sink hraft.SnapshotSink) error {
	_, err := sink.Write(f.state.encode())
	return err
}

func (frozen) Release() {}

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
