package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// cluster is the committed state. Its methods decide or apply, and never touch
// the disk, the network or the clock. Only apply changes what is stored, for live
// commits, a standby and recovery alike.
type cluster struct {
	keys keyspace
	// hasForeignWrite says that a write by someone else was neither applied nor undone.
	hasForeignWrite bool
	// configured holds this broker's topic defaults, and defaults the cluster's over them.
	configured, defaults map[string]string

	identity metadata.ClusterID
	// level is the finalized feature level.
	level metadata.Level
	// broken holds the faults in keys that the whole cluster depends on.
	broken map[string]error

	// members holds the live brokers, by id. It is replaced, never changed.
	members []metadata.Broker
	// announced is members without those that are too old for the level.
	announced   []metadata.Broker
	known       map[int32]metadata.Registration
	liveBrokers liveBrokers
	reelections map[int32]metadata.Reelection

	topics map[string]*topic
	// folded finds a topic's name from any name that clashes with it.
	folded map[string]string
	// unreadable holds the topics whose keys make no sense. They are neither
	// served nor touched, and their names stay taken.
	unreadable map[string]error
	// partitionCount is that of all topics.
	partitionCount int
	// partitionsOn finds the partitions of which a broker has a replica, or has one to delete.
	partitionsOn map[int32]map[*partitionInfo]none
	// preferred counts the partitions whose first replica a broker is.
	preferred map[int32]int
	// growing holds the partitions that want more replicas when there are more brokers.
	growing map[*partitionInfo]none

	// requests holds the keys that an operator wrote and no controller has taken up.
	requests       map[string]none
	nextProducerID int64
	consumerKeys   map[string][]byte
	sharedValues   map[string][]byte
	sharedCopy     *metadata.Shared // nil when sharedValues has changed
}

type topic struct {
	name       string
	id         rillog.TopicID
	partitions []*partitionInfo
	grows      bool
	settings   map[string]string
	fallbacks  map[string]string // see metadata.Fallbacks
	// config is nil if the settings are not valid. The topic is then offline
	// until they are corrected, since the defaults might delete its records.
	config   *topicconfig.Config
	deleting bool

	// unreviewed counts its partitions in the term's backlog. Those from seen up
	// to inherited are there without a mark of their own.
	unreviewed, seen, inherited int
	// behind says that its deletion or assignment has a step to take once they are reviewed.
	behind bool
}

type partitionInfo struct {
	topic *topic
	index int32
	state state
	// listed is what the topic's assignment says of the partition.
	listed struct{ replicas, adding, removing []int32 }
	// replicas has those of state.Replicas and state.Retired.
	replicas []replicaInfo

	// The rest, with the phases of the replicas, means something only in a term.
	// Between terms it is as in a new partition.
	phase      partitionPhase
	unreviewed bool
	// election is the election that somebody has asked for.
	election electionType
	// ends holds where the replicas said that their logs end, in this partition epoch.
	ends map[int32]log.End
}

type replicaInfo struct {
	broker int32
	phase  replicaPhase
}

func newCluster(defaults map[string]string) *cluster {
	return &cluster{keys: newKeyspace(), level: metadata.Level1, configured: defaults, defaults: defaults, broken: map[string]error{},
		known: map[int32]metadata.Registration{}, reelections: map[int32]metadata.Reelection{},
		topics: map[string]*topic{}, folded: map[string]string{}, unreadable: map[string]error{},
		partitionsOn: map[int32]map[*partitionInfo]none{}, preferred: map[int32]int{}, growing: map[*partitionInfo]none{},
		requests: map[string]none{}, consumerKeys: map[string][]byte{}, sharedValues: map[string][]byte{}}
}

// asObserved is the cluster without what a term knew ahead of the coordinator's updates.
func (c *cluster) asObserved() *cluster {
	if len(c.keys.own) == 0 && !c.hasForeignWrite {
		return c
	}
	next := newCluster(c.configured)
	next.applyAll(next.keys.observe(slices.Collect(maps.Values(c.keys.observed))))
	next.setMembers(c.members)
	return next
}

// resetPhases clears what a term has left in the partitions, so that winning the next need not visit them.
func (c *cluster) resetPhases() {
	for _, t := range c.topics {
		for _, p := range t.partitions {
			p.phase, p.unreviewed, p.election, p.ends = partitionNew, false, noElection, nil
			for i := range p.replicas {
				p.replicas[i].phase = replicaNonexistent
			}
		}
	}
}

// fold maps names that clash to one: by case, since they would share a
// directory on macOS and Windows, and by '.' and '_', as in Kafka's metrics.
func fold(name string) string { return strings.ReplaceAll(strings.ToLower(name), ".", "_") }

// sortedTopics keeps decisions repeatable.
func (c *cluster) sortedTopics() []*topic {
	return slices.SortedFunc(maps.Values(c.topics), func(a, b *topic) int { return strings.Compare(a.name, b.name) })
}

// find returns a topic that is not being deleted.
func (c *cluster) find(name string) (*topic, error) {
	if t := c.topics[name]; t != nil && !t.deleting {
		return t, nil
	}
	return nil, cmp.Or(c.unreadable[name], kafka.CheckTopicName(name), fmt.Errorf("%w: %q", rillog.ErrUnknownTopicOrPartition, name))
}

func (c *cluster) findPartition(tp rillog.TopicPartition) (*partitionInfo, error) {
	t, err := c.find(tp.Topic)
	if err != nil {
		return nil, err
	}
	if tp.Partition < 0 || int(tp.Partition) >= len(t.partitions) {
		return nil, fmt.Errorf("%w: %q has no partition %d", rillog.ErrUnknownTopicOrPartition, tp.Topic, tp.Partition)
	}
	return t.partitions[tp.Partition], nil
}

func (c *cluster) findReplica(ref partition.Ref) (*partitionInfo, error) {
	p, err := c.findPartition(ref.TopicPartition)
	if err == nil && p.topic.id != ref.TopicID {
		return nil, rillog.ErrUnknownTopicID
	}
	return p, err
}

// describe is a topic as it appears in brokers' images.
func (c *cluster) describe(t *topic) *metadata.Topic {
	d := &metadata.Topic{Name: t.name, ID: t.id, Settings: t.settings, Fallbacks: t.fallbacks, Config: t.configForBrokers(),
		Partitions: make([]partition.State, len(t.partitions))}
	for i, p := range t.partitions {
		d.Partitions[i] = c.describePartition(p)
	}
	return d
}

func (c *cluster) describePartition(p *partitionInfo) partition.State {
	s := p.state
	d := partition.State{Leader: metadata.NoBroker, LeaderEpoch: s.LeaderEpoch, PartitionEpoch: s.PartitionEpoch,
		Replicas: s.Replicas, ELR: s.ELR, MinISR: s.MinISR, Adding: s.Adding, Removing: removing(s), Divergence: s.Divergence}
	if p.hasState() {
		d.ISR = s.ISR
	}
	// A restarted leader must not lead in its old epoch while the new one awaits its commit.
	if p.topic.config != nil && c.liveBrokers.leads(s) {
		d.Leader = s.Leader
	}
	return d
}

// assignment is the topic's as it should be stored, with these partitions more.
func (t *topic) assignment(added [][]int32) metadata.Assignment {
	replicas := make([][]int32, len(t.partitions))
	for i, p := range t.partitions {
		replicas[i] = p.state.Replicas
	}
	v := metadata.NewAssignment(t.id, append(replicas, added...))
	v.Grows = t.partitions[0].state.Grows
	for _, p := range t.partitions {
		if len(p.state.Adding) > 0 {
			v.Adding[p.index] = p.state.Adding
		}
		if leaving := removing(p.state); len(leaving) > 0 {
			v.Removing[p.index] = leaving
		}
	}
	return v
}

func (p *partitionInfo) name() rillog.TopicPartition {
	return rillog.TopicPartition{Topic: p.topic.name, Partition: p.index}
}

// hasState reports whether the partition has a stored state.
func (p *partitionInfo) hasState() bool { return p.state.PartitionEpoch >= 0 }

// replicaOn returns nil if the broker has none.
func (p *partitionInfo) replicaOn(broker int32) *replicaInfo {
	if i := slices.IndexFunc(p.replicas, func(r replicaInfo) bool { return r.broker == broker }); i >= 0 {
		return &p.replicas[i]
	}
	return nil
}

// assignmentMatches reports whether the assignment agrees with the state.
func (p *partitionInfo) assignmentMatches() bool {
	return slices.Equal(p.listed.replicas, p.state.Replicas) && slices.Equal(p.listed.adding, p.state.Adding) &&
		slices.Equal(p.listed.removing, removing(p.state))
}
