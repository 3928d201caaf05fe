package authn

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
)

var (
	errNoTokens   = fmt.Errorf("%w: the login is with a delegation token, and there is no delegation.token.secret.key", rillog.ErrAuthenticationFailed)
	errTokenEnded = fmt.Errorf("%w: its delegation token has expired", rillog.ErrAuthenticationFailed)
)

// asksForToken reads SCRAM's first message, in which a name's commas are escaped.
func asksForToken(clientFirst string) bool {
	return slices.ContainsFunc(strings.Split(clientFirst, ","), func(field string) bool { return strings.EqualFold(field, secure.TokenExtension) })
}

// lookUpToken hashes the token's password for each login, so that the metadata holds nothing to
// log in with. It does so also for an id that is unknown, which then takes as long.
func (a *Authenticator) lookUpToken(ctx context.Context, id string, s secure.Scram) (acct account, err error) {
	image := a.view.Image()
	switch {
	case a.cfg.Tokens.Secret == "":
		return acct, errNoTokens
	case image.ControllerID == metadata.NoBroker:
		return acct, errNoUsersYet
	}
	token, err := metadata.DecodeToken(image.Shared.All()[metadata.TokenKey(id)])
	if errors.Is(err, rillog.ErrNewerFormat) {
		return acct, err
	}
	acct = account{scram: s, known: err == nil && !token.Expired(time.Now()), tokenOwner: token.Owner, check: a.untilExpired(id)}
	acct.Credential, err = a.hashPassword(ctx, s, base64.StdEncoding.EncodeToString(a.cfg.Tokens.HMAC(id)), a.saltOf(s, id), secure.MinIterations)
	return acct, err
}

// untilExpired gives a check that follows the token's renewals. A connection that sends
// nothing is checked again when the controller removes the token.
func (a *Authenticator) untilExpired(id string) rillog.LoginCheck {
	type decoded struct {
		from  *metadata.Shared
		token metadata.Token
	}
	var latest atomic.Pointer[decoded]
	return func() (<-chan struct{}, error) {
		image, newer := a.view.Watch()
		d := latest.Load()
		if d == nil || d.from != image.Shared {
			token, err := metadata.DecodeToken(image.Shared.All()[metadata.TokenKey(id)])
			if err != nil {
				return nil, errTokenEnded
			}
			d = &decoded{image.Shared, token}
			latest.Store(d)
		}
		if d.token.Expired(time.Now()) {
			return nil, errTokenEnded
		}
		return newer, nil
	}
}
