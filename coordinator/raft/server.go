package raft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// maxConnections bounds those served at once. More wait in the listener.
const maxConnections = 1024

func (c *Coordinator) accept() {
	slots := make(semaphore, maxConnections)
	for slots.acquire(c.life) == nil {
		conn, err := c.cfg.Listener.Accept()
		if err != nil {
			slots.release()
			if errors.Is(err, net.ErrClosed) {
				c.fail(fmt.Errorf("%w: its listener: %w", rillog.ErrClosed, err))
			}
			chans.Sleep(c.life, c.cfg.retryPause())
			continue
		}
		c.tasks.Go(func() {
			defer slots.release()
			defer conn.Close() //nolint:errcheck // every reply has been written or given up
			defer context.AfterFunc(c.life, func() { _ = conn.Close() })()
			admitted, err := c.door.admit(c.life, conn)
			if err != nil {
				if c.life.Err() == nil && !errors.Is(err, io.EOF) {
					c.cfg.Logger.Warn("raft node refused a connection", "client", conn.RemoteAddr(), "reason", err)
				}
				return
			}
			for c.serve(admitted) == nil {
			}
		})
	}
}

// serve answers one request.
func (c *Coordinator) serve(conn net.Conn) error {
	if err := allow(conn, 2*c.cfg.SessionTimeout); err != nil {
		return err
	}
	req, err := readFrame[request](conn)
	if err != nil {
		return err
	}
	got, refusal := c.screen(req)
	if req.Snapshot != nil {
		if req.snapshot, err = c.readSnapshot(conn, req.Snapshot.Size, refusal == nil); err != nil {
			return err
		}
	}
	if err = refusal; err == nil && got.Status == nil {
		ctx, cancel := context.WithTimeout(c.life, c.cfg.SessionTimeout)
		defer cancel()
		switch {
		case req.Append != nil || req.Vote != nil || req.PreVote != nil || req.Snapshot != nil:
			err = c.receive(ctx, req, got)
		case req.Errand != nil:
			got.Nodes, err = c.runErrand(ctx, req.Errand)
		default:
			got.Outcome = c.currentView().office.answer(ctx, req)
		}
	}
	if err != nil {
		got.Outcome = failure(err)
	}
	// After a fault, the library's answer may promise what was not stored.
	if err := errors.Join(c.life.Err(), allow(conn, c.cfg.SessionTimeout)); err != nil {
		return err
	}
	return writeFrame(conn, got)
}

// screen answers a probe, and refuses what is meant for another node or cluster.
func (c *Coordinator) screen(req *request) (*reply, error) {
	switch cluster := c.disk.stable.cluster(); {
	case req.Probe != nil:
		if req.Probe.Hold == c.run {
			chans.Sleep(c.life, c.cfg.SessionTimeout/2)
		}
		return &reply{Status: c.status()}, nil
	case req.To != c.self.Name:
		return &reply{Stranger: true}, fmt.Errorf("%w: this is node %s", errTryAgain, c.self.Name)
	case req.Cluster == "" || cluster != "" && cluster != req.Cluster:
		return &reply{}, errOtherCluster
	}
	return &reply{}, nil
}

func (c *Coordinator) status() *status {
	s := &status{
		Name: c.self.Name, Cluster: c.disk.stable.cluster(), Founder: c.cfg.founder(), Applied: c.machine.index(),
		Run: c.run, Bereft: c.bereft.Load(), End: c.disk.log.Offsets().End,
	}
	if objection := c.consent.objection(); s.Cluster == "" && objection != "" {
		// The first release knows no Objection, but waits for a peer that names another founder.
		s.Objection, s.Founder = objection, -1
	}
	return s
}

func checkSnapshotSize(size int64) error {
	if size > maxSnapshot {
		return fmt.Errorf("%w: a snapshot of %d bytes, and the limit is %d", rillog.ErrInvalidRequest, size, maxSnapshot)
	}
	return nil
}

func (c *Coordinator) readSnapshot(conn net.Conn, size int64, keep bool) (data []byte, err error) {
	if err := checkSnapshotSize(size); err != nil {
		return nil, err
	}
	for size > 0 {
		if err := allow(conn, c.cfg.SessionTimeout); err != nil {
			return nil, err
		}
		chunk, err := readFrame[[]byte](conn)
		if err != nil {
			return nil, err
		}
		if int64(len(*chunk)) != min(size, snapshotChunk) {
			return nil, fmt.Errorf("%w: a part of a snapshot has %d bytes", rillog.ErrInvalidRequest, len(*chunk))
		}
		if size -= int64(len(*chunk)); keep {
			data = append(data, *chunk...)
		}
	}
	return data, nil
}

// receive hands a call to the library.
func (c *Coordinator) receive(ctx context.Context, req *request, got *reply) (err error) {
	if err := vet(req); err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrInvalidRequest, err)
	}
	if (req.Append != nil || req.Snapshot != nil) && c.disk.stable.cluster() == "" {
		if err := c.disk.stable.bind(req.Cluster, nil); err != nil && !errors.Is(err, errOtherCluster) {
			c.fail(err)
			return err
		}
	}
	if err := c.gate.acquire(ctx); err != nil {
		return err
	}
	defer c.gate.release()
	if cluster := c.disk.stable.cluster(); cluster != "" && cluster != req.Cluster {
		return errOtherCluster
	}
	switch {
	case c.instance == nil:
		err = errTryAgain
	case req.Append != nil:
		got.Append, err = deliver[hraft.AppendEntriesResponse](c, hraft.RPC{Command: req.Append})
	case req.Snapshot != nil:
		got.Snapshot, err = c.install(req.Snapshot, req.snapshot)
	case req.Vote != nil:
		got.Vote, err = deliver[hraft.RequestVoteResponse](c, hraft.RPC{Command: req.Vote})
	default:
		got.PreVote, err = deliver[hraft.RequestPreVoteResponse](c, hraft.RPC{Command: req.PreVote})
	}
	return err
}

// vet checks what the library takes on trust.
func vet(req *request) error {
	if a := req.Append; a != nil {
		last := a.PrevLogEntry
		for _, entry := range a.Entries {
			if last++; entry == nil || entry.Index != last || len(entry.Data) > maxCommand {
				return fmt.Errorf("entry %d is missing or too large", last)
			}
			if err := checkEntry(entry); err != nil {
				return err
			}
			entry.AppendedAt = time.Time{}
		}
		// The library would commit up to the end of its log, which beyond
		// these entries may differ from the leader's.
		a.LeaderCommitIndex = min(a.LeaderCommitIndex, last)
	} else if s := req.Snapshot; s != nil {
		if s.SnapshotVersion != hraft.SnapshotVersionMax {
			return fmt.Errorf("snapshot version %d", s.SnapshotVersion)
		}
		_, badNodes := decodeNodes(s.Configuration)
		_, badState := unseal[storedState](req.snapshot)
		return errors.Join(badNodes, badState)
	}
	return nil
}

func deliver[R any](c *Coordinator, rpc hraft.RPC) (*R, error) {
	answers := make(chan hraft.RPCResponse, 1)
	rpc.RespChan = answers
	select {
	case c.instance.transport.incoming <- rpc:
	case <-c.life.Done():
		return nil, context.Cause(c.life)
	}
	select {
	case answer := <-answers:
		resp, _ := answer.Response.(*R) // nil with an error
		return resp, answer.Error
	case <-c.life.Done():
		return nil, context.Cause(c.life)
	}
}

func (c *Coordinator) install(req *hraft.InstallSnapshotRequest, data []byte) (*hraft.InstallSnapshotResponse, error) {
	// A snapshot that is late or repeated must not wipe the entries after it,
	// which the leader may have counted.
	held, err := c.disk.holds(req.LastLogIndex, req.LastLogTerm)
	if err != nil {
		c.fail(err)
		return nil, err
	}
	if held || req.LastLogIndex <= c.disk.snapshots.latest().Index {
		term := c.disk.stable.term()
		return &hraft.InstallSnapshotResponse{Term: term, Success: term <= req.Term}, nil
	}
	resp, err := deliver[hraft.InstallSnapshotResponse](c, hraft.RPC{Command: req, Reader: bytes.NewReader(data)})
	if err != nil || !resp.Success {
		return resp, err
	}
	c.stop()
	if err := c.start(false); err != nil {
		c.fail(err)
		return nil, err
	}
	return resp, nil
}
