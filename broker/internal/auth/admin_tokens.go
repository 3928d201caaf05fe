package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

// Any user may create tokens, and every broker holds them all.
const (
	maxTokens         = 5000
	maxTokensPerOwner = 500
	maxTokenBytes     = 4 << 10
)

type tokenDetail = kmsg.DescribeDelegationTokenResponseTokenDetail

func joinPrincipal(sort, name string) string { return sort + ":" + name }

func splitPrincipal(principal string) (sort, name string) {
	sort, name, _ = strings.Cut(principal, ":")
	return sort, name
}

// checkTokenCaller keeps a token from prolonging itself, or making another.
func checkTokenCaller(from wire.Caller) error {
	if from.Host != "" && (from.ByToken || from.Principal == "" || from.Principal == secure.Anonymous) {
		return rillog.ErrTokenRequestNotAllowed
	}
	return nil
}

func (a Admin) checkTokenRequest(from wire.Caller) error {
	if err := checkTokenCaller(from); err != nil {
		return err
	}
	if a.Tokens.Secret == "" {
		return rillog.ErrTokensDisabled
	}
	return a.View.Image().Level.Require(metadata.Level2, "a delegation token")
}

// tokenCode logs a failure's cause, since these responses have no message.
func (a Admin) tokenCode(from wire.Caller, req kmsg.Request, err error) int16 {
	if err != nil {
		a.Logger.Info("refused a request", "principal", from.Principal, "host", from.Host, "request", kmsg.NameForKey(req.Key()), "reason", err)
	}
	return errcode.Of(err)
}

func ownerIn(req *kmsg.CreateDelegationTokenRequest, from wire.Caller) string {
	if req.OwnerPrincipalName == nil || *req.OwnerPrincipalName == "" {
		return from.Principal
	}
	return joinPrincipal(*cmp.Or(req.OwnerPrincipalType, new("")), *req.OwnerPrincipalName)
}

func refuseToken(req *kmsg.CreateDelegationTokenRequest, from wire.Caller, code int16) *kmsg.CreateDelegationTokenResponse {
	resp := &kmsg.CreateDelegationTokenResponse{Version: req.Version, ErrorCode: code, IssueTimestamp: -1, ExpiryTimestamp: -1, MaxTimestamp: -1}
	resp.PrincipalType, resp.PrincipalName = splitPrincipal(ownerIn(req, from))
	resp.TokenRequesterPrincipalType, resp.TokenRequesterPrincipalName = splitPrincipal(from.Principal)
	return resp
}

// within is the time asked for, but at most limit. A request's zero or less asks for the limit.
func within(askedMillis int64, limit time.Duration) int64 {
	if askedMillis <= 0 {
		return limit.Milliseconds()
	}
	return min(askedMillis, limit.Milliseconds())
}

func (a Admin) createToken(ctx context.Context, from wire.Caller, req *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	id, t := rand.Text(), metadata.Token{Owner: ownerIn(req, from), Issued: time.Now().UnixMilli()}
	t.Requester = cmp.Or(from.Principal, t.Owner) // a caller in this process has no principal
	t.MaxExpires = t.Issued + within(req.MaxLifetimeMillis, a.Tokens.MaxLifetime)
	t.Expires = min(t.MaxExpires, t.Issued+a.Tokens.RenewPeriod.Milliseconds())
	for _, r := range req.Renewers {
		t.Renewers = append(t.Renewers, joinPrincipal(r.PrincipalType, r.PrincipalName))
	}
	err := cmp.Or(a.checkTokenRequest(from), checkToken(t))
	if err == nil {
		err = api.UpdateShared(ctx, a.View, a.Controller, metadata.TokenKey(id), func([]byte) ([]byte, error) { return t.Encode(), a.checkRoomFor(t.Owner) })
	}
	if err != nil {
		return refuseToken(req, from, a.tokenCode(from, req, err))
	}
	d := a.detailOf(id, t)
	return &kmsg.CreateDelegationTokenResponse{
		Version: req.Version, TokenID: id, HMAC: d.HMAC, IssueTimestamp: t.Issued, ExpiryTimestamp: t.Expires, MaxTimestamp: t.MaxExpires,
		PrincipalType: d.PrincipalType, PrincipalName: d.PrincipalName,
		TokenRequesterPrincipalType: d.TokenRequesterPrincipalType, TokenRequesterPrincipalName: d.TokenRequesterPrincipalName,
	}
}

func checkToken(t metadata.Token) error {
	principals := append([]string{t.Owner}, t.Renewers...)
	if len(t.Encode()) > maxTokenBytes || slices.ContainsFunc(principals, func(p string) bool { return p != "" && !isName(p) }) {
		return fmt.Errorf("%w: a token's principals must be UTF-8 of at most %d bytes each, and fit in %d", rillog.ErrInvalidRequest, maxNameBytes, maxTokenBytes)
	}
	if err := secure.CheckPrincipals("the token", principals); err != nil {
		return fmt.Errorf("%w: %w", rillog.ErrInvalidPrincipalType, err)
	}
	return nil
}

func (a Admin) checkRoomFor(owner string) error {
	tokens, owned := a.storedTokens(), 0
	for _, t := range tokens {
		if t.Owner == owner {
			owned++
		}
	}
	if len(tokens) >= maxTokens || owned >= maxTokensPerOwner {
		return fmt.Errorf("%w: the cluster has %d delegation tokens and %s has %d, and the limits are %d and %d; expire some",
			rillog.ErrPolicyViolation, len(tokens), owner, owned, maxTokens, maxTokensPerOwner)
	}
	return nil
}

// storedTokens is keyed by id.
func (a Admin) storedTokens() map[string]metadata.Token {
	tokens := map[string]metadata.Token{}
	for key, value := range a.View.Image().Shared.All() {
		if id, ok := strings.CutPrefix(key, metadata.TokenPrefix); ok {
			if t, err := metadata.DecodeToken(value); err == nil {
				tokens[id] = t
			}
		}
	}
	return tokens
}

func (a Admin) renewToken(ctx context.Context, from wire.Caller, req *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	expires, err := a.expireIn(ctx, from, req.HMAC, within(req.RenewTimeMillis, a.Tokens.RenewPeriod))
	return &kmsg.RenewDelegationTokenResponse{Version: req.Version, ErrorCode: a.tokenCode(from, req, err), ExpiryTimestamp: expires}
}

func (a Admin) expireToken(ctx context.Context, from wire.Caller, req *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	expires, err := a.expireIn(ctx, from, req.HMAC, req.ExpiryPeriodMillis)
	return &kmsg.ExpireDelegationTokenResponse{Version: req.Version, ErrorCode: a.tokenCode(from, req, err), ExpiryTimestamp: expires}
}

// expireIn sets a token's expiry to so long from now. A negative time removes it.
func (a Admin) expireIn(ctx context.Context, from wire.Caller, mac []byte, millis int64) (expires int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	if err := a.checkTokenRequest(from); err != nil {
		return -1, err
	}
	id, err := a.findToken(ctx, mac)
	if err != nil {
		return -1, err
	}
	err = api.UpdateShared(ctx, a.View, a.Controller, metadata.TokenKey(id), func(old []byte) ([]byte, error) {
		t, err := metadata.DecodeToken(old)
		now := time.Now()
		switch expires = now.UnixMilli(); {
		case err != nil:
			return nil, err
		case from.Host != "" && from.Principal != t.Owner && !slices.Contains(t.Renewers, from.Principal):
			return nil, rillog.ErrTokenOwnerMismatch
		case millis < 0:
			return nil, nil
		case t.Expired(now):
			return nil, rillog.ErrTokenExpired
		}
		expires += min(millis, t.MaxExpires-expires)
		t.Expires = expires
		return t.Encode(), nil
	})
	if err != nil {
		return -1, err
	}
	return expires, nil
}

func (a Admin) findToken(ctx context.Context, mac []byte) (id string, err error) {
	// A token that was just made through another broker must not be overlooked.
	if _, err := controller.OpWriteShared.Call(ctx, a.Controller, nil); err != nil {
		return "", err
	}
	for key := range a.View.Image().Shared.All() {
		if id, ok := strings.CutPrefix(key, metadata.TokenPrefix); ok && hmac.Equal(a.Tokens.HMAC(id), mac) {
			return id, nil
		}
	}
	return "", rillog.ErrTokenNotFound
}

// describeTokens lists all the tokens for a null list of owners. Its rule leaves out those that the caller may not see.
func (a Admin) describeTokens(_ context.Context, from wire.Caller, req *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	resp := &kmsg.DescribeDelegationTokenResponse{Version: req.Version, ErrorCode: a.tokenCode(from, req, a.checkTokenRequest(from))}
	if resp.ErrorCode != 0 {
		return resp
	}
	tokens, asked := a.storedTokens(), map[string]bool{}
	for _, o := range req.Owners {
		asked[joinPrincipal(o.PrincipalType, o.PrincipalName)] = true
	}
	for _, id := range slices.Sorted(maps.Keys(tokens)) {
		d := a.detailOf(id, tokens[id])
		if req.Owners == nil || slices.ContainsFunc(principalsOf(d), func(p string) bool { return asked[p] }) {
			resp.TokenDetails = append(resp.TokenDetails, d)
		}
	}
	return resp
}

func (a Admin) detailOf(id string, t metadata.Token) tokenDetail {
	d := tokenDetail{TokenID: id, HMAC: a.Tokens.HMAC(id), IssueTimestamp: t.Issued, ExpiryTimestamp: t.Expires, MaxTimestamp: t.MaxExpires}
	d.PrincipalType, d.PrincipalName = splitPrincipal(t.Owner)
	d.TokenRequesterPrincipalType, d.TokenRequesterPrincipalName = splitPrincipal(t.Requester)
	d.Renewers = mapSlice(t.Renewers, func(principal string) (r kmsg.DescribeDelegationTokenResponseTokenDetailRenewer) {
		r.PrincipalType, r.PrincipalName = splitPrincipal(principal)
		return r
	})
	return d
}

// principalsOf lists the token's owner, requester and renewers.
func principalsOf(d tokenDetail) []string {
	principals := []string{joinPrincipal(d.PrincipalType, d.PrincipalName), joinPrincipal(d.TokenRequesterPrincipalType, d.TokenRequesterPrincipalName)}
	for _, r := range d.Renewers {
		principals = append(principals, joinPrincipal(r.PrincipalType, r.PrincipalName))
	}
	return principals
}
