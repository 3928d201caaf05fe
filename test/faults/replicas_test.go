package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

// replicaSample is one replica at one moment.
type replicaSample struct {
	topicPartition
	broker int32
	role   partition.Role
	partition.Offsets
	stable int64
	// announced is the end offset that it gives clients, or -1.
	announced int64
	taken     time.Time
}

func (s replicaSample) leads() bool { return s.role.Leader == s.broker }

func (s replicaSample) String() string {
	return fmt.Sprintf("%v on %d (leader %d, epochs %d/%d, replicas %v, ISR %v, ELR %v; start %d, LSO %d, HW %d, end %d)", s.topicPartition, s.broker,
		s.role.Leader, s.role.LeaderEpoch, s.role.PartitionEpoch, s.role.Replicas, s.role.ISR, s.role.ELR, s.Start, s.stable, s.HighWatermark, s.End)
}

// sampleReplicas looks at a partition's replicas. It does not wait, and leaves out any that changes meanwhile.
func sampleReplicas(c *brokertest.Cluster, at topicPartition) []replicaSample {
	ids := c.IDs()
	all := make([]replicaSample, 0, len(ids))
	for _, id := range ids {
		b := c.Broker(id)
		if b == nil {
			continue
		}
		p, err := c.Replica(id, at.topic, at.partition)
		if err != nil {
			continue
		}
		s := replicaSample{topicPartition: at, broker: id, role: p.Role(), Offsets: p.Offsets(), stable: p.LastStableOffset(), announced: -1, taken: time.Now()}
		if s.leads() {
			found, _ := p.Lookup(context.Background(), partition.LookupRequest{Timestamp: kafka.LookupEnd, LeaderEpoch: s.role.LeaderEpoch})
			s.announced = found.Offset
		}
		if p.Offsets() == s.Offsets && p.Role().PartitionEpoch == s.role.PartitionEpoch && c.Broker(id) == b {
			all = append(all, s)
		}
	}
	return all
}

// partitionID is a partition by its topic's id, so a topic that is created again has new ones.
type partitionID struct {
	topic     rillog.TopicID
	partition int32
}

// partitionHistory is what a partition's replicas have shown so far.
type partitionHistory struct {
	// committed and announced hold the highest watermark, and end offset given out, in each leader epoch.
	committed, announced map[int32]int64
	leaders              map[int32]int32
	roles                map[int32]partition.Role
}

func eligible(role partition.Role, broker int32) bool {
	return slices.Contains(role.ISR, broker) || slices.Contains(role.ELR, broker)
}

// latest is the newest state that s or any replica before it has shown.
func (p *partitionHistory) latest(s replicaSample) partition.Role {
	latest := s.role
	for _, role := range p.roles {
		if role.PartitionEpoch > latest.PartitionEpoch {
			latest = role
		}
	}
	return latest
}

// dropped reports whether a later state than g's leaves it out. Its leader may then have it begin again, before it has heard.
func (p *partitionHistory) dropped(s replicaSample) bool { return !eligible(p.latest(s), s.broker) }

func upTo(byEpoch map[int32]int64, epoch int32) (most int64) {
	for e, offset := range byEpoch {
		if e <= epoch {
			most = max(most, offset)
		}
	}
	return most
}

// replicaID names one broker's copy of a partition.
type replicaID struct {
	topicPartition
	broker int32
}

// loss is why a replica may lack committed records. It ends when the replica is seen to have them all again.
type loss struct {
	// since is when data was last destroyed. Only a later sample tells anything.
	since time.Time
	// latent says that its files hold damage, which may be found at any time.
	latent bool
}

// monitor checks samples of the replicas against what replication promises.
type monitor struct {
	log *timeline

	mu sync.Mutex
	violations
	histories map[partitionID]*partitionHistory
	// unsynced holds the brokers that have ever lost what they had not synced.
	unsynced map[int32]bool
	losses   map[replicaID]loss
}

func newMonitor(log *timeline) *monitor {
	return &monitor{log: log, histories: map[partitionID]*partitionHistory{}, unsynced: map[int32]bool{}, losses: map[replicaID]loss{}}
}

// noteDataLoss is called before a broker loses what it has not synced, and anything of the given partitions.
func (m *monitor) noteDataLoss(id int32, destroyed ...topicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsynced[id] = true
	for _, at := range append(slices.Clip(destroyed), topicPartition{lazyTopic, 0}) {
		key := replicaID{at, id}
		m.losses[key] = loss{time.Now(), m.losses[key].latent}
	}
}

// setLatent names all the partitions whose files on a broker hold damage. noteDataLoss has been told of each.
func (m *monitor) setLatent(id int32, damaged []topicPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, l := range m.losses {
		if latent := slices.Contains(damaged, key.topicPartition); key.broker == id && latent != l.latent {
			m.losses[key] = loss{time.Now(), latent}
		}
	}
}

// endLosses stops excusing each replica that is in sync with the latest leader, and has all that it has committed.
func (m *monitor) endLosses(replicas []replicaSample) {
	for _, leader := range replicas {
		if leader.announced < 0 || m.histories[partitionID{leader.role.TopicID, leader.partition}].latest(leader).PartitionEpoch > leader.role.PartitionEpoch {
			continue
		}
		for _, s := range replicas {
			key := replicaID{s.topicPartition, s.broker}
			inSync := s.role.TopicID == leader.role.TopicID && s.role.LeaderEpoch == leader.role.LeaderEpoch && slices.Contains(leader.role.ISR, s.broker)
			if l := m.losses[key]; inSync && s.End >= leader.announced && !l.latent && s.taken.After(l.since) {
				delete(m.losses, key)
			}
		}
	}
}

// lossy reports whether the topic may have lost committed records, which are on two replicas at least.
func (m *monitor) lossy(topic string) bool {
	return topic == riskyTopic || topic == lazyTopic && len(m.unsynced) > 1
}

func (m *monitor) observe(replicas []replicaSample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range replicas {
		if len(m.violations) > 20 {
			return
		}
		key := partitionID{s.role.TopicID, s.partition}
		if m.histories[key] == nil {
			m.histories[key] = &partitionHistory{map[int32]int64{}, map[int32]int64{}, map[int32]int32{}, map[int32]partition.Role{}}
		}
		found := len(m.violations)
		m.checkSample(s, m.histories[key])
		for _, v := range m.violations[found:] {
			m.log.printf("!! %v", v)
		}
	}
	// What was seen in this round may be later than a sample of it, so it counts from the next.
	for _, s := range replicas {
		partitionHistory, epoch := m.histories[partitionID{s.role.TopicID, s.partition}], s.role.LeaderEpoch
		partitionHistory.committed[epoch], partitionHistory.announced[epoch] = max(partitionHistory.committed[epoch], s.HighWatermark), max(partitionHistory.announced[epoch], s.announced)
		if old := partitionHistory.roles[s.broker]; old.Leader != s.role.Leader && s.leads() || old.PartitionEpoch != s.role.PartitionEpoch {
			m.log.detailf("%v", s)
		}
		partitionHistory.roles[s.broker] = s.role
	}
	m.endLosses(replicas)
}

func (m *monitor) checkSample(s replicaSample, partitionHistory *partitionHistory) {
	epoch := s.role.LeaderEpoch
	if s.Start > s.stable || s.stable > s.HighWatermark || s.HighWatermark > s.End {
		m.add(disordered, "%v", s)
	}
	if old := partitionHistory.roles[s.broker]; epoch < old.LeaderEpoch {
		m.add(disordered, "%v was in leader epoch %d before", s, old.LeaderEpoch)
	}
	if s.leads() {
		if other, led := partitionHistory.leaders[epoch]; led && other != s.broker {
			m.add(diverged, "%v leads in the same epoch as %d did", s, other)
		}
		partitionHistory.leaders[epoch] = s.broker
	}
	if m.lossy(s.topic) {
		return
	}
	if s.announced >= 0 && s.announced < upTo(partitionHistory.announced, epoch) {
		m.add(disordered, "%v gives the end offset %d, after %d", s, s.announced, upTo(partitionHistory.announced, epoch))
	}
	// A replica may not have heard that it left the ISR, so it answers only for the epochs before its own.
	committed := upTo(partitionHistory.committed, epoch-1)
	if s.leads() {
		committed = upTo(partitionHistory.committed, epoch)
	}
	_, excused := m.losses[replicaID{s.topicPartition, s.broker}]
	electable := eligible(s.role, s.broker) && !partitionHistory.dropped(s)
	if s.End < committed && (s.leads() || electable && !excused) {
		m.add(incomplete, "%v lacks what was committed up to %d", s, committed)
	}
}
