package metadata

import (
	"cmp"
	"slices"

	"github.com/rillog/rillog/partition"
)

// Delta is the body of UpdateMetadata: what a broker's image lacks.
type Delta struct {
	// Full says that topics in neither Topics nor Pending do not exist.
	Full bool `json:"Full"`
	// Pending names the topics that later deltas bring, so that no message is large.
	Pending   []string `json:"Pending"`
	ClusterID string   `json:"ClusterID"`
	Brokers   []Broker `json:"Brokers"`
	// Level is the finalized feature level.
	Level Level `json:"Level,omitempty"`
	// Shared is nil if it has not changed.
	Shared *Shared `json:"Shared"`
	// Topics holds by name the topics that are new, or have new settings or more
	// partitions, and nil for a deleted one.
	Topics map[string]*Topic `json:"Topics"`
	// Partitions holds the changed partitions of other topics, by topic name.
	Partitions map[string]map[int32]partition.State `json:"Partitions"`
}

func (im *Image) with(controller int32, d Delta) *Image {
	kept := im
	if d.Full {
		kept = new(Image)
	}
	byName, byID := draftOf(kept.byName), draftOf(kept.byID)
	put := func(name string, t *Topic) {
		if old := byName.get(name); old != nil {
			byID.set(string(old.ID[:]), nil)
		}
		if byName.set(name, t); t != nil {
			byID.set(string(t.ID[:]), t)
		}
	}
	if d.Full {
		for _, name := range d.Pending {
			put(name, im.Topic(name))
		}
	}
	for name, t := range d.Topics {
		put(name, t)
	}
	for name, changed := range d.Partitions {
		if t := byName.get(name); t != nil {
			put(name, t.with(changed))
		}
	}
	return &Image{ClusterID: d.ClusterID, ControllerID: controller, Brokers: d.Brokers, Level: d.Level.OrFirst(), Shared: cmp.Or(d.Shared, im.Shared),
		byName: byName.topicIndex, byID: byID.topicIndex}
}

func (t Topic) with(changed map[int32]partition.State) *Topic {
	t.Partitions = slices.Clone(t.Partitions)
	for i, p := range changed {
		if i >= 0 && int(i) < len(t.Partitions) {
			t.Partitions[i] = p
		}
	}
	return &t
}
