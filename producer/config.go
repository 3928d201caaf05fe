package producer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Acks says when a broker acknowledges a record.
type Acks int8

// The choices of Acks. Only AcksAll is idempotent.
const (
	// AcksAll (acks=all) waits until every in-sync replica has the record.
	AcksAll Acks = iota
	// AcksLeader (acks=1) waits for the leader alone.
	AcksLeader
	// AcksNone (acks=0) waits for no answer. Offsets are -1, and records can be lost unnoticed.
	AcksNone
)

func (a Acks) wire() int16 { return [...]int16{AcksAll: -1, AcksLeader: 1, AcksNone: 0}[a] }

// Compression is the codec for batches. A batch that it does not shrink is sent as it is.
type Compression int8

// The codecs.
const (
	NoCompression Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// NoRetries, as [Config.Retries], gives each batch one attempt.
const NoRetries = -1

// Config configures a Producer. The zero value is durable and idempotent, and
// a zero field takes its default.
type Config struct {
	// ClientID (client.id) names the producer to brokers. Default "rillog".
	ClientID string
	// Acks (acks) defaults to AcksAll.
	Acks Acks
	// DisableIdempotence (enable.idempotence=false) lets a retry write a record twice.
	DisableIdempotence bool
	// TransactionalID (transactional.id) makes the producer transactional: it
	// sends only between Begin and Commit, and fences earlier producers with this id.
	TransactionalID string
	// TransactionTimeout (transaction.timeout.ms) is how long after its first
	// write the coordinator aborts a transaction. Default 1 minute.
	TransactionTimeout time.Duration
	// Compression (compression.type) defaults to none.
	Compression Compression

	// BatchSize (batch.size) is the most bytes in a batch of several records,
	// before compression. A batch takes memory as it grows. Default 1,000,000.
	BatchSize int
	// Linger (linger.ms) is how long a batch that is not full waits for more
	// records. Default 0: batches form while the previous request is under way. In a
	// transaction, 0 lets SendAsync's records wait up to 5 ms for a Commit, Flush or Send.
	Linger time.Duration
	// BufferMemory (buffer.memory) bounds the bytes held for records whose
	// callbacks have not yet run. Default 32 MiB.
	BufferMemory int
	// MaxBlock (max.block.ms) bounds the wait of a send for room in the buffer
	// and for a topic's metadata. Default 1 minute.
	MaxBlock time.Duration
	// MaxRequestSize (max.request.size) bounds the batches of one request, and so
	// one record. A topic's max.message.bytes applies too. Default 8 MiB.
	MaxRequestSize int

	// Retries (retries) bounds the further attempts after a failure that may
	// pass. Default: as many as fit in DeliveryTimeout. See NoRetries.
	Retries int
	// RetryBackoff (retry.backoff.ms) is the pause before the first retry. It
	// doubles up to 1 s. Default 10 ms.
	RetryBackoff time.Duration
	// RequestTimeout (request.timeout.ms) bounds one attempt. Default 30 s.
	RequestTimeout time.Duration
	// DeliveryTimeout (delivery.timeout.ms) bounds the time from the start of a
	// batch to its outcome. Default 2 minutes more than Linger.
	DeliveryTimeout time.Duration
	// MetadataMaxAge (metadata.max.age.ms) is how often a topic in use is looked
	// up again, which is how added partitions are noticed. Default 5 s.
	MetadataMaxAge time.Duration

	// Partitioner (partitioner.class) places records that have no Route. By
	// default one with a key goes to PartitionForKey, and the others go round-robin.
	Partitioner Partitioner
	// Interceptors (interceptor.classes) see each record, in this order.
	Interceptors []Interceptor
}

// forever is longer than any process lives, and leaves room to add durations.
const forever = time.Duration(math.MaxInt64 / 4)

func (c Config) idempotent() bool { return c.Acks == AcksAll && !c.DisableIdempotence }

// resolve checks the fields and fills in the defaults.
func (c Config) resolve() (Config, error) {
	if err := c.check(); err != nil {
		return c, err
	}
	c.BufferMemory = cmp.Or(c.BufferMemory, 32<<20)
	c.MaxRequestSize = cmp.Or(c.MaxRequestSize, 8<<20)
	c.BatchSize = min(cmp.Or(c.BatchSize, 1_000_000), c.MaxRequestSize, c.BufferMemory)
	c.Retries = max(cmp.Or(c.Retries, math.MaxInt), 0)
	c.Linger = min(c.Linger, forever)
	c.MaxBlock = min(cmp.Or(c.MaxBlock, time.Minute), forever)
	c.RetryBackoff = min(c.RetryBackoff, forever)
	c.RequestTimeout = min(cmp.Or(c.RequestTimeout, 30*time.Second), math.MaxInt32*time.Millisecond)
	c.DeliveryTimeout = min(cmp.Or(c.DeliveryTimeout, c.Linger+2*time.Minute), 2*forever)
	c.MetadataMaxAge = min(cmp.Or(c.MetadataMaxAge, 5*time.Second), forever)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, time.Minute)
	c.Interceptors = slices.Clone(c.Interceptors)
	return c, nil
}

func (c Config) check() error {
	for _, field := range []struct {
		name     string
		negative bool
	}{
		{"BatchSize (batch.size)", c.BatchSize < 0},
		{"Linger (linger.ms)", c.Linger < 0},
		{"BufferMemory (buffer.memory)", c.BufferMemory < 0},
		{"MaxBlock (max.block.ms)", c.MaxBlock < 0},
		{"MaxRequestSize (max.request.size)", c.MaxRequestSize < 0},
		{"Retries (retries)", c.Retries < NoRetries},
		{"RetryBackoff (retry.backoff.ms)", c.RetryBackoff < 0},
		{"RequestTimeout (request.timeout.ms)", c.RequestTimeout < 0},
		{"DeliveryTimeout (delivery.timeout.ms)", c.DeliveryTimeout < 0},
		{"MetadataMaxAge (metadata.max.age.ms)", c.MetadataMaxAge < 0},
	} {
		if field.negative {
			return invalid("%s is negative", field.name)
		}
	}
	switch {
	case c.Acks < AcksAll || c.Acks > AcksNone:
		return invalid("Acks (acks) is %d; use AcksAll, AcksLeader or AcksNone", c.Acks)
	case c.Compression < NoCompression || c.Compression > Zstd:
		return invalid("Compression (compression.type) is %d; use NoCompression, Gzip, Snappy, LZ4 or Zstd", c.Compression)
	case c.MaxRequestSize > batch.MaxSize:
		return invalid("MaxRequestSize (max.request.size) is %d, and the limit is %d", c.MaxRequestSize, batch.MaxSize)
	case c.DeliveryTimeout != 0 && c.DeliveryTimeout <= c.Linger:
		return invalid("DeliveryTimeout (delivery.timeout.ms) is %v, which leaves no time after a Linger (linger.ms) of %v", c.DeliveryTimeout, c.Linger)
	case c.TransactionalID != "" && !c.idempotent():
		return invalid("a TransactionalID (transactional.id) needs AcksAll and idempotence")
	case len(c.TransactionalID) > math.MaxInt16:
		return invalid("TransactionalID (transactional.id) is %d bytes long, and the limit is %d", len(c.TransactionalID), math.MaxInt16)
	case c.TransactionTimeout != 0 && (c.TransactionTimeout < time.Millisecond || c.TransactionTimeout.Milliseconds() > math.MaxInt32):
		return fmt.Errorf("%w: %w", invalid("TransactionTimeout (transaction.timeout.ms) is %v, but must be between 1 ms and 24 days", c.TransactionTimeout), rillog.ErrInvalidTransactionTimeout)
	case len(c.ClientID) > math.MaxInt16:
		return invalid("ClientID (client.id) is %d bytes long, and the limit is %d", len(c.ClientID), math.MaxInt16)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
