package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/wire"
)

// longThrottle is a pause long enough to look like a stall.
const longThrottle = 5 * time.Second

// slot holds the link to one broker.
type slot struct {
	dialing chan struct{}
	link    rillog.Link // guarded by Client.mu; nil until dialed and once dropped
	users   int         // guarded by Client.mu; counted only with OneLink
	// throttledUntil is that of the last link dropped, since a new connection is no way around a quota. Guarded by Client.mu.
	throttledUntil time.Time
}

// Link returns the link to a broker, and dials if there is none. It first waits out any
// pause that the broker has asked for. It is for callers that pipeline requests, and call
// it for each. They must Drop a link that fails.
func (c *Client) Link(ctx context.Context, node rillog.Node) (rillog.Link, error) {
	s, link, until := c.slot(node)
	for !until.IsZero() && time.Now().Before(until) {
		if err := c.awaitThrottle(ctx, node, time.Until(until)); err != nil {
			return nil, err
		}
		s, link, until = c.slot(node)
	}
	if link != nil {
		return link, nil
	}
	if err := c.acquire(ctx, s.dialing); err != nil {
		return nil, err
	}
	defer func() { <-s.dialing }()
	if _, link, _ = c.slot(node); link != nil {
		return link, nil
	}
	if err := c.Err(); err != nil {
		return nil, err
	}

	attempt, cancel := context.WithTimeout(ctx, c.opts.RequestTimeout)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	link, err := c.dialer.Dial(attempt, node, c.opts.ClientID)
	if err != nil {
		return nil, c.Classify(ctx, node, err)
	}
	c.mu.Lock()
	open := c.lifetime.Err() == nil
	if open {
		s.link = link
	}
	c.mu.Unlock()
	if !open {
		_ = link.Close() // never used
		return nil, rillog.ErrClosed
	}
	return link, nil
}

func (c *Client) slot(node rillog.Node) (_ *slot, _ rillog.Link, throttledUntil time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.slots[node]
	if s == nil {
		s = &slot{dialing: make(chan struct{}, 1)}
		c.slots[node] = s
	}
	if throttledUntil = wire.ThrottledUntil(s.link); throttledUntil.IsZero() {
		throttledUntil = s.throttledUntil
	}
	return s, s.link, throttledUntil
}

// ThrottledUntil is the end of the latest pause that a broker has asked for, or zero.
// The broker reads no request before then, so that time should count against none.
func (c *Client) ThrottledUntil(node rillog.Node) time.Time {
	_, _, until := c.slot(node)
	return until
}

func (c *Client) awaitThrottle(ctx context.Context, node rillog.Node, pause time.Duration) error {
	level := slog.LevelDebug
	if pause >= longThrottle {
		level = slog.LevelWarn
	}
	c.dialer.Logger().Log(ctx, level, "a broker throttles this client; send less, or raise its quota", "broker", node.ID, "client_id", c.opts.ClientID, "pause", pause)
	return c.Sleep(ctx, pause)
}

// Drop closes a link that has failed, so that the next call dials afresh.
func (c *Client) Drop(node rillog.Node, link rillog.Link) {
	c.mu.Lock()
	s := c.slots[node]
	current := s != nil && s.link == link
	if current {
		if until := wire.ThrottledUntil(link); !until.IsZero() {
			s.throttledUntil = until
		}
		s.link = nil
	}
	c.mu.Unlock()
	if current {
		_ = link.Close() // its failure has been reported already
	}
}

// Classify wraps a link's failure in the rillog error that fits it. Ctx is the
// caller's context, without the time limit of the attempt.
func (c *Client) Classify(ctx context.Context, node rillog.Node, err error) error {
	if closed := c.Err(); closed != nil {
		return closed
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: %w", describe(node), rillog.ErrTimeout)
	}
	if _, ok := errors.AsType[*rillog.Error](err); ok {
		return fmt.Errorf("%s: %w", describe(node), err)
	}
	return fmt.Errorf("%s: %w: %w", describe(node), rillog.ErrNetwork, err)
}

func describe(node rillog.Node) string {
	switch {
	case node.Addr == "":
		return fmt.Sprintf("broker %d", node.ID)
	case node.ID < 0:
		return "broker at " + node.Addr
	}
	return fmt.Sprintf("broker %d at %s", node.ID, node.Addr)
}

// use counts a caller of the link to a broker until release, which closes the other links that have none.
func (c *Client) use(node rillog.Node) (release func()) {
	s, _, _ := c.slot(node)
	c.mu.Lock()
	defer c.mu.Unlock()
	s.users++
	return func() {
		var idle []rillog.Link
		c.mu.Lock()
		s.users--
		for _, other := range c.slots {
			if other != s && other.users == 0 && other.link != nil {
				idle, other.link = append(idle, other.link), nil
			}
		}
		c.mu.Unlock()
		for _, link := range idle {
			_ = link.Close() // nothing is under way on it
		}
	}
}

// exchange sends one request to one broker. Sent reports whether the broker may have got it.
func (c *Client) exchange(ctx, limited context.Context, node rillog.Node, req kmsg.Request) (resp kmsg.Response, sent bool, err error) {
	defer func() {
		if err != nil && limited.Err() != nil {
			err = c.Classify(ctx, node, context.Cause(limited))
		}
	}()
	if c.opts.OneLink {
		defer c.use(node)()
	}
	link, err := c.Link(limited, node)
	if err != nil {
		return nil, false, err
	}
	attempt, cancel := context.WithTimeout(limited, c.opts.RequestTimeout+c.maxWait)
	defer cancel()
	reply, err := link.Send(attempt, req)
	if err == nil {
		sent = true
		if resp, err = reply(attempt); err == nil {
			return resp, true, nil
		}
	}
	// One caller that gives up must not fail the others on a shared link.
	healthy := errors.Is(err, rillog.ErrUnsupportedVersion) || ctx.Err() != nil && (c == c.root || c == c.root.lookups)
	if !healthy {
		c.Drop(node, link)
	}
	return nil, sent, c.Classify(ctx, node, err)
}
