package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
	"github.com/rillog/rillog/internal/errcode"
)

// The limits of a connection that has not authenticated.
const (
	preLoginBytes    = 16 << 10
	preLoginRequests = 8
	loginTimeout     = 10 * time.Second
	// spareLoginTimeout replaces spareTimeout where a connection must get through TLS and SASL first.
	spareLoginTimeout = 3 * time.Second
	// authFailureDelay slows the guessing of passwords.
	authFailureDelay = 100 * time.Millisecond
)

var errLoginTimeout = fmt.Errorf("it did not authenticate within %v", loginTimeout)

// authenticate runs before the connection's first ordinary request, and sets c.from.
func (c *serverConn) authenticate(authn rillog.Authenticator) (err error) {
	defer recoverPanic(&err)
	defer time.AfterFunc(loginTimeout, func() { c.end(errLoginTimeout) }).Stop()
	secured, who, err := authn.Handshake(c.lifetime, c.conn)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %w", errHungUp, err) // a check that the port is open
	} else if err != nil {
		c.delayAuthFailure() // closing at once could cut off the alert that says why
		return err
	}
	c.conn = secured
	c.reader.Reset(secured)
	if len(authn.Mechanisms()) > 0 {
		if who, err = c.logIn(authn); err != nil {
			return err
		}
	}
	c.peer, c.check = who.Peer, who.Check
	c.from.Principal, c.from.Canonical, c.from.Peer, c.from.ByToken = who.Principal, who.Canonical, who.Peer, who.ByToken
	if c.spareTimer != nil && !c.peer {
		return errTooMany
	}
	return nil
}

func (c *serverConn) logIn(authn rillog.Authenticator) (who *rillog.Identity, err error) {
	var login rillog.SASLStep
	for range preLoginRequests {
		req, id, err := c.readPreLogin()
		if err != nil {
			return nil, err
		}
		var resp kmsg.Response
		var refusal error
		switch req := req.(type) {
		case *kmsg.ApiVersionsRequest:
			if resp, err = c.versionsFor(req)(c.lifetime); err != nil {
				return nil, err
			}
		case *kmsg.SASLHandshakeRequest:
			if login != nil {
				refusal = rillog.ErrIllegalSASLState
			} else if !slices.Contains(authn.Mechanisms(), req.Mechanism) {
				refusal = fmt.Errorf("%w: %.40q", rillog.ErrUnsupportedSASLMechanism, req.Mechanism)
			}
			resp = &kmsg.SASLHandshakeResponse{Version: req.Version, ErrorCode: errcode.Of(refusal), SupportedMechanisms: authn.Mechanisms()}
			if refusal != nil {
				break
			}
			if login = authn.Begin(req.Mechanism); req.Version == 0 {
				return c.logInWithoutHeaders(id, resp, login)
			}
		case *kmsg.SASLAuthenticateRequest:
			out := &kmsg.SASLAuthenticateResponse{Version: req.Version}
			if refusal = rillog.ErrIllegalSASLState; login != nil {
				out.SASLAuthBytes, who, refusal = c.step(login, req.SASLAuthBytes)
			}
			if out.ErrorCode = errcode.Of(refusal); errors.Is(refusal, rillog.ErrAuthenticationFailed) {
				// The cause is for the log: it says whether the user exists.
				out.ErrorMessage = new("authentication failed: wrong user or password")
			} else if refusal != nil && login != nil {
				return nil, refusal
			}
			resp = out
		}
		if err := c.write(id, resp); refusal != nil || err != nil {
			return nil, errors.Join(refusal, err)
		}
		if who != nil {
			return who, nil
		}
	}
	return nil, fmt.Errorf("%w: no login in %d requests", rillog.ErrIllegalSASLState, preLoginRequests)
}

func (c *serverConn) versionsFor(req *kmsg.ApiVersionsRequest) rillog.Reply {
	if ours := c.server.versions[req.Key()]; req.Version > ours.MaxVersion {
		return offerVersions(ours)
	}
	return c.server.handler.Handle(c.lifetime, c.from, req)
}

// logInWithoutHeaders follows a handshake of version 0, after which messages have a size and no header.
func (c *serverConn) logInWithoutHeaders(id int32, handshake kmsg.Response, login rillog.SASLStep) (who *rillog.Identity, err error) {
	for err = c.write(id, handshake); err == nil && who == nil; {
		var received, toSend []byte
		if received, err = c.readSmallFrame(); err != nil {
			break
		}
		if toSend, who, err = c.step(login, received); err == nil {
			_, err = c.conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(toSend))), toSend...))
		}
	}
	return who, err
}

func (c *serverConn) step(login rillog.SASLStep, received []byte) ([]byte, *rillog.Identity, error) {
	toSend, who, err := login(c.lifetime, received)
	if err != nil {
		c.delayAuthFailure()
		return nil, nil, err
	}
	return toSend, who, nil
}

func (c *serverConn) delayAuthFailure() {
	chans.Sleep(c.lifetime, authFailureDelay)
}

func (c *serverConn) readSmallFrame() ([]byte, error) {
	if err := c.read(c.head[:4]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(c.head[:])
	if size > preLoginBytes {
		return nil, fmt.Errorf("%w: its size is %d, and the limit before a login is %d", errMalformed, size, preLoginBytes)
	}
	frame := make([]byte, size)
	return frame, c.read(frame)
}

// readPreLogin reads a request that may come before a login. An
// ApiVersions that is too new has only its version.
func (c *serverConn) readPreLogin() (req kmsg.Request, id int32, err error) {
	frame, err := c.readSmallFrame()
	if err != nil {
		return nil, 0, err
	}
	if len(frame) < fixedHeader {
		return nil, 0, fmt.Errorf("%w: its size is %d", errMalformed, len(frame))
	}
	key, version := kmsg.Key(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:]))
	kind := KindOf(key.Int16())
	if !kind.Is(BeforeLogin) {
		return nil, 0, fmt.Errorf("%w: %s (key %d) came before a login", rillog.ErrIllegalSASLState, key.Name(), key)
	}
	req, id = kind.newRequest(), int32(binary.BigEndian.Uint32(frame[4:]))
	req.SetVersion(version)
	lowest, highest, served := c.server.versions.Versions(key.Int16())
	if key == kmsg.ApiVersions && version > highest {
		return req, id, nil
	}
	if !served || version < lowest || version > highest {
		return nil, 0, fmt.Errorf("%w: %s version %d", rillog.ErrUnsupportedVersion, key.Name(), version)
	}
	clientID, body, err := splitRequest(frame[fixedHeader:], req.IsFlexible())
	if err == nil {
		c.from.ClientID = string(clientID)
		_, err = c.server.decoder.decode(c.lifetime, req, body)
	}
	return req, id, err
}

// write sends a small response, while the connection has no writer of its own.
func (c *serverConn) write(id int32, resp kmsg.Response) error {
	defer c.encoder.reset(maxKeptResponse)
	c.pieces, _ = c.encoder.frame(id, resp)
	if _, err := c.pieces.WriteTo(c.conn); err != nil {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return nil
}
