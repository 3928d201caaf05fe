package controller

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

// OpAddPartitions raises a topic's partition count.
var OpAddPartitions = declare("AddPartitions", Traits{Visible: true}, (*activeController).addPartitions)

func (ac *activeController) addPartitions(req NewPartitions) (none, condition, error) {
	t, err := ac.cluster.find(req.Topic)
	if err != nil {
		return none{}, nil, err
	}
	added, err := ac.cluster.decideGrowth(t, req)
	if err == nil {
		err = ac.checkLimits(t.name, len(added))
	}
	if err != nil || req.ValidateOnly {
		return none{}, nil, err
	}
	if err := ac.extend(t, added); err != nil {
		return none{}, nil, err
	}
	return none{}, ac.appliedLocally(t), nil
}

func (ac *activeController) extend(t *topic, added [][]int32) error {
	have := len(t.partitions)
	if err := ac.commitInParts(ac.cluster.keys.remove(stateKeys(t.name, have, have+len(added))...)); err != nil {
		return err
	}
	if err := ac.put(metadata.AssignmentKey(t.name), metadata.Encode(t.assignment(added))); err != nil {
		return err
	}
	return ac.publish(t)
}

func (c *cluster) decideGrowth(t *topic, g NewPartitions) ([][]int32, error) {
	have, want := len(t.partitions), int(g.Total)
	replicas := len(destination(t.partitions[0].state))
	switch {
	case kafka.IsInternal(t.name):
		return nil, fmt.Errorf("%w: the partition count of %s is fixed, because it decides where each group or transaction is stored", rillog.ErrInvalidTopic, t.name)
	case t.keepsKeysInPlace():
		return nil, fmt.Errorf("%w: %q is a table, and more partitions would move its keys", rillog.ErrInvalidPartitions, t.name)
	case want <= have:
		return nil, fmt.Errorf("%w: %q has %d, and %d is not an increase", rillog.ErrInvalidPartitions, t.name, have, want)
	case want > MaxPartitions:
		return nil, checkPartitionCount(want)
	case g.Assignment == nil:
		return c.place(want-have, replicas)
	case len(g.Assignment) != want-have:
		return nil, fmt.Errorf("%w: %d partitions are added, but %d are assigned", rillog.ErrInvalidReplicaAssignment, want-have, len(g.Assignment))
	}
	return g.Assignment, c.checkAssignment(have, replicas, g.Assignment)
}

// OpAlterSettings changes a topic's settings.
var OpAlterSettings = declare("AlterSettings", Traits{Visible: true}, (*activeController).alterSettings)

func (ac *activeController) alterSettings(req SettingsChange) (none, condition, error) {
	t, err := ac.cluster.find(req.Topic)
	if err != nil {
		return none{}, nil, err
	}
	settings, err := ac.cluster.decideSettings(t, req)
	if err != nil || req.ValidateOnly {
		return none{}, nil, err
	}
	if err := ac.put(metadata.SettingsKey(t.name), metadata.Encode(ac.cluster.storedSettings(t, settings))); err != nil {
		return none{}, nil, err
	}
	if err := ac.publish(t); err != nil {
		return none{}, nil, err
	}
	return none{}, ac.appliedLocally(t), nil
}

func (c *cluster) decideSettings(t *topic, a SettingsChange) (map[string]string, error) {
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
	if err == nil {
		err = checkTableChange(t, settings)
	}
	if err != nil {
		return nil, err
	}
	if kafka.IsQueueLog(t.name) {
		return settings, checkQueueLogSettings(t.name, settings)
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
