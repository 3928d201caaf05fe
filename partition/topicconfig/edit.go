package topicconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
)

// EditOp is Kafka's number for an operation on a setting.
type EditOp int8

// The operations. Append and subtract are for lists.
const (
	OpSet EditOp = iota
	OpDelete
	OpAppend
	OpSubtract
)

// Edit changes one setting.
type Edit struct {
	Op    EditOp `json:"Op"`
	Name  string `json:"Name"`
	Value string `json:"Value"`
}

// maxSettingValue is far above any valid value. It keeps padding and repeated
// list items out of the coordinator.
const maxSettingValue = 256

// maxReplicaList has room for every replica of a topic with MaxPartitions, twice over in one commit.
const maxReplicaList = 256 << 10

// Apply returns a topic's settings after the edits, checked and without
// surrounding spaces. It changes none of its arguments.
func Apply(defaults, current map[string]string, edits []Edit) (map[string]string, error) {
	next, seen := map[string]string{}, map[string]bool{}
	maps.Copy(next, current)
	for _, e := range edits {
		if seen[e.Name] {
			return nil, fmt.Errorf("%w: setting %q is given twice", rillog.ErrInvalidRequest, e.Name)
		}
		seen[e.Name] = true
		if err := e.apply(defaults, next); err != nil {
			return nil, err
		}
	}
	if _, err := Parse(defaults, next); err != nil {
		return nil, err
	}
	return next, nil
}

func (e Edit) apply(defaults, settings map[string]string) error {
	// The name may be unknown: a later version may have stored it, and
	// MirrorMaker deletes every setting that its source leaves at the default.
	if e.Op == OpDelete {
		delete(settings, e.Name)
		return nil
	}
	setting, known := Find(e.Name)
	if !known {
		return unknownTopicSetting(e.Name)
	}
	limit := maxSettingValue
	if strings.HasSuffix(e.Name, ".throttled.replicas") {
		limit = maxReplicaList
	}
	if len(e.Value) > limit {
		return fmt.Errorf("%w: the value of %s is %d bytes long, and the limit is %d", rillog.ErrInvalidConfig, e.Name, len(e.Value), limit)
	}
	switch e.Op {
	case OpSet:
		settings[e.Name] = strings.TrimSpace(e.Value)
	case OpAppend, OpSubtract:
		if setting.Type != TypeList {
			return fmt.Errorf("%w: %s is not a list, so it can only be set or deleted", rillog.ErrInvalidConfig, e.Name)
		}
		items, leftOut := listItems(setting.Value(defaults, settings)), map[string]bool{}
		for _, item := range listItems(e.Value) {
			items, leftOut[item] = append(items, item), e.Op == OpSubtract
		}
		list := strings.Join(slices.DeleteFunc(items, func(item string) bool {
			drop := leftOut[item]
			leftOut[item] = true
			return drop
		}), ",")
		if len(list) > limit {
			return fmt.Errorf("%w: the value of %s would be %d bytes long, and the limit is %d", rillog.ErrInvalidConfig, e.Name, len(list), limit)
		}
		settings[e.Name] = list
	default:
		return fmt.Errorf("%w: unknown operation %d on %s", rillog.ErrInvalidRequest, e.Op, e.Name)
	}
	return nil
}

func listItems(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
}
