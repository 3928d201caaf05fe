package txn

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rillog/rillog"
)

// Config holds the settings of a broker's transactions. Zero takes the default.
type Config struct {
	// MaxTimeout is transaction.max.timeout.ms: 15 minutes.
	MaxTimeout time.Duration
	// IDExpiry is transactional.id.expiration.ms: 7 days.
	IDExpiry time.Duration
	// IDExpiryCheckInterval is transaction.remove.expired.transaction.cleanup.interval.ms: an hour.
	IDExpiryCheckInterval time.Duration
}

// Validate reports a setting that is out of range, as an ErrInvalidConfig.
func (c Config) Validate() error {
	var name string
	switch {
	case c.MaxTimeout < 0:
		name = "transaction.max.timeout.ms"
	case c.IDExpiry < 0:
		name = "transactional.id.expiration.ms"
	case c.IDExpiryCheckInterval < 0:
		name = "transaction.remove.expired.transaction.cleanup.interval.ms"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s is negative", rillog.ErrInvalidConfig, name)
}

// WithDefaults fills in the settings that are zero.
func (c Config) WithDefaults() Config {
	c.MaxTimeout = cmp.Or(c.MaxTimeout, 15*time.Minute)
	c.IDExpiry = cmp.Or(c.IDExpiry, 7*24*time.Hour)
	c.IDExpiryCheckInterval = cmp.Or(c.IDExpiryCheckInterval, time.Hour)
	return c
}
