package authn

import (
	"context"
	"crypto/hmac"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/auth"
	"github.com/rillog/rillog/internal/secure"
)

// No error here quotes a client's message, or a name that is not a user's: either may be a password.
var (
	errMalformedLogin = fmt.Errorf("%w: the SASL message is malformed", rillog.ErrAuthenticationFailed)
	errImpersonation  = fmt.Errorf("%w: a user may act only as itself", rillog.ErrAuthenticationFailed)
)

func wrongPassword(name string, known bool) error {
	if !known {
		return fmt.Errorf("%w: no such user has a password for the mechanism, or no such token is in force", rillog.ErrAuthenticationFailed)
	}
	return fmt.Errorf("%w: wrong password for %q", rillog.ErrAuthenticationFailed, name)
}

// Begin implements rillog.Authenticator.
func (a *Authenticator) Begin(mechanism string) rillog.SASLStep {
	if s, ok := secure.ScramNamed(mechanism); ok {
		return (&scramLogin{authenticator: a, scram: s}).step
	}
	return a.plain
}

// plain checks a password against a SCRAM credential, so one user serves for every mechanism.
func (a *Authenticator) plain(ctx context.Context, received []byte) ([]byte, *rillog.Identity, error) {
	parts := strings.Split(string(received), "\x00")
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return nil, nil, errMalformedLogin
	}
	actAs, name, password := parts[0], parts[1], parts[2]
	if actAs != "" && actAs != name {
		return nil, nil, errImpersonation
	}
	want, err := a.lookUp(name, secure.Scrams()...)
	if err != nil {
		return nil, nil, err
	}
	got, err := a.hashPassword(ctx, want.scram, password, want.Salt, want.Iterations)
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if err != nil || !hmac.Equal(got.StoredKey, want.StoredKey) || !want.known {
		return nil, nil, wrongPassword(name, want.known)
	}
	who, err := a.finishLogin(name, want)
	return nil, who, err
}

func (a *Authenticator) hashPassword(ctx context.Context, s secure.Scram, password string, salt []byte, iterations int) (auth.Credential, error) {
	select {
	case a.hashing <- struct{}{}:
		defer func() { <-a.hashing }()
		return auth.HashPassword(s, password, salt, iterations)
	case <-ctx.Done():
		return auth.Credential{}, ctx.Err()
	}
}

type scramLogin struct {
	authenticator *Authenticator
	scram         secure.Scram

	// Set by the first message.
	conversation             *scram.ServerConversation
	clientFirst, serverFirst string
	want                     account
}

func (l *scramLogin) step(ctx context.Context, received []byte) ([]byte, *rillog.Identity, error) {
	if l.conversation == nil {
		err := l.first(ctx, string(received))
		return []byte(l.serverFirst), nil, err
	}
	toSend, err := l.conversation.Step(string(received))
	proved := err == nil && l.conversation.Valid()
	if !proved {
		toSend, proved = l.finishWithRepeatedNonce(string(received))
	}
	if !proved || !l.want.known {
		return nil, nil, wrongPassword(l.conversation.Username(), l.want.known)
	}
	who, err := l.authenticator.finishLogin(l.conversation.Username(), l.want)
	return []byte(toSend), who, err
}

func (l *scramLogin) first(ctx context.Context, received string) error {
	var lookUpErr error
	server, err := scram.HashGeneratorFcn(l.scram.Hash).NewServer(func(name string) (scram.StoredCredentials, error) {
		if asksForToken(received) {
			l.want, lookUpErr = l.authenticator.lookUpToken(ctx, name, l.scram)
		} else {
			l.want, lookUpErr = l.authenticator.lookUp(name, l.scram)
		}
		return forLibrary(l.want.Credential), lookUpErr
	})
	if err != nil {
		return err
	}
	l.conversation, l.clientFirst = server.NewConversation(), received
	switch l.serverFirst, err = l.conversation.Step(received); {
	case lookUpErr != nil:
		return lookUpErr
	case err != nil:
		return errMalformedLogin
	case l.conversation.AuthzID() != "" && l.conversation.AuthzID() != l.conversation.Username():
		return errImpersonation
	}
	return nil
}

// finishWithRepeatedNonce checks the last message of an older librdkafka, which
// puts its own nonce in front of the joint one. Kafka takes that, and the library
// does not. The proof still covers the server's nonce, so it cannot be replayed.
func (l *scramLogin) finishWithRepeatedNonce(received string) (toSend string, proved bool) {
	first := strings.Split(l.clientFirst, ",") // binding, a=, n=, r=
	if len(first) != 4 {
		return "", false
	}
	joint, _, _ := strings.Cut(strings.TrimPrefix(l.serverFirst, "r="), ",")
	final := "c=" + base64.StdEncoding.EncodeToString([]byte(first[0]+","+first[1]+",")) + "," + first[3] + joint
	encoded, ok := strings.CutPrefix(received, final+",p=")
	clientKey, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil || len(clientKey) != l.scram.Hash().Size() {
		return "", false
	}
	signed := strings.Join([]string{first[2], first[3], l.serverFirst, final}, ",")
	subtle.XORBytes(clientKey, clientKey, l.scram.Sign(l.want.StoredKey, signed))
	stored := l.scram.Hash()
	stored.Write(clientKey)
	if !hmac.Equal(stored.Sum(nil), l.want.StoredKey) {
		return "", false
	}
	return "v=" + base64.StdEncoding.EncodeToString(l.scram.Sign(l.want.ServerKey, signed)), true
}

func forLibrary(c auth.Credential) scram.StoredCredentials {
	return scram.StoredCredentials{KeyFactors: scram.KeyFactors{Salt: string(c.Salt), Iters: c.Iterations}, StoredKey: c.StoredKey, ServerKey: c.ServerKey}
}
