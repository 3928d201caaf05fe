package interop

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/test/zkserver"
)

// proxy passes on one request at a time, over all its connections, and each must have a response.
// So while the test holds a request, the client hears nothing from the broker.
type proxy struct {
	addr string
	// passing is locked from a request to its response.
	passing sync.Mutex
	// holdProduce diverts the next Produce request to held.
	holdProduce atomic.Bool
	held        chan *exchange
}

// exchange is a request and its response, each with its length in front.
type exchange struct {
	request, response []byte
	broker            net.Conn
	released          chan struct{}
}

// startBrokerBehindProxy has the broker advertise the proxy. The test's own franz-go clients go around it.
func startBrokerBehindProxy(t *testing.T) (*server, *proxy) {
	t.Helper()
	listener, err := net.Listen("tcp", zkserver.OwnLoopback()+":0")
	require.NoError(t, err)
	context.AfterFunc(t.Context(), func() { _ = listener.Close() })
	p := &proxy{addr: listener.Addr().String(), held: make(chan *exchange, 1)}
	s := startBroker(t, "advertised.listeners=PLAINTEXT://"+p.addr)
	s.franzOptions = []kgo.Opt{kgo.Dialer(func(ctx context.Context, _, _ string) (net.Conn, error) { return dialUntilEnd(ctx, t, s.addr) })}

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { p.serve(t, client, s.addr) })
		}
	})
	return s, p
}

func (p *proxy) serve(t *testing.T, client net.Conn, addr string) {
	defer func() { _ = client.Close() }()
	context.AfterFunc(t.Context(), func() { _ = client.Close() })
	broker, err := dialUntilEnd(t.Context(), t, addr)
	if err != nil {
		return
	}
	defer func() { _ = broker.Close() }()
	for {
		e := &exchange{broker: broker, released: make(chan struct{})}
		if e.request, err = readFrame(client); err != nil || p.pass(t.Context(), e) != nil {
			return
		}
		if _, err := client.Write(e.response); err != nil {
			return
		}
	}
}

func (p *proxy) pass(ctx context.Context, e *exchange) error {
	p.passing.Lock()
	defer p.passing.Unlock()
	if kmsg.Key(binary.BigEndian.Uint16(e.request[4:])) != kmsg.Produce || !p.holdProduce.CompareAndSwap(true, false) {
		return e.forward()
	}
	p.held <- e
	select {
	case <-e.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func readFrame(from io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}

func (e *exchange) forward() (err error) {
	if _, err = e.broker.Write(e.request); err == nil {
		e.response, err = readFrame(e.broker)
	}
	return err
}

// release gives the client the response to a request that was held and forwarded.
func (e *exchange) release() { close(e.released) }

// produced decodes a Produce exchange for one partition.
func (e *exchange) produced(t *testing.T) (b kmsg.RecordBatch, errorCode int16) {
	t.Helper()
	const beforeVersion, beforeResponseTags = 6, 8
	request, response := &kbin.Reader{Src: e.request[beforeVersion:]}, &kbin.Reader{Src: e.response[beforeResponseTags:]}
	req := kmsg.ProduceRequest{Version: request.Int16()}
	resp := kmsg.ProduceResponse{Version: req.Version}
	request.Int32()          // the correlation id
	request.NullableString() // the client id
	if req.IsFlexible() {
		kmsg.SkipTags(request)
		kmsg.SkipTags(response)
	}
	require.NoError(t, req.ReadFrom(request.Src))
	require.NoError(t, resp.ReadFrom(response.Src))
	require.NoError(t, b.ReadFrom(req.Topics[0].Partitions[0].Records))
	return b, resp.Topics[0].Partitions[0].ErrorCode
}
