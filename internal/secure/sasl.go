package secure

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"strings"

	"github.com/rillog/rillog"
)

// The SASL mechanisms, as the protocol spells them.
const (
	Plain       = string(rillog.Plain)
	ScramSHA256 = string(rillog.ScramSHA256)
	ScramSHA512 = string(rillog.ScramSHA512)
)

// The bounds on the work of hashing a password, which are Kafka's.
const MinIterations, MaxIterations = 4096, 16384

// Scram is one SCRAM mechanism.
type Scram struct {
	Name string
	// Number stands for it in the requests about users.
	Number int8
	Hash   func() hash.Hash
}

// Sign is the mechanism's HMAC.
func (s Scram) Sign(key []byte, text string) []byte {
	mac := hmac.New(s.Hash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// Scrams lists them all.
func Scrams() []Scram { return []Scram{{ScramSHA256, 1, sha256.New}, {ScramSHA512, 2, sha512.New}} }

// ScramNamed finds one by its name.
func ScramNamed(name string) (Scram, bool) {
	for _, s := range Scrams() {
		if s.Name == name {
			return s, true
		}
	}
	return Scram{}, false
}

// ScramNumbered finds one by its number.
func ScramNumbered(number int8) (Scram, bool) {
	if all := Scrams(); number >= 1 && int(number) <= len(all) {
		return all[number-1], true
	}
	return Scram{}, false
}

// CheckMechanism refuses a name that is not of a mechanism here.
func CheckMechanism(name string) error {
	if _, ok := ScramNamed(name); !ok && name != Plain {
		return fmt.Errorf("the SASL mechanism %q is none of %s, %s and %s", name, Plain, ScramSHA256, ScramSHA512)
	}
	return nil
}

// CheckLogin refuses a login that is given in part.
func CheckLogin(l rillog.Login) error {
	switch {
	case l == rillog.Login{}:
		return nil
	case l.User == "" || l.Password == "":
		return errors.New("a SASL login needs a user and a password")
	case strings.ContainsRune(l.User+string(l.Password), 0):
		return errors.New("a SASL login has a NUL byte")
	case l.Token && l.Mechanism == rillog.Plain:
		return errors.New("a login with a delegation token needs SCRAM")
	}
	return CheckMechanism(string(l.Mechanism))
}
