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

// glimpse is one replica at one moment.
type glimpse struct {
	place
	broker int32
	role   partition.Role
	partition.Offsets
	stable int64
	// announced is the end offset that it gives clients, or -1.
	announced int64
	taken     time.Time
}

func (g glimpse) leads() bool { return g.role.Leader == g.broker }

func (g glimpse) String() string {
	return fmt.Sprintf("%v on %d (leader %d, epochs %d/%d, replicas %v, ISR %v, ELR %v; start %d, LSO %d, HW %d, end %d)", g.place, g.broker,
		g.role.Leader, g.role.LeaderEpoch, g.role.PartitionEpoch, g.role.Replicas, g.role.ISR, g.role.ELR, g.Start, g.stable, g.HighWatermark, g.End)
}

// glimpses looks at a partition's replicas. It does not wait, and leaves out any that changes meanwhile.
func glimpses(c *brokertest.Cluster, at place) []glimpse {
	ids := c.IDs()
	all := make([]glimpse, 0, len(ids))
	for _, id := range ids {
		b := c.Broker(id)
		if b == nil {
			continue
		}
		p, err := c.Replica(id, at.topic, at.partition)
		if err != nil {
			continue
		}
		g := glimpse{place: at, broker: id, role: p.Role(), Offsets: p.Offsets(), stable: p.LastStableOffset(), announced: -1, taken: time.Now()}
		if g.leads() {
			found, _ := p.Lookup(context.Background(), partition.LookupRequest{Timestamp: kafka.LookupEnd, LeaderEpoch: g.role.LeaderEpoch})
			g.announced = found.Offset
		}
		if p.Offsets() == g.Offsets && p.Role().PartitionEpoch == g.role.PartitionEpoch && c.Broker(id) == b {
			all = append(all, g)
		}
	}
	return all
}

// lineage is one partition of one life of a topic.
type lineage struct {
	topic     rillog.TopicID
	partition int32
}

// past is what a partition's replicas have shown so far.
type past struct {
	// committed and announced hold the highest watermark, and end offset given out, in each leader epoch.
	committed, announced map[int32]int64
	leaders              map[int32]int32
	roles                map[int32]partition.Role
}

func eligible(role partition.Role, broker int32) bool {
	return slices.Contains(role.ISR, broker) || slices.Contains(role.ELR, broker)
}

// latest is the newest state that g or any replica before it has shown.
func (p *past) latest(g glimpse) partition.Role {
	latest := g.role
	for _, role := range p.roles {
		if role.PartitionEpoch > latest.PartitionEpoch {
			latest = role
		}
	}
	return latest
}

// dropped reports whether a later state than g's leaves it out. Its leader may then have it begin again, before it has heard.
func (p *past) dropped(g glimpse) bool { return !eligible(p.latest(g), g.broker) }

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
	place
	broker int32
}

// loss is why a replica may lack committed records. It ends when the replica is seen to have them all again.
type loss struct {
	// since is when data was last destroyed. Only a later glimpse tells anything.
	since time.Time
	// latent says that its files hold damage, which may be found at any time.
	latent bool
}

// monitor holds glimpses of the replicas against what replication promises.
type monitor struct {
	log *timeline

	mu sync.Mutex
	verdict
	pasts map[lineage]*past
	// unsynced holds the brokers that have ever lost what they had not synced.
	unsynced map[int32]bool
	losses   map[replicaID]loss
}

func newMonitor(log *timeline) *monitor {
	return &monitor{log: log, pasts: map[lineage]*past{}, unsynced: map[int32]bool{}, losses: map[replicaID]loss{}}
}

// harm is called before a broker loses what it has not synced, and anything of the given partitions.
func (m *monitor) harm(id int32, destroyed ...place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsynced[id] = true
	for _, at := range append(slices.Clip(destroyed), place{lazyTopic, 0}) {
		key := replicaID{at, id}
		m.losses[key] = loss{time.Now(), m.losses[key].latent}
	}
}

// setLatent names all the partitions whose files on a broker hold damage. Harm has been told of each.
func (m *monitor) setLatent(id int32, damaged []place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, l := range m.losses {
		if latent := slices.Contains(damaged, key.place); key.broker == id && latent != l.latent {
			m.losses[key] = loss{time.Now(), latent}
		}
	}
}

// endLosses takes the excuse from each replica that is in sync with the latest leader, and has all that it has committed.
func (m *monitor) endLosses(replicas []glimpse) {
	for _, leader := range replicas {
		if leader.announced < 0 || m.pasts[lineage{leader.role.TopicID, leader.partition}].latest(leader).PartitionEpoch > leader.role.PartitionEpoch {
			continue
		}
		for _, g := range replicas {
			key := replicaID{g.place, g.broker}
			inSync := g.role.TopicID == leader.role.TopicID && g.role.LeaderEpoch == leader.role.LeaderEpoch && slices.Contains(leader.role.ISR, g.broker)
			if l := m.losses[key]; inSync && g.End >= leader.announced && !l.latent && g.taken.After(l.since) {
				delete(m.losses, key)
			}
		}
	}
}

// lossy reports whether the topic may have lost committed records, which are on two replicas at least.
func (m *monitor) lossy(topic string) bool {
	return topic == riskyTopic || topic == lazyTopic && len(m.unsynced) > 1
}

func (m *monitor) observe(replicas []glimpse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range replicas {
		if len(m.verdict) > 20 {
			return
		}
		key := lineage{g.role.TopicID, g.partition}
		if m.pasts[key] == nil {
			m.pasts[key] = &past{map[int32]int64{}, map[int32]int64{}, map[int32]int32{}, map[int32]partition.Role{}}
		}
		found := len(m.verdict)
		m.judge(g, m.pasts[key])
		for _, v := range m.verdict[found:] {
			m.log.printf("!! %v", v)
		}
	}
	// What was seen in this round may be later than a glimpse of it, so it counts from the next.
	for _, g := range replicas {
		past, epoch := m.pasts[lineage{g.role.TopicID, g.partition}], g.role.LeaderEpoch
		past.committed[epoch], past.announced[epoch] = max(past.committed[epoch], g.HighWatermark), max(past.announced[epoch], g.announced)
		if old := past.roles[g.broker]; old.Leader != g.role.Leader && g.leads() || old.PartitionEpoch != g.role.PartitionEpoch {
			m.log.detailf("%v", g)
		}
		past.roles[g.broker] = g.role
	}
	m.endLosses(replicas)
}

func (m *monitor) judge(g glimpse, past *past) {
	epoch := g.role.LeaderEpoch
	if g.Start > g.stable || g.stable > g.HighWatermark || g.HighWatermark > g.End {
		m.add(disordered, "%v", g)
	}
	if old := past.roles[g.broker]; epoch < old.LeaderEpoch {
		m.add(disordered, "%v was in leader epoch %d before", g, old.LeaderEpoch)
	}
	if g.leads() {
		if other, led := past.leaders[epoch]; led && other != g.broker {
			m.add(diverged, "%v leads in the same epoch as %d did", g, other)
		}
		past.leaders[epoch] = g.broker
	}
	if m.lossy(g.topic) {
		return
	}
	if g.announced >= 0 && g.announced < upTo(past.announced, epoch) {
		m.add(disordered, "%v gives the end offset %d, after %d", g, g.announced, upTo(past.announced, epoch))
	}
	// A replica may not have heard that it left the ISR, so it answers only for the epochs before its own.
	committed := upTo(past.committed, epoch-1)
	if g.leads() {
		committed = upTo(past.committed, epoch)
	}
	_, excused := m.losses[replicaID{g.place, g.broker}]
	electable := eligible(g.role, g.broker) && !past.dropped(g)
	if g.End < committed && (g.leads() || electable && !excused) {
		m.add(incomplete, "%v lacks what was committed up to %d", g, committed)
	}
}
