package stream

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/producer"
)

// Guarantee says how often an input takes effect.
type Guarantee int8

// The guarantees.
const (
	// ExactlyOnce commits outputs and input offsets in one transaction.
	// Readers see outputs only then.
	ExactlyOnce Guarantee = iota
	// AtLeastOnce shows outputs at once, and repeats those since the last commit after a crash.
	AtLeastOnce
)

// Config needs Group and Topics. Every other field may be left zero.
type Config struct {
	// Group names the stream (application.id). Its instances share the input partitions.
	Group string
	// Topics are the input. They may be left out in favour of Consumer.Match.
	Topics []string
	// Guarantee is processing.guarantee. The default is ExactlyOnce.
	Guarantee Guarantee
	// CommitInterval is commit.interval.ms. The default is 100 ms.
	CommitInterval time.Duration
	// OnUndecodable gets each record that a deserializer refuses. The default is Stop.
	OnUndecodable Policy

	// Stores are those that the function uses. They need ExactlyOnce.
	Stores []AnyStore
	// MaxStateBytes bounds this instance's stores, which are in memory. A key counts as its
	// bytes, its value's and 100 more. Past it the stream stops with ErrStateTooLarge. The default is 256 MiB.
	MaxStateBytes int64
	// OnRewind is for a function that keeps state of its own. It runs just before the
	// function is given inputs of a partition again, from this offset on. An error
	// stops the stream. It needs ExactlyOnce, and never runs beside the function.
	OnRewind func(ctx context.Context, partition consumer.TopicPartition, offset int64) error
	// OnCommit follows each commit that is known to have succeeded, with the offset after
	// the last input of each partition in it. No rewind goes below that. It needs
	// ExactlyOnce, and never runs beside the function.
	OnCommit func(offsets map[consumer.TopicPartition]int64)

	// Consumer tunes the reading. The stream sets Group, Topics, Commit,
	// AutoCommitInterval and Flush. Its Logger also logs aborted transactions.
	Consumer consumer.Config
	// Producer tunes the writing. With ExactlyOnce, TransactionTimeout defaults to
	// 10 s more than CommitInterval, and TransactionalID to one of this instance's own.
	Producer producer.Config
}

func (c Config) resolve() (Config, error) {
	c.CommitInterval = cmp.Or(c.CommitInterval, 100*time.Millisecond)
	c.MaxStateBytes = cmp.Or(c.MaxStateBytes, 256<<20)
	if c.OnUndecodable == nil {
		c.OnUndecodable = Stop
	}
	in, out := &c.Consumer, &c.Producer
	switch {
	case c.Group == "":
		return c, invalid("Group is empty")
	case c.Guarantee != ExactlyOnce && c.Guarantee != AtLeastOnce:
		return c, invalid("unknown Guarantee %d", c.Guarantee)
	case c.CommitInterval < time.Millisecond || c.CommitInterval > 24*time.Hour:
		return c, invalid("CommitInterval is %v, but must be between 1 ms and a day", c.CommitInterval)
	case in.Group != "" || len(in.Topics) > 0 || in.Commit != consumer.CommitAuto || in.AutoCommitInterval != 0 || in.Flush != nil:
		return c, invalid("the stream sets Group, Topics, Commit, AutoCommitInterval and Flush of Consumer itself")
	case len(in.Partitions) > 0:
		return c, invalid("Consumer.Partitions cannot be used: the group shares out the partitions")
	case out.Acks == producer.AcksNone:
		return c, invalid("AcksNone can lose outputs")
	case c.Guarantee == AtLeastOnce && out.TransactionalID != "":
		return c, invalid("a TransactionalID needs ExactlyOnce")
	case c.Guarantee == ExactlyOnce && in.ReadUncommitted:
		return c, invalid("ReadUncommitted needs AtLeastOnce")
	case c.Guarantee == ExactlyOnce && out.TransactionTimeout > 0 && out.TransactionTimeout <= c.CommitInterval:
		return c, invalid("TransactionTimeout %v must be more than CommitInterval %v", out.TransactionTimeout, c.CommitInterval)
	case c.Guarantee == AtLeastOnce && (len(c.Stores) > 0 || c.OnRewind != nil || c.OnCommit != nil):
		return c, invalid("Stores, OnRewind and OnCommit need ExactlyOnce")
	case c.MaxStateBytes < 0:
		return c, invalid("MaxStateBytes is %d, but must be positive", c.MaxStateBytes)
	}
	if err := c.checkStores(); err != nil {
		return c, err
	}
	c.Stores = slices.Clone(c.Stores)
	if match := in.Match; match != nil {
		in.Match = func(topic string) bool { return !c.isChangelog(topic) && match(topic) }
	}
	in.Group, in.Topics = c.Group, c.Topics
	in.Logger = cmp.Or(in.Logger, slog.New(slog.DiscardHandler))
	out.TransactionTimeout = cmp.Or(out.TransactionTimeout, c.CommitInterval+10*time.Second)
	return c, nil
}

func (c Config) checkStores() error {
	names := map[string]bool{}
	for _, store := range c.Stores {
		switch {
		case store == nil || !store.complete() || store.Name() == "":
			return invalid("a store needs a name, a serializer and a deserializer")
		case names[store.Name()]:
			return invalid("two stores are named %q", store.Name())
		}
		names[store.Name()] = true
		for _, input := range c.Topics {
			if err := kafka.CheckTopicName(changelogName(c.Group, store.Name(), input)); err != nil {
				return invalid("Group, the name of store %q and its input make the name of its changelog: %v", store.Name(), err)
			}
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
