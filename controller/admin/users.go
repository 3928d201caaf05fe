package admin

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/secure"
)

// Credential is a stored user's password for one SCRAM mechanism. On Rillog it also serves for PLAIN.
type Credential struct {
	User      string
	Mechanism rillog.Mechanism
	// Iterations is the work of hashing the password, from 4096 to 16384. Zero means 4096.
	Iterations int
}

func scramOf(m rillog.Mechanism) (secure.Scram, error) {
	s, ok := secure.ScramNamed(string(m))
	if !ok {
		return s, fmt.Errorf("%w: the mechanism is %q, but must be %s or %s", rillog.ErrInvalidConfig, m, secure.ScramSHA256, secure.ScramSHA512)
	}
	return s, nil
}

// SetPassword creates or replaces a credential. The password is hashed here, but
// the hash is enough to log in with, so use TLS.
func (c *Client) SetPassword(ctx context.Context, of Credential, password rillog.Secret) error {
	return c.do(ctx, fmt.Sprintf("set the password of %q", of.User), func(ctx context.Context, s *session) error {
		scram, err := scramOf(of.Mechanism)
		salt, iterations := []byte(rand.Text()), cmp.Or(of.Iterations, secure.MinIterations)
		switch {
		case err != nil:
			return err
		case password == "":
			return fmt.Errorf("%w: it is empty", rillog.ErrInvalidConfig)
		case iterations < secure.MinIterations || iterations > secure.MaxIterations:
			return fmt.Errorf("%w: iterations must be from %d to %d", rillog.ErrInvalidConfig, secure.MinIterations, secure.MaxIterations)
		}
		salted, err := pbkdf2.Key(scram.Hash, string(password), salt, iterations, scram.Hash().Size())
		if err != nil {
			return err
		}
		return changeIdempotent(ctx, s, client.Any(), &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: of.User, Mechanism: scram.Number, Iterations: int32(iterations), Salt: salt, SaltedPassword: salted},
		}}, userAltered)
	})
}

// DeletePassword removes a credential, or fails with [rillog.ErrUserNotFound].
// Connections that have logged in with it stay open.
func (c *Client) DeletePassword(ctx context.Context, user string, mechanism rillog.Mechanism) error {
	return c.do(ctx, fmt.Sprintf("delete the password of %q", user), func(ctx context.Context, s *session) error {
		scram, err := scramOf(mechanism)
		if err != nil {
			return err
		}
		return change(ctx, s, client.Any(), &kmsg.AlterUserSCRAMCredentialsRequest{
			Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: scram.Number}},
		}, userAltered)
	})
}

func userAltered(resp *kmsg.AlterUserSCRAMCredentialsResponse) error {
	return only(resp.Results, func(r kmsg.AlterUserSCRAMCredentialsResponseResult) error {
		return errcode.Decode(r.ErrorCode, r.ErrorMessage)
	})
}

// ListCredentials lists those of the users, or with none of all the stored users, sorted.
func (c *Client) ListCredentials(ctx context.Context, users ...string) ([]Credential, error) {
	req := kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(users))) {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return get(ctx, c, "list users", func(ctx context.Context, s *session) (found []Credential, err error) {
		err = query(ctx, s, client.Any(), req, func(resp *kmsg.DescribeUserSCRAMCredentialsResponse) error {
			found = nil
			err := errcode.Decode(resp.ErrorCode, resp.ErrorMessage)
			for _, r := range resp.Results {
				err = cmp.Or(err, errcode.Decode(r.ErrorCode, r.ErrorMessage))
				for _, info := range r.CredentialInfos {
					scram, _ := secure.ScramNumbered(info.Mechanism)
					found = append(found, Credential{r.User, rillog.Mechanism(scram.Name), int(info.Iterations)})
				}
			}
			return err
		})
		slices.SortFunc(found, func(a, b Credential) int {
			return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
		})
		return found, err
	})
}
