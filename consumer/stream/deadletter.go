package stream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/producer"
)

// DeadLetter is the Policy that copies the record to a topic, under the stream's
// guarantee. It adds the headers rillog.topic, rillog.partition, rillog.offset,
// rillog.error and rillog.timestamp.
//
// No record stops it. A copy that is too large is cut to fit, and rillog.truncated
// names the parts that were. In a compacted topic the key is TOPIC/PARTITION/OFFSET,
// so that no copy replaces another, and rillog.key has the original's.
func DeadLetter(topic string) Policy {
	return func(_ context.Context, rec consumer.Record, why error, out *Output) error {
		if out.err == nil {
			out.err = out.deadLetters.send(out, letter{topic: topic, original: rec, why: why.Error()})
		}
		return nil
	}
}

const (
	// usualMaxBytes is the default of max.message.bytes, for a topic that cannot be described.
	usualMaxBytes = 1_048_588
	// limitsMaxAge is how soon a topic's new settings are noticed, unless it refuses a letter first.
	limitsMaxAge = time.Minute
	// describeTime is well within a transaction's timeout.
	describeTime = 2 * time.Second
)

// errLetterRefused aborts a transaction whose next attempt will have a letter that suits its topic better.
var errLetterRefused = errors.New("a dead letter was refused")

// deadLetters fits one stream's letters to their topics. It goes by the topics'
// settings, and by their refusals, as the settings may be hidden or may change.
type deadLetters struct {
	cfg    Config
	admin  *admin.Client
	coder  batch.Coder
	topics map[string]*topicLimits
}

type topicLimits struct {
	maxBytes int
	// maxUnpacked bounds a letter before the producer compresses it.
	maxUnpacked int
	compacted   bool
	expires     time.Time
}

func newDeadLetters(conn rillog.Conn, cfg Config) *deadLetters {
	return &deadLetters{cfg: cfg, admin: admin.New(conn), topics: map[string]*topicLimits{}}
}

// send waits for the outcome, since a refusal that came later would stop the stream.
func (d *deadLetters) send(out *Output, l letter) error {
	// A transaction gives all its records the error of any, so the letter must be alone.
	if err := out.flush(out.ctx); err != nil {
		return err
	}
	limits := d.limitsOf(out.ctx, l.topic)
	producerLimit := batch.MaxSize
	for {
		l.compacted = limits.compacted
		least := sizeOf(l.least())
		unpackedLimit := min(limits.maxUnpacked, producerLimit)
		if min(limits.maxBytes, unpackedLimit) < least {
			d.logNoRoom(l)
			return nil
		}
		rec, size := d.fit(l, limits.maxBytes, unpackedLimit)
		accepted, err := deliver(out, rec)
		tooLarge := errcode.IsAny(err, rillog.ErrRecordTooLarge, rillog.ErrRecordListTooLarge)
		switch {
		case !accepted && tooLarge && !errors.Is(err, rillog.ErrTransactionAborted):
			producerLimit = smaller(sizeOf(rec), least)
			continue
		case !accepted:
			return err
		case tooLarge:
			_ = d.describe(out.ctx, l.topic, limits) // the refusal is enough to go on
			switch {
			case limits.maxBytes < size:
			case size < sizeOf(rec): // the topic may store it in another codec, so compression cannot be counted on
				limits.maxUnpacked = min(limits.maxUnpacked, limits.maxBytes)
			default:
				limits.maxBytes = smaller(size, least)
			}
		case errors.Is(err, rillog.ErrInvalidRecord) && rec.Key == nil: // for lack of a key
			limits.compacted = true
		case errors.Is(err, rillog.ErrInvalidRecord) && d.compresses(): // for max.decompressed.message.bytes
			limits.maxUnpacked = smaller(sizeOf(rec), least)
		default:
			return err
		}
		limits.expires = time.Now().Add(limitsMaxAge)
		if d.cfg.Guarantee == ExactlyOnce {
			return fmt.Errorf("%w: %w", errLetterRefused, err)
		}
	}
}

// smaller is the size to try after one that was refused for a limit that is not
// known. It is below least only once that has been refused.
func smaller(size, least int) int { return max(size-size/4, min(least, size-1)) }

// logNoRoom is for limits that leave no room even for an address. The original stays where it is.
func (d *deadLetters) logNoRoom(l letter) {
	d.cfg.Consumer.Logger.Error("stream passes an undecodable record without a dead letter; raise max.message.bytes of the dead-letter topic",
		"topic", l.original.Topic, "partition", l.original.Partition, "offset", l.original.Offset, "error", l.why, "dead_letter_topic", l.topic)
}

func (d *deadLetters) compresses() bool { return d.cfg.Producer.Compression != producer.NoCompression }

// fit returns the record to send, and the size that its topic will see.
func (d *deadLetters) fit(l letter, topicLimit, unpackedLimit int) (rec rillog.Record, size int) {
	codec := batch.Codec(d.cfg.Producer.Compression)
	if rec = l.whole(); d.compresses() && sizeOf(rec) > topicLimit && sizeOf(rec) <= unpackedLimit {
		var b batch.Builder
		batch.Add(&b, time.Now().UnixMilli(), rec.Key, rec.Value, rec.Headers)
		if packed, err := b.Finish(batch.Producer{}, codec, &d.coder); err == nil && len(packed) <= topicLimit {
			return rec, len(packed)
		}
	}
	rec = l.within(min(topicLimit, unpackedLimit))
	return rec, sizeOf(rec)
}

// deliver reports whether the producer accepted the record. If not, a transaction is unharmed.
func deliver(out *Output, rec rillog.Record) (accepted bool, err error) {
	outcome := make(chan error, 1)
	if err := out.producer.SendAsync(out.ctx, rec, func(_ rillog.Position, err error) { outcome <- err }); err != nil {
		return false, err
	}
	if err := out.flush(out.ctx); err != nil {
		return true, err
	}
	return true, <-outcome
}

func (d *deadLetters) limitsOf(ctx context.Context, topic string) *topicLimits {
	limits := d.topics[topic]
	if limits == nil {
		limits = new(topicLimits)
		d.topics[topic] = limits
	}
	if !time.Now().Before(limits.expires) {
		*limits = topicLimits{maxBytes: usualMaxBytes, maxUnpacked: batch.MaxSize}
		// A missing topic is created by the first letter, and described for the second.
		if err := d.describe(ctx, topic, limits); !errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
			limits.expires = time.Now().Add(limitsMaxAge)
		}
	}
	return limits
}

// describe leaves limits as they are if it fails.
func (d *deadLetters) describe(ctx context.Context, topic string, limits *topicLimits) error {
	ctx, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	settings, err := d.admin.TopicSettings(ctx, topic)
	for _, s := range settings {
		switch s.Name {
		case "max.message.bytes":
			if n, err := strconv.Atoi(s.Value); err == nil {
				limits.maxBytes = n
			}
		case "max.decompressed.message.bytes":
			if n, err := strconv.Atoi(s.Value); err == nil && d.compresses() {
				limits.maxUnpacked = min(limits.maxUnpacked, n)
			}
		case "cleanup.policy":
			limits.compacted = strings.Contains(s.Value, "compact")
		}
	}
	return err
}
