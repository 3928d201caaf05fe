package broker

import (
	"cmp"
	"time"

	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/controller"
)

// Transactions governs transactional producers. A zero field takes its default.
type Transactions struct {
	// MaxTimeout (transaction.max.timeout.ms) is the longest timeout that a
	// producer may ask for: 15 minutes.
	MaxTimeout time.Duration
	// IDExpiry (transactional.id.expiration.ms) is how long an idle transactional
	// id keeps its producer id: 7 days.
	IDExpiry time.Duration
	// IDExpiryCheckInterval (transaction.remove.expired.transaction.cleanup.interval.ms)
	// is the time between looks for such ids: an hour.
	IDExpiryCheckInterval time.Duration
	// StatePartitions (transaction.state.log.num.partitions) counts only when
	// the topic __transaction_state is created: 16.
	StatePartitions int
}

func (t Transactions) config() txn.Config {
	return txn.Config{MaxTimeout: t.MaxTimeout, IDExpiry: t.IDExpiry, IDExpiryCheckInterval: t.IDExpiryCheckInterval}
}

func (t Transactions) withDefaults() Transactions {
	c := t.config().WithDefaults()
	return Transactions{c.MaxTimeout, c.IDExpiry, c.IDExpiryCheckInterval, cmp.Or(t.StatePartitions, controller.DefaultOffsetsPartitions)}
}
