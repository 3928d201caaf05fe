package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/pool"
)

const (
	// maxAwaited bounds a link's unanswered requests. Past it, Send waits.
	maxAwaited = 256
	// maxResponse is far above any fetch, and below the first four bytes of
	// HTTP or TLS, read as a size.
	maxResponse = 256 << 20
	// maxKeptRequest is the largest encoding buffer that a link holds on to.
	maxKeptRequest = 4 << 20
)

// remoteLink is one connection to a broker. Senders write their own requests,
// and one goroutine reads the responses.
type remoteLink struct {
	owner    *Remote
	conn     net.Conn
	addr     string
	format   *kmsg.RequestFormatter
	versions advertised

	lifetime context.Context // its cause is why the link ended
	end      context.CancelCauseFunc
	awaited  chan *call // in the order sent
	throttle Throttle

	// writeLock is a semaphore, held while a request is written, and guards the fields below.
	writeLock chan struct{}
	lastID    int32
	encoder   encoder
	pieces    net.Buffers
	// logInAt is when the SASL session must be renewed, or zero if it never ends.
	logInAt, loggedInAt time.Time
}

type call struct {
	id   int32
	body chan []byte // has room for the one response
	// pooled asks for the response in pooled memory, which is set before body is sent.
	pooled bool
	memory *pool.Buffer
}

func newRemoteLink(owner *Remote, conn net.Conn, addr, clientID string) *remoteLink {
	l := &remoteLink{
		owner:     owner,
		conn:      conn,
		addr:      addr,
		format:    kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)),
		awaited:   make(chan *call, maxAwaited),
		writeLock: make(chan struct{}, 1),
	}
	l.lifetime, l.end = context.WithCancelCause(context.Background())
	return l
}

func (l *remoteLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if err := negotiate(req, l.versions); err != nil {
		return nil, err
	}
	return l.send(ctx, req)
}

func (l *remoteLink) send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	if !l.logInAt.IsZero() && !time.Now().Before(l.logInAt) {
		go l.logInAgain() // which unlocks
		if err := l.lock(ctx); err != nil {
			return nil, err
		}
	}
	defer l.unlock()
	return l.sendLocked(ctx, req)
}

// lock takes writeLock, unless the link or ctx has ended.
func (l *remoteLink) lock(ctx context.Context) error {
	select {
	case l.writeLock <- struct{}{}:
		err := l.interrupted(ctx)
		if err != nil {
			l.unlock()
		}
		return err
	case <-l.lifetime.Done():
	case <-ctx.Done():
	}
	return l.interrupted(ctx)
}

func (l *remoteLink) unlock() { <-l.writeLock }

func (l *remoteLink) sendLocked(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	l.lastID++
	reply := noResponse
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c, resp := &call{id: l.lastID, body: make(chan []byte, 1), pooled: KindOf(req.Key()).Is(pooledResponse)}, req.ResponseKind()
		select {
		case l.awaited <- c:
		case <-l.lifetime.Done():
			return nil, l.interrupted(ctx)
		case <-ctx.Done():
			return nil, l.interrupted(ctx)
		}
		reply = func(ctx context.Context) (kmsg.Response, error) { return l.await(ctx, c, resp) }
	}
	if err := l.write(ctx, req); err != nil {
		// The broker drops part of a frame, and nothing can follow one.
		l.fail(l.broken(err))
		return nil, l.interrupted(ctx)
	}
	return reply, nil
}

func noResponse(context.Context) (kmsg.Response, error) { return nil, nil }

// write fails only if part of the frame was not sent.
func (l *remoteLink) write(ctx context.Context, req kmsg.Request) error {
	var size int64
	l.pieces, size = l.encoder.request(l.format, l.lastID, req)
	defer l.encoder.reset(maxKeptRequest)
	if ctx.Done() != nil {
		expired := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			defer close(expired)
			_ = l.conn.SetWriteDeadline(time.Unix(1, 0))
		})
		defer func() {
			if !stop() {
				<-expired
				_ = l.conn.SetWriteDeadline(time.Time{})
			}
		}()
	}
	if n, err := l.pieces.WriteTo(l.conn); n < size {
		return err
	}
	return nil
}

func (l *remoteLink) await(ctx context.Context, c *call, resp kmsg.Response) (kmsg.Response, error) {
	var body []byte
	select {
	case body = <-c.body:
	case <-l.lifetime.Done():
	case <-ctx.Done():
	}
	if body == nil {
		if len(c.body) == 0 {
			return nil, l.interrupted(ctx)
		}
		body = <-c.body
	}
	if err := decodeResponse(body, resp); err != nil {
		l.fail(l.broken(err))
		return nil, l.interrupted(ctx)
	}
	if own, ok := resp.(*PrivateReply); ok {
		own.Memory = c.memory
	}
	l.noteThrottle(resp)
	return resp, nil
}

func (l *remoteLink) readResponses() error {
	r := bufio.NewReaderSize(l.conn, readBufferSize)
	var head [8]byte
	for {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return err
		}
		size, id := binary.BigEndian.Uint32(head[:]), int32(binary.BigEndian.Uint32(head[4:]))
		var c *call
		select {
		case c = <-l.awaited:
		default:
		}
		// Only a broker would give the id that is due.
		switch due := c != nil && c.id == id; {
		case due && size > maxResponse:
			return fmt.Errorf("a response of %d bytes is over the client's limit of %d; ask for less at once", size, maxResponse)
		case size < 4 || size > maxResponse:
			return fmt.Errorf("%w: the response begins %q; is this a plaintext Kafka listener?", errMalformed, head)
		case !due:
			return fmt.Errorf("%w: response %d is out of turn", errMalformed, id)
		}
		// The response will point into body, and belongs to the caller.
		var body []byte
		if c.pooled {
			c.memory = pool.Get(int64(size - 4))
			body = c.memory.Bytes
		} else {
			body = make([]byte, size-4)
		}
		if _, err := io.ReadFull(r, body); err != nil {
			return err
		}
		c.body <- body
	}
}

func (l *remoteLink) broken(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %s closed the connection", rillog.ErrNetwork, l.addr)
	}
	return fmt.Errorf("%w: %s: %w", rillog.ErrNetwork, l.addr, err)
}

// interrupted gives the reason to stop waiting, if any: a closed dialer, else ctx, else a broken link.
func (l *remoteLink) interrupted(ctx context.Context) error {
	if l.owner.lifetime.Err() != nil {
		return errConnClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Cause(l.lifetime)
}

func (l *remoteLink) fail(err error) {
	l.end(err)
	_ = l.conn.Close() // only a second Close fails
}

func (l *remoteLink) Close() error {
	l.fail(errLinkClosed)
	return nil
}
