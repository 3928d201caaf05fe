package clientauth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/secure"
)

// logInByScram follows RFC 5802, but without SASLprep, as Kafka does. The library
// of the broker's half cannot send the extension that marks a delegation token.
func logInByScram(s secure.Scram, l rillog.Login, exchange exchangeFunc) error {
	const header = "n,," // no channel binding, and no other identity
	encode, nonce := base64.StdEncoding.EncodeToString, rand.Text()
	refuse := func(why error) error {
		return fmt.Errorf("%w: the broker's half of %s: %w", rillog.ErrAuthenticationFailed, s.Name, why)
	}

	first := "n=" + strings.NewReplacer("=", "=3D", ",", "=2C").Replace(l.User) + ",r=" + nonce
	if l.Token {
		first += "," + secure.TokenExtension
	}
	received, err := exchange([]byte(header + first))
	if err != nil {
		return err
	}
	c, err := parseChallenge(string(received), nonce)
	if err != nil {
		return refuse(err)
	}
	salted, err := pbkdf2.Key(s.Hash, string(l.Password), c.salt, c.iterations, s.Hash().Size())
	if err != nil {
		return refuse(err)
	}

	final := "c=" + encode([]byte(header)) + ",r=" + c.nonce
	signed := first + "," + string(received) + "," + final
	proof, storedKey := s.Sign(salted, "Client Key"), s.Hash()
	storedKey.Write(proof)
	subtle.XORBytes(proof, proof, s.Sign(storedKey.Sum(nil), signed))
	if received, err = exchange([]byte(final + ",p=" + encode(proof))); err != nil {
		return err
	}
	verifier, _, _ := strings.Cut(string(received), ",")
	if !hmac.Equal([]byte(verifier), []byte("v="+encode(s.Sign(s.Sign(salted, "Server Key"), signed)))) {
		return refuse(errors.New("it did not prove that it knows the password"))
	}
	return nil
}

// challenge is the server's first message.
type challenge struct {
	nonce      string
	salt       []byte
	iterations int
}

func parseChallenge(message, ownNonce string) (challenge, error) {
	fields := strings.Split(message, ",")
	if len(fields) < 3 || !strings.HasPrefix(fields[0], "r="+ownNonce) || !strings.HasPrefix(fields[1], "s=") || !strings.HasPrefix(fields[2], "i=") {
		return challenge{}, errors.New("its challenge is malformed, or is not for this login")
	}
	salt, badSalt := base64.StdEncoding.DecodeString(fields[1][2:])
	iterations, badCount := strconv.Atoi(fields[2][2:])
	// No context can end the hashing, and too little of it would make the password easy to guess.
	if badCount == nil && (iterations < secure.MinIterations || iterations > secure.MaxIterations) {
		badCount = fmt.Errorf("it asks for %d iterations, and the limits are %d and %d", iterations, secure.MinIterations, secure.MaxIterations)
	}
	return challenge{fields[0][2:], salt, iterations}, errors.Join(badSalt, badCount)
}
