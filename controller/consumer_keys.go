package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/internal/kafka"
)

// OpReadConsumerKeys returns the keys under metadata.ConsumersPrefix that begin with
// a prefix. It includes an OpConfirm. The values are shared: do not change them.
var OpReadConsumerKeys = declare("ReadConsumerKeys", Traits{Idempotent: true, Harmless: true}, (*activeController).readConsumerKeys)

func (ac *activeController) readConsumerKeys(prefix string) (map[string][]byte, condition, error) {
	if err := ac.confirm(); err != nil {
		return nil, nil, err
	}
	values := map[string][]byte{}
	for key, value := range ac.cluster.consumerKeys {
		if strings.HasPrefix(key, prefix) {
			values[key] = value
		}
	}
	return values, nil, nil
}

func (c *cluster) checkGroupLeadership(by GroupLeadership) error {
	p, err := c.findPartition(rillog.TopicPartition{Topic: kafka.OffsetsTopic, Partition: by.Partition})
	if err != nil || p.state.LeaderEpoch != by.LeaderEpoch {
		return fmt.Errorf("%w: %s-%d is not in leader epoch %d", rillog.ErrNotCoordinator, kafka.OffsetsTopic, by.Partition, by.LeaderEpoch)
	}
	return nil
}

// OpClaimGroupKeys voids the partition's earlier write tokens, so that no write that
// was given up on can land after a read that follows. It includes an OpConfirm.
var OpClaimGroupKeys = declare("ClaimGroupKeys", Traits{Idempotent: true, Harmless: true}, (*activeController).claimGroupKeys)

// claimGroupKeys stores nothing, so offsets can be loaded on a full disk. A write token ends with its term instead.
func (ac *activeController) claimGroupKeys(by GroupLeadership) (WriteToken, condition, error) {
	if err := ac.confirm(); err != nil {
		return WriteToken{}, nil, err
	}
	if err := ac.cluster.checkGroupLeadership(by); err != nil {
		return WriteToken{}, nil, err
	}
	if ac.writeTokens == nil {
		ac.writeTokens = map[int32]WriteToken{}
	}
	token := WriteToken{GroupLeadership: by, ControllerEpoch: ac.term.Epoch(), Serial: ac.writeTokens[by.Partition].Serial + 1}
	ac.writeTokens[by.Partition] = token
	return token, nil, nil
}

// GroupKeys holds keys under metadata.ConsumersPrefix. An empty value removes its
// key. The controller keeps the values.
type GroupKeys struct {
	By     WriteToken        `json:"By"`
	Values map[string][]byte `json:"Values"`
}

// OpWriteGroupKeys durably sets keys, atomically within the bounds of one commit.
// It fails with ErrNotCoordinator once the leadership is over, and with
// ErrInvalidUpdateVersion if only the token is void.
// Deleting topic T removes every /consumers/G/offsets/T/P.
var OpWriteGroupKeys = declare("WriteGroupKeys", Traits{}, (*activeController).writeGroupKeys)

func (ac *activeController) writeGroupKeys(req GroupKeys) (none, condition, error) {
	if err := ac.cluster.checkGroupLeadership(req.By.GroupLeadership); err != nil {
		return none{}, nil, err
	}
	if last, issued := ac.writeTokens[req.By.Partition]; !issued || last != req.By {
		return none{}, nil, fmt.Errorf("%w: the write token for %s-%d is void", rillog.ErrInvalidUpdateVersion, kafka.OffsetsTopic, req.By.Partition)
	}
	var changes []coordinator.Change
	for _, key := range slices.Sorted(maps.Keys(req.Values)) {
		kind, tp := metadata.ParseKey(key)
		switch {
		case kind != metadata.KindConsumer:
			return none{}, nil, fmt.Errorf("%w: key %q is not under %s", rillog.ErrInvalidRequest, key, metadata.ConsumersPrefix)
		case len(req.Values[key]) == 0:
			changes = append(changes, ac.cluster.keys.remove(key)...)
			continue
		case tp.Topic != "":
			// An offset that raced with the deletion of its topic would pass to the next topic of that name.
			if _, err := ac.cluster.find(tp.Topic); err != nil {
				return none{}, nil, err
			}
		}
		changes = append(changes, ac.cluster.keys.write(key, req.Values[key]))
	}
	return none{}, nil, ac.commitInParts(changes)
}

// offsetKeysOf lists the offsets that any group keeps here for the topic.
func (c *cluster) offsetKeysOf(topic string) []string {
	var keys []string
	for key := range c.consumerKeys {
		if _, tp := metadata.ParseKey(key); tp.Topic == topic {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
