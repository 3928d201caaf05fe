package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/rillog/rillog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script is a handler whose behaviour a test supplies. It serves the versions of a Rillog broker.
type script struct {
	versions advertised
	handle   func(ctx context.Context, from Caller, req kmsg.Request) rillog.Reply
	// open counts the Replies that have not yet returned.
	open atomic.Int64
}

func newScript(handle func(ctx context.Context, from Caller, req kmsg.Request) rillog.Reply) *script {
	s := &script{versions: advertised{}, handle: handle}
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.Metadata, kmsg.Heartbeat, kmsg.JoinGroup, kmsg.ApiVersions} {
		s.versions[key.Int16()] = kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: newestSpoken(key.Request())}
	}
	return s
}

func (s *script) Versions(key int16) (lowest, highest int16, ok bool) {
	return s.versions.Versions(key)
}

func (s *script) Handle(ctx context.Context, from Caller, req kmsg.Request) rillog.Reply {
	if resp, ok := req.ResponseKind().(*kmsg.ApiVersionsResponse); ok {
		for _, k := range s.versions {
			resp.ApiKeys = append(resp.ApiKeys, k)
		}
		return answer(resp)
	}
	reply := s.handle(ctx, from, req)
	s.open.Add(1)
	return func(ctx context.Context) (kmsg.Response, error) {
		defer s.open.Add(-1)
		return reply(ctx)
	}
}

func answer(resp kmsg.Response) rillog.Reply {
	return func(context.Context) (kmsg.Response, error) { return resp, nil }
}

// parkFetches answers all else at once, and a Fetch only when its context ends.
func parkFetches(_ context.Context, _ Caller, req kmsg.Request) rillog.Reply {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		if req.Acks == 0 {
			return answer(nil)
		}
	case *kmsg.FetchRequest:
		return func(ctx context.Context) (kmsg.Response, error) {
			<-ctx.Done()
			return req.ResponseKind(), nil
		}
	}
	return answer(req.ResponseKind())
}

// pipes is a listener in memory, so that tests can run on fake time.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "broker"} }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) dial(ctx context.Context, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// rig is a server with a client's dialer, inside a synctest bubble.
type rig struct {
	t      *testing.T
	pipes  *pipes
	server *Server
	remote *Remote
	log    bytes.Buffer
}

// newRig checks at the end that every Reply was called and all memory given back.
func newRig(t *testing.T, handler *script, limits Limits) *rig {
	r := &rig{t: t, pipes: newPipes()}
	var err error
	r.server, err = Serve(t.Context(), r.pipes, handler, limits, slog.New(slog.NewTextHandler(&r.log, nil)))
	require.NoError(t, err)
	r.remote = NewRemote(t.Context(), r.pipes.dial, []string{"broker"}, 0)
	ctx := context.WithoutCancel(t.Context())
	t.Cleanup(func() {
		assert.NoError(t, r.remote.Close(ctx))
		assert.NoError(t, r.server.Close(ctx))
		assert.Zero(t, handler.open.Load(), "Replies that were not called once")
		assert.Zero(t, r.server.budget.used)
		assert.Empty(t, r.server.budget.waiters)
	})
	return r
}

func (r *rig) link() rillog.Link {
	link, err := r.remote.Dial(r.t.Context(), r.remote.Seeds()[0], "test")
	require.NoError(r.t, err)
	return link
}

// raw connects and writes in the background, for as long as the server reads.
func (r *rig) raw(data ...[]byte) net.Conn {
	conn, err := r.pipes.dial(r.t.Context(), "")
	require.NoError(r.t, err)
	go func() {
		for _, d := range data {
			if _, err := conn.Write(d); err != nil {
				return
			}
		}
	}()
	synctest.Wait()
	return conn
}

func (r *rig) heldBytes() int64 {
	r.server.budget.mu.Lock()
	defer r.server.budget.mu.Unlock()
	return r.server.budget.used
}

func roundTrip(ctx context.Context, link rillog.Link, req kmsg.Request) (kmsg.Response, error) {
	reply, err := link.Send(ctx, req)
	if err != nil {
		return nil, err
	}
	return reply(ctx)
}

func frameOf(req kmsg.Request, version int16, id int32) []byte {
	req.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("raw")).AppendRequest(nil, req, id)
}

func withSize(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

func readFrame(t *testing.T, conn net.Conn) (id int32, rest []byte) {
	var size uint32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	require.NoError(t, err)
	return int32(binary.BigEndian.Uint32(frame)), frame[4:]
}

func requireHungUp(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func produce(acks int16, records []byte) *kmsg.ProduceRequest {
	req := kmsg.NewPtrProduceRequest()
	req.Acks = acks
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
	return req
}

func fetched(version int16, batches ...[]byte) *kmsg.FetchResponse {
	resp, topic := kmsg.NewPtrFetchResponse(), kmsg.NewFetchResponseTopic()
	resp.Version, topic.Topic = version, "t"
	for i, b := range batches {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.RecordBatches = int32(i), b
		topic.Partitions = append(topic.Partitions, p)
	}
	resp.Topics = append(resp.Topics, topic)
	return resp
}
