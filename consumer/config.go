package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
)

// Config says what to read and how. Set Topics, Match or both, or else
// Partitions. Every other field may be left zero.
type Config struct {
	// Topics are read whole, including partitions added later. A topic that
	// does not exist is awaited, never created.
	Topics []string
	// Match adds every topic that it accepts, now or later, except the broker's
	// internal ones; [Pattern] makes one from a regular expression. It runs on any
	// goroutine, must not call the consumer, and must always give a name the same answer.
	Match func(topic string) bool
	// Partitions are read in place of whole topics. With a Group, offsets are
	// committed under its name, but the consumer does not join it.
	Partitions []TopicPartition
	// Start is where to begin in a partition without a committed offset
	// (auto.offset.reset). The default is the earliest record.
	Start Start
	// OutOfRange is what to do when a position is no longer, or not yet, in the
	// log. The default is to report rillog.ErrOffsetOutOfRange.
	// After a *rillog.TruncationError, any other policy goes on from its Offset.
	OutOfRange Reset
	// ReadUncommitted (isolation.level=read_uncommitted) also reads the records of
	// open and aborted transactions. By default a read stops at the first open one.
	ReadUncommitted bool

	// Group shares the partitions among its members and keeps their offsets (group.id).
	Group string
	// InstanceID makes the member static (group.instance.id): it keeps its
	// partitions over a restart shorter than SessionTimeout.
	InstanceID string
	// Protocol is how the member takes part in its group (group.protocol). The default is ClassicProtocol.
	Protocol Protocol
	// Assignors lists ways to share partitions, the preferred first
	// (partition.assignment.strategy). The default is Range, then CooperativeSticky.
	// With ConsumerProtocol it may name Uniform or Range (group.remote.assignor), and by default the broker chooses.
	Assignors []Assignor
	// Commit says when offsets are committed (enable.auto.commit).
	Commit CommitMode
	// Flush lets an application buffer its output. It runs before each commit,
	// once the offsets are chosen, and must put out the results of all finished
	// records. It may run beside a loop body, and must not call the consumer.
	// After it has failed, every commit and read fails with its error.
	Flush func(context.Context) error
	// AutoCommitInterval is auto.commit.interval.ms. The default is 5 s.
	AutoCommitInterval time.Duration
	// MaxUnfinished bounds the records that are handed over and not done, with
	// CommitDone. At that number a read waits. The default is 10,000.
	MaxUnfinished int
	// DoneTimeout is how long, with CommitDone, a revocation waits for records to be
	// done, and a record may hold back commits before that is logged. The default is 30 s.
	DoneTimeout time.Duration
	// SessionTimeout is how long the group waits for a member that sends no heartbeat
	// (session.timeout.ms). The default is 45 s. With ConsumerProtocol the broker sets the
	// session, and this is how long the member reads on without an answer: keep it no longer.
	SessionTimeout time.Duration
	// HeartbeatInterval is also how soon a member learns of a rebalance
	// (heartbeat.interval.ms). The default is 1 s, or a third of SessionTimeout if less.
	// With ConsumerProtocol the broker may ask for a shorter one.
	HeartbeatInterval time.Duration
	// MaxPollInterval is how long the application may go without asking for a
	// record before the member leaves its group (max.poll.interval.ms). It
	// joins again at the next read. The default is 5 min.
	MaxPollInterval time.Duration

	// OnAssign runs before the first record of newly assigned partitions is
	// read. A Seek in it overrides the committed offset.
	OnAssign Callback
	// OnRevoke runs before partitions pass to another member, and in Close. It
	// may still commit.
	OnRevoke Callback
	// OnLost runs in place of OnRevoke when other members may already have the partitions.
	OnLost Callback

	// Interceptors see each record in turn, before the application does (interceptor.classes).
	Interceptors []Interceptor
	// MaxPollRecords bounds what Poll returns and what CommitBefore commits
	// ahead (max.poll.records). The default is 500.
	MaxPollRecords int
	// FetchMaxBytes bounds one reply from a broker (fetch.max.bytes), though a
	// larger batch still arrives whole. The default is 4 MiB.
	FetchMaxBytes int
	// PartitionMaxBytes bounds one partition's share of a reply
	// (max.partition.fetch.bytes). The default is 4 MiB.
	PartitionMaxBytes int
	// FetchMinBytes is how much a broker gathers before it replies (fetch.min.bytes). The default is 1.
	FetchMinBytes int
	// FetchMaxWait is how long a broker waits for FetchMinBytes (fetch.max.wait.ms). The default is 5 s.
	FetchMaxWait time.Duration
	// MetadataMaxAge is how soon new partitions and newly matching topics are
	// noticed (metadata.max.age.ms). The default is 5 s.
	MetadataMaxAge time.Duration
	// Rack is where the consumer runs (client.rack). It then reads each partition from
	// a replica whose broker has the same rack, if one is in sync, and else from the leader.
	Rack string
	// ClientID names the consumer to brokers (client.id). The default is "rillog".
	ClientID string
	// Logger logs failures that are being retried. The default discards them.
	Logger *slog.Logger
}

// Callback is told of partitions that a group member gains or loses. It runs on
// a goroutine of the consumer, never beside another callback, nor beside a loop
// body except in Close.
// With the context that it is given it may call any method but Close and those
// that read. An error is reported by the next read, or by Close. After one from
// OnAssign the member leaves its group until the read after that.
type Callback func(ctx context.Context, partitions []TopicPartition) error

// Interceptor watches a consumer. Either function may be nil.
type Interceptor struct {
	// OnRead may change the record, or drop it by returning false. It must not
	// keep the pointer. A dropped record counts as read.
	OnRead func(*Record) bool
	// OnCommit follows each successful commit. It must not commit.
	OnCommit func(offsets map[TopicPartition]int64)
}

// Reset is a policy for a position outside the log.
type Reset int8

// The policies.
const (
	ResetNever    Reset = iota // report rillog.ErrOffsetOutOfRange until a Seek
	ResetEarliest              // go on from the oldest record
	ResetLatest                // go on from the end
)

// CommitMode says when a consumer with a Group commits.
type CommitMode int8

// The modes.
const (
	// CommitAuto commits finished records every AutoCommitInterval, before
	// partitions are revoked and in Close. Each record is processed at least once.
	CommitAuto CommitMode = iota
	// CommitManual commits only in Commit and CommitOffsets, and a Latest start. It also suits an
	// application that keeps offsets itself, and seeks to them in OnAssign.
	CommitManual
	// CommitBefore commits records before handing them over. Each is processed
	// at most once, and a crash may skip up to MaxPollRecords of a partition.
	CommitBefore
	// CommitDone is CommitAuto for records that are handed to other goroutines. A
	// record is finished by [Record.Done], and each partition is committed up to
	// its first record that is not.
	CommitDone
)

// Protocol is one of Kafka's two ways for a group to work. Members of both can share a group.
type Protocol int8

// The protocols.
const (
	// ClassicProtocol has all members join each rebalance, and one of them assign the partitions.
	ClassicProtocol Protocol = iota
	// ConsumerProtocol (KIP-848) has the broker assign them, and a member waits only for the partitions that move to it.
	ConsumerProtocol
)

// Assignor is a way to share partitions among a group, by Kafka's name for it.
type Assignor string

// The assignors.
const (
	// Range gives each member a run of each topic's partitions.
	Range Assignor = "range"
	// RoundRobin deals out the partitions of all topics in turn.
	RoundRobin Assignor = "roundrobin"
	// CooperativeSticky moves as few partitions as it can. As the only
	// assignor, it lets members go on reading the rest during a rebalance.
	CooperativeSticky Assignor = "cooperative-sticky"
	// Uniform is the broker's CooperativeSticky, for ConsumerProtocol.
	Uniform Assignor = "uniform"
)

// resolve checks the configuration and returns a private copy with defaults filled in.
func (c Config) resolve() (Config, error) {
	if err := errors.Join(c.checkSubscription(), c.checkGroup(), c.checkNumbers()); err != nil {
		return c, err
	}
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	c.Partitions = slices.Compact(slices.SortedFunc(slices.Values(c.Partitions), func(a, b TopicPartition) int {
		return kafka.ComparePartitions(a, b)
	}))
	c.Interceptors = slices.Clone(c.Interceptors)
	if c.Assignors = slices.Clone(c.Assignors); len(c.Assignors) == 0 && c.Protocol == ClassicProtocol {
		c.Assignors = []Assignor{Range, CooperativeSticky}
	}
	c.AutoCommitInterval = cmp.Or(c.AutoCommitInterval, 5*time.Second)
	c.MaxUnfinished = cmp.Or(c.MaxUnfinished, 10_000)
	c.DoneTimeout = cmp.Or(c.DoneTimeout, 30*time.Second)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 45*time.Second)
	c.HeartbeatInterval = cmp.Or(c.HeartbeatInterval, min(time.Second, c.SessionTimeout/3))
	c.MaxPollInterval = cmp.Or(c.MaxPollInterval, 5*time.Minute)
	c.MaxPollRecords = cmp.Or(c.MaxPollRecords, 500)
	c.FetchMaxBytes = cmp.Or(c.FetchMaxBytes, 4<<20)
	c.PartitionMaxBytes = cmp.Or(c.PartitionMaxBytes, 4<<20)
	c.FetchMinBytes = cmp.Or(c.FetchMinBytes, 1)
	c.FetchMaxWait = cmp.Or(c.FetchMaxWait, 5*time.Second)
	c.MetadataMaxAge = cmp.Or(c.MetadataMaxAge, 5*time.Second)
	c.ClientID = cmp.Or(c.ClientID, "rillog")
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.HeartbeatInterval >= c.SessionTimeout {
		return c, invalid("HeartbeatInterval %v must be less than SessionTimeout %v", c.HeartbeatInterval, c.SessionTimeout)
	}
	return c, nil
}

func (c Config) checkSubscription() error {
	whole := len(c.Topics) > 0 || c.Match != nil
	switch {
	case !whole && len(c.Partitions) == 0:
		return invalid("nothing to read: set Topics, Match or Partitions")
	case whole && len(c.Partitions) > 0:
		return invalid("Partitions cannot be combined with Topics or Match")
	case len(c.Rack) > math.MaxInt16:
		return invalid("Rack may have at most %d bytes", math.MaxInt16)
	case c.OutOfRange < ResetNever || c.OutOfRange > ResetLatest:
		return invalid("unknown OutOfRange policy %d", c.OutOfRange)
	}
	for _, topic := range c.Topics {
		if err := kafka.CheckTopicName(topic); err != nil {
			return err
		}
	}
	for _, tp := range c.Partitions {
		if err := checkPartition(tp); err != nil {
			return err
		}
	}
	return c.Start.check()
}

// joins reports whether the consumer is a member of its group.
func (c Config) joins() bool { return c.Group != "" && len(c.Partitions) == 0 }

// commitsOnInterval reports whether finished records are committed without being asked.
func (c Config) commitsOnInterval() bool {
	return c.Group != "" && (c.Commit == CommitAuto || c.Commit == CommitDone)
}

func (c Config) checkGroup() error {
	forMembers := c.InstanceID != "" || c.Protocol != ClassicProtocol || len(c.Assignors) > 0 || c.OnAssign != nil || c.OnRevoke != nil || c.OnLost != nil
	switch {
	case c.Commit < CommitAuto || c.Commit > CommitDone:
		return invalid("unknown Commit mode %d", c.Commit)
	case c.Commit == CommitBefore && c.Group == "":
		return invalid("CommitBefore needs a Group")
	case c.Commit == CommitDone && c.Group == "":
		return invalid("CommitDone needs a Group")
	case c.Flush != nil && c.Group == "":
		return invalid("Flush needs a Group")
	case forMembers && !c.joins():
		return invalid("InstanceID, Protocol, Assignors, OnAssign, OnRevoke and OnLost need a Group, with Topics or Match")
	case max(len(c.Group), len(c.InstanceID), len(c.ClientID)) > math.MaxInt16:
		return invalid("Group, InstanceID and ClientID may have at most %d bytes", math.MaxInt16)
	}
	return c.checkAssignors()
}

func (c Config) checkAssignors() error {
	switch c.Protocol {
	case ClassicProtocol:
	case ConsumerProtocol:
		if len(c.Assignors) > 1 || len(c.Assignors) == 1 && c.Assignors[0] != Uniform && c.Assignors[0] != Range {
			return invalid("with ConsumerProtocol, Assignors may name only one of %q and %q", Uniform, Range)
		}
		return nil
	default:
		return invalid("unknown Protocol %d", c.Protocol)
	}
	for i, a := range c.Assignors {
		if a == Uniform {
			return invalid("assignor %q needs ConsumerProtocol", a)
		}
		if a != Range && a != RoundRobin && a != CooperativeSticky {
			return invalid("unknown assignor %q: use %q, %q or %q", a, Range, RoundRobin, CooperativeSticky)
		}
		if slices.Contains(c.Assignors[:i], a) {
			return invalid("assignor %q is listed twice", a)
		}
	}
	return nil
}

// checkNumbers keeps each within the protocol's 32 bits of bytes or milliseconds.
func (c Config) checkNumbers() error {
	durations := map[string]time.Duration{
		"AutoCommitInterval": c.AutoCommitInterval, "SessionTimeout": c.SessionTimeout,
		"HeartbeatInterval": c.HeartbeatInterval, "MaxPollInterval": c.MaxPollInterval,
		"FetchMaxWait": c.FetchMaxWait, "MetadataMaxAge": c.MetadataMaxAge, "DoneTimeout": c.DoneTimeout,
	}
	for _, name := range slices.Sorted(maps.Keys(durations)) {
		if d := durations[name]; d != 0 && (d < time.Millisecond || d.Milliseconds() > math.MaxInt32) {
			return invalid("%s is %v, but must be between 1 ms and 24 days", name, d)
		}
	}
	counts := map[string]int{
		"MaxPollRecords": c.MaxPollRecords, "FetchMaxBytes": c.FetchMaxBytes,
		"PartitionMaxBytes": c.PartitionMaxBytes, "FetchMinBytes": c.FetchMinBytes, "MaxUnfinished": c.MaxUnfinished,
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if n := counts[name]; n < 0 || n > math.MaxInt32 {
			return invalid("%s is %d, but must be between 1 and %d", name, n, math.MaxInt32)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", rillog.ErrInvalidConfig, fmt.Sprintf(format, args...))
}
