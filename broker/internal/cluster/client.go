package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/connpool"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

const (
	clientID = "rillog-peer"
	// maxIdle is how many unused links to one broker are kept.
	maxIdle = 4
)

// client sends one kind of private request to other brokers. Each call has a link
// to itself, so that none waits behind another. The dialer's Close ends them all.
type client struct {
	key    int16
	self   int32
	dialer rillog.Dialer
	run    string
	serial atomic.Uint64
	idle   *connpool.Pool[int32, idleLink]
}

type idleLink struct {
	rillog.Link
	to metadata.Broker
}

func newClient(key int16, self int32, dialer rillog.Dialer) *client {
	return &client{key: key, self: self, dialer: dialer, run: rand.Text(), idle: connpool.New[int32, idleLink](maxIdle)}
}

// destination says where a message goes.
type destination struct {
	op, cluster string
	to          metadata.Broker
	// timeout bounds the dial and each piece.
	timeout time.Duration
}

// call sends a message and decodes the response, whose error it also returns. If the
// response is lost the error is an ErrOutcomeUnknown. A message that did not arrive
// gives an ErrNetwork, or once this broker has closed an ErrClosed.
func call[R any](ctx context.Context, c *client, d destination, payload []byte) (resp response[R], err error) {
	body, err := c.deliver(ctx, d, payload)
	if err != nil {
		return resp, err
	}
	if err := json.Unmarshal(body, &resp); err != nil {
		return resp, unreadableResponse(d, err)
	}
	return resp, resp.Err.err()
}

// request makes one try of a controller request.
func (c *client) request(ctx context.Context, d destination, req controller.Request) error {
	d.op = req.Name()
	payload, err := req.MarshalArgs()
	if err != nil {
		return invalid(d.op, err)
	}
	resp, err := call[json.RawMessage](ctx, c, d, payload)
	if len(resp.Result) > 0 {
		if err := req.UnmarshalResult(resp.Result); err != nil {
			return unreadableResponse(d, err)
		}
	}
	return err
}

func unreadableResponse(d destination, err error) error {
	return fmt.Errorf("%w: %w: the answer of broker %d: %w", rillog.ErrOutcomeUnknown, rillog.ErrNetwork, d.to.ID, err)
}

// deliver sends a message piece by piece, and returns the answer to the last.
func (c *client) deliver(ctx context.Context, d destination, payload []byte) ([]byte, error) {
	h := header{Op: d.op, Cluster: d.cluster, To: d.to.ID, Directory: d.to.Directory, From: c.self, Run: c.run, Serial: c.serial.Add(1)}
	for {
		piece := payload[h.Offset:min(len(payload), h.Offset+pieceBytes)]
		h.More = h.Offset+len(piece) < len(payload)
		body, err := encodePiece(h, piece)
		if err != nil {
			return nil, err
		}
		resp, sent, err := c.exchange(ctx, d, body)
		switch {
		case err != nil && sent && !h.More:
			return nil, fmt.Errorf("%w: broker %d did not answer: %w", rillog.ErrOutcomeUnknown, d.to.ID, linkFailure(ctx, err))
		case err != nil:
			return nil, fmt.Errorf("reach broker %d: %w", d.to.ID, linkFailure(ctx, err))
		case resp.Err != nil:
			return nil, fmt.Errorf("broker %d: %w", d.to.ID, resp.Err)
		case h.More:
			h.Offset += len(piece)
			continue
		}
		return resp.Body, nil
	}
}

func linkFailure(ctx context.Context, err error) error {
	switch {
	case errcode.IsAny(err, rillog.ErrClosed, rillog.ErrNetwork):
		return err
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return fmt.Errorf("%w: %w", rillog.ErrNetwork, rillog.ErrTimeout)
	}
	return fmt.Errorf("%w: %w", rillog.ErrNetwork, err)
}

// exchange reports as sent a request that the broker may have got.
func (c *client) exchange(ctx context.Context, d destination, body []byte) (_ *wire.PrivateReply, sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	link, reply, err := c.send(ctx, d.to, &wire.Private{Kind: c.key, Body: body})
	if err != nil {
		return nil, false, err
	}
	resp, err := reply(ctx)
	private, ok := resp.(*wire.PrivateReply)
	if err == nil && !ok {
		err = fmt.Errorf("the response is a %T", resp)
	}
	if err != nil {
		_ = link.Close() // which also cancels the request
	} else {
		c.idle.Put(d.to.ID, idleLink{link, d.to})
	}
	return private, true, err
}

func (c *client) send(ctx context.Context, to metadata.Broker, req *wire.Private) (rillog.Link, rillog.Reply, error) {
	for idle, ok := c.idle.Take(to.ID); ok; idle, ok = c.idle.Take(to.ID) {
		// A link to an earlier run of the broker may be dead without a sign.
		if idle.to == to {
			if reply, err := idle.Send(ctx, req); err == nil {
				return idle.Link, reply, nil
			}
		}
		_ = idle.Close() // it carries nothing
	}
	node := rillog.Node{ID: to.ID}
	if to.Host != "" {
		node.Addr = net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port)))
	}
	link, err := c.dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, nil, err
	}
	reply, err := link.Send(ctx, req)
	if err != nil {
		_ = link.Close() // it carries nothing
	}
	return link, reply, err
}
