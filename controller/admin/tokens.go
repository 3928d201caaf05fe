package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
)

// NewToken describes a delegation token to create. The zero value is one for the caller, for as long as the broker allows.
type NewToken struct {
	// Owner is the principal that the token logs in as, such as User:alice. It defaults to
	// the caller's. A caller in the broker's process has none, and must give one.
	Owner string
	// Renewers lists the principals that may renew and expire it, beside its owner.
	Renewers []string
	// MaxLifetime is the longest that renewals can keep it, within the broker's limit.
	MaxLifetime time.Duration
}

// Token is a delegation token: a password for its owner that expires.
type Token struct {
	ID string
	// HMAC is the password, in base64 as Kafka's tools show it.
	HMAC             rillog.Secret
	Owner, Requester string
	Renewers         []string
	// A renewal moves Expires, but not past MaxExpires.
	Issued, Expires, MaxExpires time.Time
}

// Login is for remote.Config. The mechanism is either of SCRAM's.
func (t Token) Login(mechanism rillog.Mechanism) rillog.Login {
	return rillog.Login{Mechanism: mechanism, User: t.ID, Password: t.HMAC, Token: true}
}

// CreateToken makes a delegation token. The answer holds its password, so use TLS.
func (c *Client) CreateToken(ctx context.Context, spec NewToken) (Token, error) {
	req := &kmsg.CreateDelegationTokenRequest{MaxLifetimeMillis: millisOrDefault(spec.MaxLifetime)}
	principals := slices.Clone(spec.Renewers)
	for _, renewer := range spec.Renewers {
		sort, name, _ := strings.Cut(renewer, ":")
		req.Renewers = append(req.Renewers, kmsg.CreateDelegationTokenRequestRenewer{PrincipalType: sort, PrincipalName: name})
	}
	if sort, name, _ := strings.Cut(spec.Owner, ":"); spec.Owner != "" {
		req.OwnerPrincipalType, req.OwnerPrincipalName, principals = &sort, &name, append(principals, spec.Owner)
	}
	return get(ctx, c, "create a delegation token", func(ctx context.Context, s *session) (token Token, err error) {
		if err := secure.CheckPrincipals("it", principals); err != nil {
			return token, fmt.Errorf("%w: %w", rillog.ErrInvalidPrincipalType, err)
		}
		if spec.MaxLifetime < 0 {
			return token, errNegativeTime
		}
		err = change(ctx, s, client.Any(), req, func(r *kmsg.CreateDelegationTokenResponse) error {
			token = tokenIn(kmsg.DescribeDelegationTokenResponseTokenDetail{
				TokenID: r.TokenID, HMAC: r.HMAC, IssueTimestamp: r.IssueTimestamp, ExpiryTimestamp: r.ExpiryTimestamp, MaxTimestamp: r.MaxTimestamp,
				PrincipalType: r.PrincipalType, PrincipalName: r.PrincipalName,
				TokenRequesterPrincipalType: r.TokenRequesterPrincipalType, TokenRequesterPrincipalName: r.TokenRequesterPrincipalName,
			})
			token.Renewers = slices.Clone(spec.Renewers)
			return errcode.Decode(r.ErrorCode, nil)
		})
		if err != nil {
			return token, err
		}
		if spec.Owner != "" && token.Owner != spec.Owner { // before version 3 the request has no owner
			return token, fmt.Errorf("%w: the broker made token %s for %s, not for %s", rillog.ErrUnsupportedVersion, token.ID, token.Owner, spec.Owner)
		}
		s.awaitVisible(ctx, func(ctx context.Context) bool {
			tokens, err := s.listTokens(ctx, token.Owner)
			return err != nil || slices.ContainsFunc(tokens, func(t Token) bool { return t.ID == token.ID })
		})
		return token, nil
	})
}

var errNegativeTime = fmt.Errorf("%w: the time is negative", rillog.ErrInvalidConfig)

// millisOrDefault rounds up, and gives -1 for zero.
func millisOrDefault(d time.Duration) int64 {
	if d == 0 {
		return -1
	}
	return max(1, d.Milliseconds())
}

// RenewToken makes a token last for that long from now, within the broker's limits, and
// returns its new expiry. Zero asks for as long as the broker allows.
func (c *Client) RenewToken(ctx context.Context, hmac rillog.Secret, period time.Duration) (time.Time, error) {
	return get(ctx, c, "renew a delegation token", func(ctx context.Context, s *session) (expires time.Time, err error) {
		req := &kmsg.RenewDelegationTokenRequest{RenewTimeMillis: millisOrDefault(period)}
		if req.HMAC, err = checkTokenChange(hmac, period); err != nil {
			return expires, err
		}
		err = changeIdempotent(ctx, s, client.Any(), req, func(resp *kmsg.RenewDelegationTokenResponse) error {
			expires = time.UnixMilli(resp.ExpiryTimestamp)
			return errcode.Decode(resp.ErrorCode, nil)
		})
		return expires, err
	})
}

// ExpireToken makes a token expire that long from now, or with zero removes it at once.
// On Rillog the connections that have logged in with it end too.
func (c *Client) ExpireToken(ctx context.Context, hmac rillog.Secret, after time.Duration) error {
	return c.do(ctx, "expire a delegation token", func(ctx context.Context, s *session) (err error) {
		req := &kmsg.ExpireDelegationTokenRequest{ExpiryPeriodMillis: millisOrDefault(after)}
		if req.HMAC, err = checkTokenChange(hmac, after); err != nil {
			return err
		}
		return change(ctx, s, client.Any(), req, func(resp *kmsg.ExpireDelegationTokenResponse) error { return errcode.Decode(resp.ErrorCode, nil) })
	})
}

// checkTokenChange returns the HMAC's bytes.
func checkTokenChange(hmac rillog.Secret, period time.Duration) ([]byte, error) {
	raw, err := base64.StdEncoding.DecodeString(string(hmac))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: the HMAC is not base64", rillog.ErrInvalidConfig)
	case period < 0:
		return nil, errNegativeTime
	}
	return raw, nil
}

// ListTokens lists those that the caller may see, oldest first and with their passwords. Given
// principals, it lists only the tokens that one of them owns, has requested or may renew.
func (c *Client) ListTokens(ctx context.Context, principals ...string) ([]Token, error) {
	return get(ctx, c, "list delegation tokens", func(ctx context.Context, s *session) ([]Token, error) {
		if err := secure.CheckPrincipals("the filter", principals); err != nil {
			return nil, fmt.Errorf("%w: %w", rillog.ErrInvalidPrincipalType, err)
		}
		return s.listTokens(ctx, principals...)
	})
}

func (s *session) listTokens(ctx context.Context, principals ...string) (found []Token, err error) {
	req := kmsg.NewPtrDescribeDelegationTokenRequest()
	for _, p := range principals {
		sort, name, _ := strings.Cut(p, ":")
		req.Owners = append(req.Owners, kmsg.DescribeDelegationTokenRequestOwner{PrincipalType: sort, PrincipalName: name})
	}
	err = query(ctx, s, client.Any(), req, func(resp *kmsg.DescribeDelegationTokenResponse) error {
		found = nil
		for _, d := range resp.TokenDetails {
			found = append(found, tokenIn(d))
		}
		return errcode.Decode(resp.ErrorCode, nil)
	})
	slices.SortFunc(found, func(a, b Token) int { return cmp.Or(a.Issued.Compare(b.Issued), cmp.Compare(a.ID, b.ID)) })
	return found, err
}

func tokenIn(d kmsg.DescribeDelegationTokenResponseTokenDetail) Token {
	t := Token{
		ID: d.TokenID, HMAC: rillog.Secret(base64.StdEncoding.EncodeToString(d.HMAC)), Owner: d.PrincipalType + ":" + d.PrincipalName,
		Issued: time.UnixMilli(d.IssueTimestamp), Expires: time.UnixMilli(d.ExpiryTimestamp), MaxExpires: time.UnixMilli(d.MaxTimestamp),
	}
	if t.Requester = t.Owner; d.TokenRequesterPrincipalName != "" {
		t.Requester = d.TokenRequesterPrincipalType + ":" + d.TokenRequesterPrincipalName
	}
	for _, r := range d.Renewers {
		t.Renewers = append(t.Renewers, r.PrincipalType+":"+r.PrincipalName)
	}
	return t
}
