package controller

import (
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition/topicconfig"
)

// keepsKeysInPlace reports whether the topic is a table, or is becoming one.
func (t *topic) keepsKeysInPlace() bool {
	return t.config != nil && t.config.Table != topicconfig.NoTable
}

// configForBrokers adds a table's partition count, which may not be known when its settings are parsed.
func (t *topic) configForBrokers() *topicconfig.Config {
	if count := int32(len(t.partitions)); t.keepsKeysInPlace() && t.config.TablePartitions != count {
		t.config = new(*t.config) // the old one is shared
		t.config.TablePartitions = count
	}
	return t.config
}

// checkTableChange keeps a topic from becoming a table before its keys are checked.
func checkTableChange(t *topic, settings map[string]string) error {
	value, set := settings[kafka.TableSetting]
	if !set {
		return nil
	}
	next, err := topicconfig.Parse(map[string]string{kafka.TableSetting: value})
	switch {
	case err != nil || next.Table == topicconfig.NoTable:
		return err
	case kafka.IsInternal(t.name):
		return fmt.Errorf("%w: %s is the brokers' own, and cannot be a table", rillog.ErrInvalidConfig, t.name)
	case next.Table == topicconfig.IsTable && !t.keepsKeysInPlace():
		return fmt.Errorf("%w: %q can become a table only once its keys are found to be in their partitions; table.Open checks that, and converts it",
			rillog.ErrInvalidConfig, t.name)
	}
	return nil
}
