package secure

import (
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"strings"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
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

// Login is a client's credentials. The zero value does not log in.
type Login struct{ Mechanism, User, Password string }

// Check refuses a login that is given in part.
func (l Login) Check() error {
	switch {
	case l == Login{}:
		return nil
	case l.User == "" || l.Password == "":
		return errors.New("a SASL login needs a user and a password")
	case strings.ContainsRune(l.User+l.Password, 0):
		return errors.New("a SASL login has a NUL byte")
	}
	return CheckMechanism(l.Mechanism)
}
