package metadata

import (
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// NoBroker stands for a leader or a controller where there is none.
const NoBroker = -1

// ToolMemberID is the member id of a tool that joins to keep the metadata from changing. It is not a broker.
const ToolMemberID = math.MaxInt32

// Broker is a live member of the cluster.
type Broker struct {
	ID int32 `json:"ID"`
	// Host and Port are zero for a broker without a listener.
	Host  string `json:"Host"`
	Port  int32  `json:"Port"`
	Rack  string `json:"Rack"`
	Epoch int64  `json:"Epoch"`
	// Directory is the id of its data directory.
	Directory string `json:"Directory"`
}

// Topic is one state of a topic. It is shared and never changed.
type Topic struct {
	Name       string            `json:"Name"`
	ID         rillog.TopicID    `json:"ID"`
	Partitions []partition.State `json:"Partitions"` // indexed by partition
	// Settings holds only what was set on the topic itself.
	Settings map[string]string `json:"Settings"`
	// Fallbacks lie between the built-in defaults and the broker's: see [Fallbacks].
	Fallbacks map[string]string `json:"Fallbacks,omitempty"`
	// Config is Settings over the defaults. It is nil, and the topic offline,
	// if the stored settings are not valid for this broker.
	Config *topicconfig.Config `json:"Config"`
}

// Image is the cluster at one moment. It is shared and never changed.
type Image struct {
	ClusterID    string
	ControllerID int32
	Brokers      []Broker // sorted by id
	// Level is the finalized feature level, as far as this broker knows.
	Level Level
	// Shared is nil until the controller has sent it.
	Shared *Shared
	byName *topicIndex
	byID   *topicIndex
}

// Topic returns nil if there is no such topic, or it is being deleted.
func (im *Image) Topic(name string) *Topic { return im.byName.get(name) }

// TopicByID is Topic, by id.
func (im *Image) TopicByID(id rillog.TopicID) *Topic { return im.byID.get(string(id[:])) }

// Topics lists all topics by name.
func (im *Image) Topics() []*Topic {
	return slices.SortedFunc(im.byName.all(), func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
}

// ChangedTopics yields, in order of name, each topic that has been replaced since
// an older image, as it was and as it is. Nil stands for no topic. The two may be
// equal in content. It does not visit the topics of shards that the images share.
func (im *Image) ChangedTopics(since *Image) iter.Seq2[*Topic, *Topic] {
	return func(yield func(before, after *Topic) bool) {
		names := im.byName.changedKeys(since.byName)
		slices.Sort(names)
		for _, name := range names {
			if !yield(since.Topic(name), im.Topic(name)) {
				return
			}
		}
	}
}

// Partition reports false if there is no such topic or partition.
func (im *Image) Partition(tp rillog.TopicPartition) (partition.State, bool) {
	t := im.Topic(tp.Topic)
	if t == nil || tp.Partition < 0 || int(tp.Partition) >= len(t.Partitions) {
		return partition.State{}, false
	}
	return t.Partitions[tp.Partition], true
}

// Broker reports false unless the broker is alive.
func (im *Image) Broker(id int32) (Broker, bool) {
	i := slices.IndexFunc(im.Brokers, func(b Broker) bool { return b.ID == id })
	if i < 0 {
		return Broker{}, false
	}
	return im.Brokers[i], true
}
