package auth

import (
	"bytes"
	"crypto/pbkdf2"
	"encoding/json"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/secure"
)

// Credential checks a password for one SCRAM mechanism, and does not reveal it.
type Credential struct {
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
	Iterations int    `json:"iterations"`
}

// user is the value of /config/users/NAME.
type user struct {
	Version int `json:"version"`
	// Credentials is keyed by mechanism.
	Credentials map[string]Credential `json:"scram"`
}

func userKey(name string) string { return metadata.UserPrefix + metadata.Escape(name) }

// decodeUser gives no credentials for a value that is absent or damaged, so that it can be replaced.
func decodeUser(value []byte) (map[string]Credential, error) {
	var u user
	if err := json.Unmarshal(value, &u); u.Version > storedVersion {
		return nil, fmt.Errorf("%w: the user's credentials have version %d", rillog.ErrNewerFormat, u.Version)
	} else if err != nil || u.Credentials == nil {
		u.Credentials = map[string]Credential{}
	}
	for name, c := range u.Credentials {
		if c.Iterations < secure.MinIterations || c.Iterations > secure.MaxIterations {
			delete(u.Credentials, name)
		}
	}
	return u.Credentials, nil
}

// StoredCredentials returns a user's credentials by mechanism, and none for an unknown user.
func StoredCredentials(image *metadata.Image, name string) (map[string]Credential, error) {
	return decodeUser(image.Shared.All()[userKey(name)])
}

// SameUser reports whether a user has the same passwords in both.
func SameUser(a, b *metadata.Shared, name string) bool {
	key := userKey(name)
	return bytes.Equal(a.All()[key], b.All()[key])
}

func encodeUser(credentials map[string]Credential) []byte {
	if len(credentials) == 0 {
		return nil
	}
	data, _ := json.Marshal(user{storedVersion, credentials}) // bytes and numbers always encode
	return data
}

// NewCredential follows section 3 of RFC 5802.
func NewCredential(s secure.Scram, salted, salt []byte, iterations int) Credential {
	stored := s.Hash()
	stored.Write(s.Sign(salted, "Client Key"))
	return Credential{Salt: salt, StoredKey: stored.Sum(nil), ServerKey: s.Sign(salted, "Server Key"), Iterations: iterations}
}

// HashPassword makes the credential of a password.
func HashPassword(s secure.Scram, password string, salt []byte, iterations int) (Credential, error) {
	salted, err := pbkdf2.Key(s.Hash, password, salt, iterations, s.Hash().Size())
	return NewCredential(s, salted, salt, iterations), err
}
