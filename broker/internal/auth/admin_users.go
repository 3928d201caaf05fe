package auth

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/api"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
	"github.com/rillog/rillog/internal/wire"
)

const maxSaltBytes = 1024

// describeUsers lists all the stored users if the request names none.
func (a Admin) describeUsers(_ context.Context, _ wire.Caller, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	values, timesNamed := a.View.Image().Shared.All(), map[string]int{}
	for _, u := range req.Users {
		timesNamed[u.Name]++
	}
	for key := range values {
		escaped, ok := strings.CutPrefix(key, metadata.UserPrefix)
		if name, err := url.QueryUnescape(escaped); ok && err == nil && len(req.Users) == 0 {
			timesNamed[name] = 0
		}
	}
	resp := &kmsg.DescribeUserSCRAMCredentialsResponse{Version: req.Version}
	for _, name := range slices.Sorted(maps.Keys(timesNamed)) {
		out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		credentials, err := decodeUser(values[userKey(name)])
		switch {
		case err != nil:
		case timesNamed[name] > 1:
			err = fmt.Errorf("%w: user %q", rillog.ErrDuplicateResource, name)
		case len(credentials) == 0 && timesNamed[name] == 0:
			continue
		case len(credentials) == 0:
			err = fmt.Errorf("%w: user %q", rillog.ErrUserNotFound, name)
		}
		for _, s := range secure.Scrams() {
			if c, ok := credentials[s.Name]; ok && err == nil {
				out.CredentialInfos = append(out.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: s.Number, Iterations: int32(c.Iterations)})
			}
		}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Results = append(resp.Results, out)
	}
	return resp
}

// userEdit sets a credential, or with nil deletes one.
type userEdit struct {
	mechanism int8
	to        *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

func editsByUser(req *kmsg.AlterUserSCRAMCredentialsRequest) map[string][]userEdit {
	edits := map[string][]userEdit{}
	for _, d := range req.Deletions {
		edits[d.Name] = append(edits[d.Name], userEdit{d.Mechanism, nil})
	}
	for _, u := range req.Upsertions {
		edits[u.Name] = append(edits[u.Name], userEdit{u.Mechanism, &u})
	}
	return edits
}

// alterUsers makes all of one user's changes, or none.
func (a Admin) alterUsers(ctx context.Context, _ wire.Caller, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, api.ControllerWait)
	defer cancel()
	resp, edits := &kmsg.AlterUserSCRAMCredentialsResponse{Version: req.Version}, editsByUser(req)
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		err := a.checkEdits(name, edits[name])
		if err == nil {
			err = api.UpdateShared(ctx, a.View, a.Controller, userKey(name), func(old []byte) ([]byte, error) { return editUser(name, old, edits[name]) })
		}
		out := kmsg.AlterUserSCRAMCredentialsResponseResult{User: name}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Results = append(resp.Results, out)
	}
	return resp
}

func (a Admin) checkEdits(name string, edits []userEdit) error {
	if !isName(name) || name == wildcard {
		return fmt.Errorf("%w: a user's name must be UTF-8 of 1 to %d bytes, and not *", rillog.ErrUnacceptableCredential, maxNameBytes)
	}
	seen := map[int8]bool{}
	for _, e := range edits {
		switch s, ok := secure.ScramNumbered(e.mechanism); {
		case !ok:
			return fmt.Errorf("%w: number %d", rillog.ErrUnsupportedSASLMechanism, e.mechanism)
		case seen[e.mechanism]:
			return fmt.Errorf("%w: %s of user %q", rillog.ErrDuplicateResource, s.Name, name)
		case e.to == nil:
		case slices.Contains(a.FixedUsers, name):
			return fmt.Errorf("%w: the password of %q is in the broker's configuration", rillog.ErrUnacceptableCredential, name)
		case e.to.Iterations < secure.MinIterations || e.to.Iterations > secure.MaxIterations:
			return fmt.Errorf("%w: iterations must be from %d to %d", rillog.ErrUnacceptableCredential, secure.MinIterations, secure.MaxIterations)
		case len(e.to.Salt) == 0 || len(e.to.Salt) > maxSaltBytes:
			return fmt.Errorf("%w: a salt has from 1 to %d bytes, not %d", rillog.ErrUnacceptableCredential, maxSaltBytes, len(e.to.Salt))
		case len(e.to.SaltedPassword) != s.Hash().Size():
			return fmt.Errorf("%w: a salted password of %s has %d bytes, not %d", rillog.ErrUnacceptableCredential, s.Name, s.Hash().Size(), len(e.to.SaltedPassword))
		}
		seen[e.mechanism] = true
	}
	return nil
}

func editUser(name string, old []byte, edits []userEdit) ([]byte, error) {
	credentials, err := decodeUser(old)
	if err != nil {
		return nil, err
	}
	for _, e := range edits {
		s, _ := secure.ScramNumbered(e.mechanism)
		if e.to != nil {
			credentials[s.Name] = NewCredential(s, e.to.SaltedPassword, bytes.Clone(e.to.Salt), int(e.to.Iterations))
			continue
		}
		if _, ok := credentials[s.Name]; !ok {
			return nil, fmt.Errorf("%w: user %q has no password for %s", rillog.ErrUserNotFound, name, s.Name)
		}
		delete(credentials, s.Name)
	}
	return encodeUser(credentials), nil
}
