package secure

import (
	"time"

	"github.com/rillog/rillog"
)

// TokenExtension, in SCRAM's first message, says that the name is a delegation token's id.
const TokenExtension = "tokenauth=true"

// Tokens holds a broker's settings for delegation tokens. They are off without a Secret.
type Tokens struct {
	Secret                   rillog.Secret
	MaxLifetime, RenewPeriod time.Duration
}

// HMAC is Kafka's for the token with this id. In base64 it is the token's password.
func (t Tokens) HMAC(id string) []byte {
	sha512, _ := ScramNamed(ScramSHA512)
	return sha512.Sign([]byte(t.Secret), id)
}
