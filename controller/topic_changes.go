package controller

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

type addPartitions metadata.Growth

func (e addPartitions) run(r *reign) (none, condition, error) {
	t, err := r.cluster.find(e.Topic)
	if err != nil {
		return none{}, nil, err
	}
	added, err := r.cluster.decideGrowth(t, metadata.Growth(e))
	if err != nil || e.ValidateOnly {
		return none{}, nil, err
	}
	if err := r.extend(t, added); err != nil {
		return none{}, nil, err
	}
	return none{}, r.told(t), nil
}

func (r *reign) extend(t *topic, added [][]int32) error {
	have := len(t.partitions)
	if err := r.commitInParts(r.cluster.keys.remove(stateKeys(t.name, have, have+len(added))...)); err != nil {
		return err
	}
	if err := r.put(metadata.AssignmentKey(t.name), metadata.Encode(t.assignment(added))); err != nil {
		return err
	}
	return r.publish(t)
}

func (c *cluster) decideGrowth(t *topic, g metadata.Growth) ([][]int32, error) {
	have, want := len(t.partitions), int(g.Total)
	replicas := len(destination(t.partitions[0].state))
	switch {
	case kafka.IsInternal(t.name):
		return nil, fmt.Errorf("%w: the partition count of %s is fixed, because it decides where each group or transaction is stored", rillog.ErrInvalidTopic, t.name)
	case want <= have:
		return nil, fmt.Errorf("%w: %q has %d, and %d is not an increase", rillog.ErrInvalidPartitions, t.name, have, want)
	case want > metadata.MaxPartitions:
		return nil, checkPartitionCount(want)
	case g.Assignment == nil:
		return c.place(want-have, replicas)
	case len(g.Assignment) != want-have:
		return nil, fmt.Errorf("%w: %d partitions are added, but %d are assigned", rillog.ErrInvalidReplicaAssignment, want-have, len(g.Assignment))
	}
	return g.Assignment, c.checkAssignment(have, replicas, g.Assignment)
}

type alterSettings metadata.Alteration

func (e alterSettings) run(r *reign) (none, condition, error) {
	t, err := r.cluster.find(e.Topic)
	if err != nil {
		return none{}, nil, err
	}
	settings, err := r.cluster.decideSettings(t, metadata.Alteration(e))
	if err != nil || e.ValidateOnly {
		return none{}, nil, err
	}
	if err := r.put(metadata.SettingsKey(t.name), metadata.Encode(r.cluster.storedSettings(t, settings))); err != nil {
		return none{}, nil, err
	}
	if err := r.publish(t); err != nil {
		return none{}, nil, err
	}
	return none{}, r.told(t), nil
}

func (c *cluster) decideSettings(t *topic, a metadata.Alteration) (map[string]string, error) {
	current := t.settings
	if a.Replace {
		current = nil
	}
	edits := a.Edits
	if a.IfUnset {
		edits = slices.DeleteFunc(slices.Clone(edits), func(e topicconfig.Edit) bool {
			_, set := current[e.Name]
			return set
		})
	}
	settings, err := c.editSettings(c.defaultsFor(t), current, edits)
	if err != nil {
		return nil, err
	}
	if kafka.IsInternal(t.name) && settings["cleanup.policy"] != "compact" {
		return nil, fmt.Errorf("%w: %s must keep cleanup.policy=compact, or retention would delete live state", rillog.ErrInvalidConfig, t.name)
	}
	if kafka.IsInternal(t.name) && settings["flush.messages"] != "1" {
		return nil, fmt.Errorf("%w: %s must keep flush.messages=1, or a power cut could undo acknowledged commits", rillog.ErrInvalidConfig, t.name)
	}
	return settings, nil
}

// editSettings also refuses what a broker of the cluster's level could not parse.
func (c *cluster) editSettings(defaults, current map[string]string, edits []topicconfig.Edit) (map[string]string, error) {
	settings, err := topicconfig.Apply(defaults, current, edits)
	if err != nil {
		return nil, err
	}
	return settings, c.level.RequireSettings(settings)
}
