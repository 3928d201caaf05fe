package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Config describes a broker. Only Dir is required. Names in parentheses are
// Kafka's, by which Set and properties.Parse set the same fields.
type Config struct {
	// Dir is the data directory, created if it is missing (log.dirs).
	Dir string
	// ID names the broker in its cluster (node.id). A directory keeps the id
	// that it was created with, and refuses any other. Zero means the
	// directory's id, or 1 for a new one; only Set and properties.Parse can ask for 0.
	ID int32
	// Rack spreads replicas, and lets a consumer with the same rack read from this broker (broker.rack).
	Rack string
	// Coordinator holds the cluster's metadata. Nil means an embedded one, stored
	// in Dir. The broker closes it, also when Open fails.
	Coordinator coordinator.Coordinator
	// DisableHandOver makes Close leave without first moving this broker's
	// leaderships to others (controlled.shutdown.enable=false).
	DisableHandOver bool
	// LeaderRebalanceInterval is the time between elections of preferred leaders
	// (leader.imbalance.check.interval.seconds). Zero means 5 minutes.
	LeaderRebalanceInterval time.Duration
	// DisableLeaderRebalance leaves those elections to an operator
	// (auto.leader.rebalance.enable=false).
	DisableLeaderRebalance bool
	// Logger hears of failures, repairs and elections. Nil means silence.
	Logger *slog.Logger

	// Listener accepts Kafka clients and other brokers (listeners). Nil means that
	// only this process can use the broker. The broker closes it, also when Open fails.
	Listener net.Listener
	// AdvertisedAddr is the HOST:PORT that clients are told to connect to
	// (advertised.listeners). It defaults to the Listener's, with the machine's
	// name in the place of a wildcard, and has no effect without one.
	AdvertisedAddr string
	// Limits bounds what the Listener's clients can take.
	Limits Limits

	// DisableAutoCreate stops a first send from creating its topic
	// (auto.create.topics.enable=false).
	DisableAutoCreate bool
	// DisableTopicDeletion refuses to delete topics (delete.topic.enable=false).
	DisableTopicDeletion bool
	// Partitions is for topics that do not say how many (num.partitions). Zero means 1.
	Partitions int
	// MaxTopicCount (topic.max.count) and MaxPartitionCount (partition.max.count) bound the whole
	// cluster. Past them new ones get rillog.ErrPolicyViolation. Zero means 50,000 and 200,000.
	MaxTopicCount, MaxPartitionCount int
	// ReplicationFactor is for topics that do not say (default.replication.factor).
	// Zero means as many as brokers have ever joined, up to 3, growing as they do.
	ReplicationFactor int
	// TopicDefaults holds settings for topics that do not set them, under their
	// topic names, such as "retention.ms" (log.retention.ms).
	TopicDefaults map[string]string
	// RetentionCheckInterval is the time between looks for data to delete
	// (log.retention.check.interval.ms). Zero means 30 seconds.
	RetentionCheckInterval time.Duration
	// CompactionCheckInterval is the time between looks for logs to compact
	// (log.cleaner.backoff.ms). Zero means 15 seconds.
	CompactionCheckInterval time.Duration

	// Groups governs consumer groups and their offsets.
	Groups Groups
	// Fetching governs how consumers' fetches are served.
	Fetching Fetching
	// Replication governs how replicas copy each other.
	Replication Replication
	// Storage bounds the use of the disk, and governs its checking.
	Storage Storage
	// Transactions governs transactional producers.
	Transactions Transactions
	// Security says who may connect, and what they may do: a security.Config.
	// With nil anyone may connect, so Open refuses a Listener that other machines can reach.
	Security Security

	// FS holds Dir. Nil means the operating system's.
	FS rillog.FS
	// Clock gives the time of day, for timestamps, retention and expiry. Timeouts
	// do not use it. Nil means time.Now.
	Clock func() time.Time
	// Dial connects to the other brokers. Nil means TCP.
	Dial rillog.DialFunc

	// idGiven tells an ID of 0 from none.
	idGiven bool
}

// Limits bounds what clients over TCP can take from the process.
type Limits struct {
	// RequestBytes is the size of the largest request
	// (socket.request.max.bytes). Zero means 100 MiB.
	RequestBytes int
	// MemoryBytes is shared by the requests and responses of all connections
	// (queued.max.request.bytes). Zero means 256 MiB. A request other than a
	// produce may be 1/256 of it in size, or 64 KiB if that is more.
	// Decompressing batches, for any client, may take half as much again.
	MemoryBytes int64
	// Connections is how many may be open (max.connections). Zero means 4096.
	Connections int
	// IdleTimeout is how long a connection may go without a request or a response
	// (connections.max.idle.ms). Zero means 10 minutes.
	IdleTimeout time.Duration
}

// Groups governs consumer groups and their offsets.
type Groups struct {
	// MinSessionTimeout and MaxSessionTimeout bound what a member may ask for
	// (group.min.session.timeout.ms, group.max.session.timeout.ms). Zero means
	// 6 seconds and 30 minutes.
	MinSessionTimeout, MaxSessionTimeout time.Duration
	// InitialRebalanceDelay makes an empty group's first member wait for others
	// (group.initial.rebalance.delay.ms). With zero it starts at once.
	InitialRebalanceDelay time.Duration
	// ConsumerSessionTimeout is how long a group waits for a heartbeat from a member
	// on the consumer protocol (group.consumer.session.timeout.ms). Zero means 45 seconds.
	ConsumerSessionTimeout time.Duration
	// ConsumerHeartbeatInterval is how often such a member is told to send one
	// (group.consumer.heartbeat.interval.ms). Zero means 5 seconds, or a third of the session if less.
	ConsumerHeartbeatInterval time.Duration
	// MaxSize is the most members of one group (group.max.size). Zero means 1000.
	MaxSize int
	// MaxCount is the most groups that one broker coordinates (group.max.count).
	// Past it new groups are refused, and stored ones go on. Zero means 100,000.
	MaxCount int
	// OffsetMetadataBytes is the most metadata on one committed offset
	// (offset.metadata.max.bytes). Zero means 4096.
	OffsetMetadataBytes int
	// OffsetsPartitions is the partition count of __consumer_offsets, fixed when
	// it is created (offsets.topic.num.partitions). Zero means 16.
	OffsetsPartitions int
	// OffsetsRetention is how long an empty group's offsets are kept
	// (offsets.retention.minutes). Zero means for ever.
	OffsetsRetention time.Duration
	// OffsetsRetentionCheckInterval is the time between looks for expired offsets
	// (offsets.retention.check.interval.ms). Zero means 10 minutes.
	OffsetsRetentionCheckInterval time.Duration
	// OffsetsInCoordinator keeps offsets in the coordinator, under
	// /consumers/GROUP/offsets/TOPIC/PARTITION (offsets.storage=coordinator).
	OffsetsInCoordinator bool
}

func (g Groups) config() group.Config {
	return group.Config{
		MinSessionTimeout:             g.MinSessionTimeout,
		MaxSessionTimeout:             g.MaxSessionTimeout,
		InitialRebalanceDelay:         g.InitialRebalanceDelay,
		ConsumerSessionTimeout:        g.ConsumerSessionTimeout,
		ConsumerHeartbeatInterval:     g.ConsumerHeartbeatInterval,
		MaxSize:                       g.MaxSize,
		MaxCount:                      g.MaxCount,
		OffsetMetadataMaxBytes:        g.OffsetMetadataBytes,
		OffsetsRetention:              g.OffsetsRetention,
		OffsetsRetentionCheckInterval: g.OffsetsRetentionCheckInterval,
		OffsetsInCoordinator:          g.OffsetsInCoordinator,
	}
}

func (l Limits) config() wire.Limits {
	return wire.Limits{RequestBytes: int64(l.RequestBytes), MemoryBytes: l.MemoryBytes, Connections: l.Connections, Idle: l.IdleTimeout}
}

func (c *Config) check() error {
	if c.Dir == "" {
		return errors.New("no data directory is given (log.dirs)")
	}
	return c.Validate()
}

// Validate fails with rillog.ErrInvalidConfig if Open would refuse a setting.
// It does not ask for a Dir, nor look at the Listener: those may be added later.
func (c *Config) Validate() error {
	switch {
	case c.ID < 0:
		return invalidConfig(fmt.Errorf("node.id is negative: %d", c.ID))
	case c.ID == metadata.ToolMemberID:
		return invalidConfig(fmt.Errorf("node.id is %d, which is kept for rillog migrate", c.ID))
	}
	_, badSecurity := c.securityPolicy()
	badDefaults := topicconfig.CheckDefaults(c.TopicDefaults)
	if err := cmp.Or(c.settings().Check(), c.Groups.config().Validate(), badSecurity, badDefaults); err != nil {
		return invalidConfig(err)
	}
	return nil
}

// advertised gives the address for clients, or zeros without a listener.
func (c *Config) advertised() (host string, port int32, err error) {
	if c.Listener == nil {
		return "", 0, nil
	}
	boundHost, boundPort, boundErr := conf.SplitAddr(c.Listener.Addr().String())
	if c.AdvertisedAddr != "" {
		if host, port, err = conf.SplitAddr(c.AdvertisedAddr); err != nil {
			return "", 0, fmt.Errorf("advertised.listeners: %w", err)
		}
		if net.ParseIP(host).IsUnspecified() {
			return "", 0, fmt.Errorf("advertised.listeners is %q, but clients cannot connect to a wildcard", c.AdvertisedAddr)
		}
	}
	if (host == "" || port == 0) && boundErr != nil {
		return "", 0, fmt.Errorf("advertised.listeners is needed, as the listener's address %w", boundErr)
	}
	host, port = cmp.Or(host, boundHost), cmp.Or(port, boundPort)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = os.Hostname(); err != nil {
			return "", 0, fmt.Errorf("advertised.listeners is needed, as the machine has no name: %w", err)
		}
	}
	return host, port, nil
}

func invalidConfig(err error) error {
	if errors.Is(err, rillog.ErrInvalidConfig) {
		return err
	}
	return fmt.Errorf("%w: %w", rillog.ErrInvalidConfig, err)
}
