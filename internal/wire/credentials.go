package wire

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// SetCredentials makes d connect with the credentials. Call it before d is used.
func (d *Remote) SetCredentials(c rillog.Credentials) { d.credentials = c }

// SetCredentials makes d connect to other brokers with the credentials. Call it before d is used.
func (d *Local) SetCredentials(c rillog.Credentials) { d.peers.SetCredentials(c) }

func logIn(ctx context.Context, l *remoteLink, login rillog.Credentials) error {
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, l, &kmsg.SASLHandshakeRequest{Mechanism: login.Mechanism})
	switch {
	case err != nil:
		return err
	case offer.ErrorCode == errcode.Of(rillog.ErrUnsupportedSASLMechanism):
		return fmt.Errorf("%w: %s offers %s, and not %s", rillog.ErrAuthenticationFailed, l.addr, strings.Join(offer.SupportedMechanisms, ", "), login.Mechanism)
	case offer.ErrorCode != 0:
		return fmt.Errorf("%w: %s does not use SASL", rillog.ErrAuthenticationFailed, l.addr)
	}
	err = login.LogIn(func(toSend []byte) ([]byte, error) {
		resp, err := exchange[*kmsg.SASLAuthenticateResponse](ctx, l, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: toSend})
		if err != nil {
			return nil, err
		}
		return resp.SASLAuthBytes, errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("log in to %s: %w", l.addr, err)
	}
	return nil
}

// LoginRequired asks a broker, on a link without a login, whether it needs one.
// Otherwise such a broker just hangs up at the first request. The link is then spent.
func LoginRequired(ctx context.Context, link rillog.Link) (mechanisms []string) {
	offer, err := exchange[*kmsg.SASLHandshakeResponse](ctx, link, &kmsg.SASLHandshakeRequest{})
	if err != nil || offer.ErrorCode != errcode.Of(rillog.ErrUnsupportedSASLMechanism) {
		return nil
	}
	return offer.SupportedMechanisms
}

func exchange[R kmsg.Response](ctx context.Context, link rillog.Link, req kmsg.Request) (typed R, err error) {
	reply, err := link.Send(ctx, req)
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
