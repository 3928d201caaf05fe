package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
)

// feature is a part of the workload, or a setting, that a seed may leave out.
type feature string

const (
	groups       feature = "groups"
	transactions feature = "transactions"
	sharedTxnID  feature = "twins" // two producers share a transactional id
	streams      feature = "streams"
	jobs         feature = "jobs"
	moves        feature = "moves"
	trims        feature = "trims"
	retention    feature = "retention"
	churn        feature = "churn"
	unclean      feature = "unclean"
	// scrubs look for damage, and make a checkpoint, every few seconds.
	scrubs feature = "scrubs"
	// static gives the members of groups instance ids.
	static feature = "static"
	// treeOffsets keeps the offsets of groups in the coordinator.
	treeOffsets feature = "tree-offsets"
	// powerCutsAnywhere cuts the power of any brokers, and not only that of the victim.
	powerCutsAnywhere feature = "blackouts"
)

var allFeatures = []feature{groups, transactions, sharedTxnID, streams, jobs, moves, trims, retention, churn, powerCutsAnywhere, treeOffsets, unclean, static, scrubs}

const (
	offsetsTopic = "__consumer_offsets"
	txnTopic     = "__transaction_state"
	// internalPartitions is the size of both.
	internalPartitions = 2
	scrubInterval      = 3 * time.Second
)

// plan is what a seed decides before the cluster starts. Each seed leaves out
// some features and some faults, so that the others meet more often.
type plan struct {
	seed     uint64
	backend  brokertest.Backend
	brokers  int
	features []feature
	faults   []fault
	// victim is the only broker whose disk is emptied or damaged.
	victim int32
	// pace is high where faults come fast, and few outlast a session.
	pace int
	// dropSilent holds for half of the seeds on Raft.
	dropSilent bool

	latency, session, maxLag time.Duration
	segmentBytes             string
	assignor                 consumer.Assignor
	topics                   []admin.Topic
	queue                    queuePlan
}

func newPlan(seed uint64) plan {
	r := rand.New(rand.NewPCG(seed, 0))
	p := plan{
		seed: seed, backend: brokertest.Backend(seed % 2), brokers: pick(r, 3, 3, 3, 4, 4, 5),
		latency:      pick(r, 0, time.Millisecond, 3*time.Millisecond, 10*time.Millisecond),
		session:      pick(r, 3*time.Second, 6*time.Second),
		maxLag:       pick(r, 2*time.Second, 10*time.Second),
		segmentBytes: pick(r, "1024", "1024", "4096", "1000000"),
		assignor:     pick(r, consumer.Range, consumer.CooperativeSticky),
	}
	p.dropSilent = seed%4 == 1
	p.pace = pick(r, 3, 8, 20)
	p.victim = 1 + r.Int32N(int32(p.brokers))
	for _, f := range allFeatures {
		if r.IntN(2) == 0 {
			p.features = append(p.features, f)
		}
	}
	for _, i := range r.Perm(len(allFaults))[:3+r.IntN(len(allFaults)/2)] {
		p.faults = append(p.faults, allFaults[i])
	}
	add := func(name string, partitions int, settings ...string) {
		t := admin.Topic{Name: name, Partitions: partitions, ReplicationFactor: 3, Settings: map[string]string{}}
		for pair := range slices.Chunk(settings, 2) {
			t.Settings[pair[0]] = pair[1]
		}
		p.topics = append(p.topics, t)
	}
	add(plainTopic, 2)
	add(ledgerTopic, 2)
	add(lazyTopic, 1, pick(r, []string{"flush.messages", "7"}, []string{"flush.messages", "1000"}, []string{"flush.ms", "2000"})...)
	add(keyedTopic, 1, "cleanup.policy", "compact", "segment.bytes", "1024", "min.cleanable.dirty.ratio", "0.01", "delete.retention.ms", pick(r, "0", "2000", "60000"))
	if p.has(streams) {
		add(copyTopic, 2)
	}
	if p.has(retention) {
		add(trimmedTopic, 1, "segment.bytes", "1024", "retention.bytes", "1024")
	} else if p.has(trims) {
		add(trimmedTopic, 1)
	}
	if p.has(unclean) {
		add(riskyTopic, 1, "min.insync.replicas", "1", "unclean.leader.election.enable", "true")
	}
	if p.has(churn) {
		add(churnTopic, 1)
	}
	p.planQueue()
	p.planTotals()
	p.planTable()
	p.planGroups()
	return p
}

func (p plan) String() string {
	return fmt.Sprintf("seed %d: %d brokers on %v, victim %d, pace %d, latency %v, session %v, drop silent %v, lag %v, segments of %s, %s\nfeatures: %v\nfaults: %v\nqueue: %+v",
		p.seed, p.brokers, p.backend, p.victim, p.pace, p.latency, p.session, p.dropSilent, p.maxLag, p.segmentBytes, p.assignor, p.features, p.faults, p.queue)
}

func (p plan) has(f feature) bool { return slices.Contains(p.features, f) }

// includes reports whether the plan has a feature or a fault of this name.
func (p plan) includes(name string) bool {
	return p.has(feature(name)) || slices.ContainsFunc(p.faults, func(f fault) bool { return f.name == name })
}

func rackOf(broker int32) string { return fmt.Sprint("rack-", broker) }

func (p plan) configure(id int32, cfg *broker.Config) {
	// On some seeds the consumers outnumber the sessions, and displace each other or go without.
	cfg.Rack, cfg.Fetching.Sessions = rackOf(id), []int{0, 0, 2}[p.seed%3]
	cfg.DisableAutoCreate, cfg.ReplicationFactor = true, 3
	cfg.TopicDefaults = map[string]string{"segment.bytes": p.segmentBytes, "index.interval.bytes": "256"}
	cfg.RetentionCheckInterval, cfg.CompactionCheckInterval, cfg.LeaderRebalanceInterval = 2*time.Second, 2*time.Second, 15*time.Second
	cfg.Groups.OffsetsPartitions, cfg.Transactions.StatePartitions = internalPartitions, internalPartitions
	cfg.Groups.OffsetsInCoordinator, cfg.Groups.ConsumerSessionTimeout = p.has(treeOffsets), memberTimeout
	if p.has(scrubs) {
		cfg.Storage.ScrubInterval = scrubInterval
	}
	cfg.Replication = broker.Replication{MaxLag: p.maxLag, DiskTimeout: 2 * p.maxLag}
}

func (p plan) topic(name string) admin.Topic {
	return p.topics[slices.IndexFunc(p.topics, func(t admin.Topic) bool { return t.Name == name })]
}

func (p plan) randomPartition(r *rand.Rand, topic string) topicPartition {
	return topicPartition{topic, r.Int32N(int32(p.topic(topic).Partitions))}
}

func partitionsOf(topics ...admin.Topic) (all []topicPartition) {
	for _, t := range topics {
		for i := range int32(t.Partitions) {
			all = append(all, topicPartition{t.Name, i})
		}
	}
	return all
}

// written lists the partitions that the writers write.
func (p plan) written() []topicPartition {
	return slices.DeleteFunc(partitionsOf(p.topics...), func(at topicPartition) bool { return at.topic == copyTopic })
}

// transactional lists those that transactions write. A topic that may lose a marker is not among them.
func (p plan) transactional() []topicPartition {
	return slices.DeleteFunc(p.written(), func(at topicPartition) bool {
		return at.topic == plainTopic || at.topic == riskyTopic || at.topic == lazyTopic && p.has(powerCutsAnywhere)
	})
}

// internal lists the topics that the brokers make for themselves, and those of the queues, the table and the stream's store.
func (p plan) internal() (topics []admin.Topic) {
	if p.has(groups) || p.has(streams) || p.has(jobs) {
		topics = append(topics, admin.Topic{Name: offsetsTopic, Partitions: internalPartitions})
	}
	if p.has(transactions) || p.has(streams) || p.has(jobs) {
		topics = append(topics, admin.Topic{Name: txnTopic, Partitions: internalPartitions})
	}
	if p.has(tables) {
		topics = append(topics, admin.Topic{Name: tableTopic, Partitions: tablePartitions})
	}
	if p.has(totals) {
		topics = append(topics, admin.Topic{Name: changelogTopic, Partitions: p.topic(ledgerTopic).Partitions})
	}
	if p.has(jobs) {
		topics = append(topics, queueTopics()...)
	}
	return topics
}

// usedPartitions lists the partitions that are in use.
func (p plan) usedPartitions() []topicPartition {
	return partitionsOf(slices.Concat(p.topics, p.internal())...)
}
