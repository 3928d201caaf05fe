package peer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

const (
	clientID = "rillog-peer"
	// maxIdle is how many unused links to one broker are kept.
	maxIdle = 4
)

// line sends one kind of private request to other brokers. Each call has a link
// to itself, so that none waits behind another. The dialer's Close ends them all.
type line struct {
	key    int16
	self   int32
	dialer rillog.Dialer
	run    string
	serial atomic.Uint64

	mu   sync.Mutex
	idle map[int32][]idleLink
}

type idleLink struct {
	rillog.Link
	to metadata.Broker
}

func newLine(key int16, self int32, dialer rillog.Dialer) *line {
	return &line{key: key, self: self, dialer: dialer, run: rand.Text(), idle: map[int32][]idleLink{}}
}

// errand says where a message goes.
type errand struct {
	op, cluster string
	to          metadata.Broker
	// patience bounds the dial and each piece.
	patience time.Duration
}

// call sends args and decodes the answer into result. If that is lost the error is an
// ErrOutcomeUnknown. A message that did not arrive gives an ErrNetwork, or once
// this broker has closed an ErrClosed.
func (l *line) call(ctx context.Context, e errand, args, result jsonValue) error {
	reflect.ValueOf(result).Elem().SetZero() // of an earlier try
	return l.ask(ctx, e, args, &answer{Result: result})
}

// ask is call, for the whole answer.
func (l *line) ask(ctx context.Context, e errand, args jsonValue, a *answer) error {
	payload, err := json.Marshal(args)
	if err != nil {
		return fmt.Errorf("%w: %s: %w", rillog.ErrInvalidRequest, e.op, err)
	}
	body, err := l.deliver(ctx, e, payload)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, a); err != nil {
		return fmt.Errorf("%w: %w: the answer of broker %d: %w", rillog.ErrOutcomeUnknown, rillog.ErrNetwork, e.to.ID, err)
	}
	return a.Fault.err()
}

// deliver sends a message piece by piece, and returns the answer to the last.
func (l *line) deliver(ctx context.Context, e errand, payload []byte) ([]byte, error) {
	h := header{Op: e.op, Cluster: e.cluster, To: e.to.ID, Directory: e.to.Directory, From: l.self, Run: l.run, Serial: l.serial.Add(1)}
	for {
		piece := payload[h.Offset:min(len(payload), h.Offset+pieceBytes)]
		h.More = h.Offset+len(piece) < len(payload)
		body, err := encodePiece(h, piece)
		if err != nil {
			return nil, err
		}
		resp, sent, err := l.exchange(ctx, e, body)
		switch {
		case err != nil && sent && !h.More:
			return nil, fmt.Errorf("%w: broker %d did not answer: %w", rillog.ErrOutcomeUnknown, e.to.ID, linkFailure(ctx, err))
		case err != nil:
			return nil, fmt.Errorf("reach broker %d: %w", e.to.ID, linkFailure(ctx, err))
		case resp.Err != nil:
			return nil, fmt.Errorf("broker %d: %w", e.to.ID, resp.Err)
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
func (l *line) exchange(ctx context.Context, e errand, body []byte) (_ *wire.PrivateReply, sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	link, reply, err := l.send(ctx, e.to, &wire.Private{Kind: l.key, Body: body})
	if err != nil {
		return nil, false, err
	}
	resp, err := reply(ctx)
	private, ok := resp.(*wire.PrivateReply)
	if err == nil && !ok {
		err = fmt.Errorf("the response is a %T", resp)
	}
	if err != nil || !l.keep(idleLink{link, e.to}) {
		_ = link.Close() // which also cancels the request
	}
	return private, true, err
}

func (l *line) send(ctx context.Context, to metadata.Broker, req *wire.Private) (rillog.Link, rillog.Reply, error) {
	for idle, ok := l.take(to.ID); ok; idle, ok = l.take(to.ID) {
		// A link to an earlier life may be dead without a sign.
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
	link, err := l.dialer.Dial(ctx, node, clientID)
	if err != nil {
		return nil, nil, err
	}
	reply, err := link.Send(ctx, req)
	if err != nil {
		_ = link.Close() // it carries nothing
	}
	return link, reply, err
}

func (l *line) take(id int32) (idleLink, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	links := l.idle[id]
	if len(links) == 0 {
		return idleLink{}, false
	}
	l.idle[id] = links[:len(links)-1]
	return links[len(links)-1], true
}

func (l *line) keep(link idleLink) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	links := l.idle[link.to.ID]
	if len(links) < maxIdle {
		l.idle[link.to.ID] = append(links, link)
	}
	return len(links) < maxIdle
}
