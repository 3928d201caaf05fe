package producer

import (
	"cmp"
	"math"
	"time"

	"github.com/rillog/rillog/internal/conf"
)

// Set changes a field by its Kafka name, with the value spelled as in a
// properties file. There a 0 means zero, not the default.
func (c *Config) Set(name, value string) error { return c.settings().Set("producer", name, value) }

func (c *Config) settings() conf.Table {
	// In a field 0 means the default, so these store ifZero in its place.
	count := func(field *int, ifZero int) conf.Value {
		return conf.Int(field, 0, math.MaxInt).Then(func() { *field = cmp.Or(*field, ifZero) })
	}
	millis := func(field *time.Duration, ifZero time.Duration) conf.Value {
		return conf.Duration(field, time.Millisecond, 0, math.MaxInt64).Then(func() { *field = min(cmp.Or(*field, ifZero), forever) })
	}
	return conf.Table{
		"client.id":          conf.String(&c.ClientID),
		"transactional.id":   conf.String(&c.TransactionalID),
		"acks":               conf.OneOf(&c.Acks, map[string]Acks{"all": AcksAll, "-1": AcksAll, "1": AcksLeader, "0": AcksNone}),
		"enable.idempotence": conf.Not(&c.DisableIdempotence),
		"compression.type": conf.OneOf(&c.Compression,
			map[string]Compression{"none": NoCompression, "gzip": Gzip, "snappy": Snappy, "lz4": LZ4, "zstd": Zstd}),

		"batch.size":       count(&c.BatchSize, 1),
		"buffer.memory":    count(&c.BufferMemory, 1),
		"max.request.size": count(&c.MaxRequestSize, 1),
		"retries":          count(&c.Retries, NoRetries),

		"transaction.timeout.ms": millis(&c.TransactionTimeout, time.Nanosecond),
		"linger.ms":              millis(&c.Linger, 0),
		"max.block.ms":           millis(&c.MaxBlock, time.Nanosecond),
		"retry.backoff.ms":       millis(&c.RetryBackoff, time.Nanosecond),
		"request.timeout.ms":     millis(&c.RequestTimeout, time.Nanosecond),
		"delivery.timeout.ms":    millis(&c.DeliveryTimeout, time.Nanosecond),
		"metadata.max.age.ms":    millis(&c.MetadataMaxAge, time.Nanosecond),
	}
}
