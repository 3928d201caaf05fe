package wire

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errcode"
)

// SetCredentials makes d connect with the credentials. Call it before d is used.
func (d *Remote) SetCredentials(c rillog.Credentials) { d.credentials = c }

// SetCredentials makes d connect to other brokers with the credentials. Call it before d is used.
func (d *Local) SetCredentials(c rillog.Credentials) { d.peers.SetCredentials(c) }

// minLoginInterval is the least time that Kafka allows between two logins on a connection.
const minLoginInterval = time.Second

// logIn needs writeLock: a broker takes no other request in the middle of a login.
func (l *remoteLink) logIn(ctx context.Context) error {
	login := l.owner.credentials
	send := func(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
		if err := negotiate(req, l.versions); err != nil {
			return nil, err
		}
		return l.sendLocked(ctx, req)
	}
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, send, &kmsg.SASLHandshakeRequest{Mechanism: login.Mechanism})
	switch {
	case err != nil:
		return err
	case offer.ErrorCode == errcode.Of(rillog.ErrUnsupportedSASLMechanism):
		return fmt.Errorf("%w: %s offers %s, and not %s", rillog.ErrAuthenticationFailed, l.addr, strings.Join(offer.SupportedMechanisms, ", "), login.Mechanism)
	case offer.ErrorCode != 0:
		return fmt.Errorf("%w: %s does not use SASL", rillog.ErrAuthenticationFailed, l.addr)
	}
	var session time.Duration
	err = login.LogIn(func(toSend []byte) ([]byte, error) {
		resp, err := exchange[*kmsg.SASLAuthenticateResponse](ctx, send, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: toSend})
		if err != nil {
			return nil, err
		}
		session = time.Duration(min(resp.SessionLifetimeMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
		return resp.SASLAuthBytes, errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("log in to %s: %w", l.addr, err)
	}
	if l.loggedInAt, l.logInAt = time.Now(), (time.Time{}); session > 0 {
		// The other half is for requests to reach the broker, which hangs up on one that is late (KIP-368).
		l.logInAt = l.loggedInAt.Add(session / 2)
	}
	return nil
}

// logInAgain takes over writeLock from a sender. It runs by itself, so that a
// sender that gives up does not leave the connection halfway through a login.
func (l *remoteLink) logInAgain() {
	defer l.unlock()
	chans.Sleep(l.lifetime, minLoginInterval-time.Since(l.loggedInAt))
	if err := l.logIn(l.lifetime); err != nil {
		// Whether the refusal is final shows on the next connection.
		l.fail(l.broken(errors.New(err.Error())))
	}
}

// LoginRequired asks a broker, on a link without a login, whether it needs one.
// Otherwise such a broker just hangs up at the first request. The link is then spent.
func LoginRequired(ctx context.Context, link rillog.Link) (mechanisms []string) {
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, link.Send, &kmsg.SASLHandshakeRequest{})
	if err != nil || offer.ErrorCode != errcode.Of(rillog.ErrUnsupportedSASLMechanism) {
		return nil
	}
	return offer.SupportedMechanisms
}

func exchange[R kmsg.Response](ctx context.Context, send func(context.Context, kmsg.Request) (rillog.Reply, error), req kmsg.Request) (typed R, err error) {
	reply, err := send(ctx, req)
	if err != nil {
		return typed, err
	}
	resp, err := reply(ctx)
	if err != nil {
		return typed, err
	}
	typed, ok := resp.(R)
	if !ok {
		return typed, fmt.Errorf("%w: %T answers %s", errMalformed, resp, kmsg.NameForKey(req.Key()))
	}
	return typed, nil
}
