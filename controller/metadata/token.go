package metadata

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/rillog/rillog"
)

// Token is the value of a delegation token's key. It holds no secret: the password is made from the id.
type Token struct {
	Version int `json:"version"`
	// Owner is the principal that the token logs in as.
	Owner     string   `json:"owner"`
	Requester string   `json:"requester"`
	Renewers  []string `json:"renewers"`
	// These are Unix milliseconds. Expires is never after MaxExpires.
	Issued     int64 `json:"issued"`
	Expires    int64 `json:"expires"`
	MaxExpires int64 `json:"max_expires"`
}

const tokenVersion = 1

// TokenKey holds a Token.
func TokenKey(id string) string { return TokenPrefix + id }

// Expired reports whether the token no longer logs in.
func (t Token) Expired(now time.Time) bool { return now.UnixMilli() >= t.Expires }

// Encode gives the stored value.
func (t Token) Encode() []byte {
	t.Version = tokenVersion
	data, _ := json.Marshal(t) // strings and numbers always encode
	return data
}

// DecodeToken fails with ErrTokenNotFound for a value that is absent or damaged.
func DecodeToken(value []byte) (t Token, err error) {
	switch err := json.Unmarshal(value, &t); {
	case t.Version > tokenVersion:
		return Token{}, fmt.Errorf("%w: a delegation token has version %d", rillog.ErrNewerFormat, t.Version)
	case err != nil || t.Owner == "":
		return Token{}, rillog.ErrTokenNotFound
	}
	return t, nil
}
