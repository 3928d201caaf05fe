package producer

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog/internal/conf"
)

// Set changes a field by its Kafka name, with the value spelled as in a
// properties file. There a 0 means zero, not the default.
func (c *Config) Set(name, value string) error {
	setters := c.setters()
	set, ok := setters[name]
	if !ok {
		return invalid("unknown producer setting %q%s", name, conf.Suggest(name, slices.Sorted(maps.Keys(setters))))
	}
	if want := set(strings.TrimSpace(value)); want != "" {
		return invalid("%s is %q; want %s", name, value, want)
	}
	return nil
}

// setter stores a value, or else says what it wants.
type setter func(value string) (want string)

func (c *Config) setters() map[string]setter {
	return map[string]setter{
		"client.id":          func(value string) string { c.ClientID = value; return "" },
		"transactional.id":   func(value string) string { c.TransactionalID = value; return "" },
		"acks":               oneOf(&c.Acks, map[string]Acks{"all": AcksAll, "-1": AcksAll, "1": AcksLeader, "0": AcksNone}),
		"enable.idempotence": oneOf(&c.DisableIdempotence, map[string]bool{"true": false, "false": true}),
		"compression.type": oneOf(&c.Compression,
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

func oneOf[T comparable](field *T, choices map[string]T) setter {
	return func(value string) string {
		choice, ok := choices[strings.ToLower(value)]
		if !ok {
			return "one of " + strings.Join(slices.Sorted(maps.Keys(choices)), ", ")
		}
		*field = choice
		return ""
	}
}

// count stores zero for a 0, which in the field would mean the default.
func count(field *int, zero int) setter {
	return func(value string) string {
		n, err := strconv.Atoi(value)
		if err != nil || n < 0 {
			return "a whole number, 0 or more"
		}
		if *field = n; n == 0 {
			*field = zero
		}
		return ""
	}
}

func millis(field *time.Duration, zero time.Duration) setter {
	return func(value string) string {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < 0 {
			return "a whole number of milliseconds, 0 or more"
		}
		*field = max(time.Duration(min(n, forever.Milliseconds()))*time.Millisecond, zero)
		return ""
	}
}
