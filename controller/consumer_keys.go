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

type readConsumerKeys struct{ prefix string }

func (e readConsumerKeys) run(r *reign) (map[string][]byte, condition, error) {
	if _, _, err := (confirmTerm{}).run(r); err != nil {
		return nil, nil, err
	}
	values := map[string][]byte{}
	for key, value := range r.cluster.consumerKeys {
		if strings.HasPrefix(key, e.prefix) {
			values[key] = value
		}
	}
	return values, nil, nil
}

func (c *cluster) checkTenure(by metadata.Tenure) error {
	p, err := c.findPartition(rillog.TopicPartition{Topic: kafka.OffsetsTopic, Partition: by.Partition})
	if err != nil || p.state.LeaderEpoch != by.LeaderEpoch {
		return fmt.Errorf("%w: %s-%d is not in leader epoch %d", rillog.ErrNotCoordinator, kafka.OffsetsTopic, by.Partition, by.LeaderEpoch)
	}
	return nil
}

type claimGroupKeys struct{ by metadata.Tenure }

// run stores nothing, so offsets can be loaded on a full disk. A ticket ends with its reign instead.
func (e claimGroupKeys) run(r *reign) (metadata.Ticket, condition, error) {
	if _, _, err := (confirmTerm{}).run(r); err != nil {
		return metadata.Ticket{}, nil, err
	}
	if err := r.cluster.checkTenure(e.by); err != nil {
		return metadata.Ticket{}, nil, err
	}
	if r.tickets == nil {
		r.tickets = map[int32]metadata.Ticket{}
	}
	ticket := metadata.Ticket{Tenure: e.by, ControllerEpoch: r.term.Epoch(), Serial: r.tickets[e.by.Partition].Serial + 1}
	r.tickets[e.by.Partition] = ticket
	return ticket, nil, nil
}

type writeGroupKeys struct {
	by     metadata.Ticket
	values map[string][]byte
}

func (e writeGroupKeys) run(r *reign) (none, condition, error) {
	if err := r.cluster.checkTenure(e.by.Tenure); err != nil {
		return none{}, nil, err
	}
	if last, issued := r.tickets[e.by.Partition]; !issued || last != e.by {
		return none{}, nil, fmt.Errorf("%w: the ticket for %s-%d is void", rillog.ErrInvalidUpdateVersion, kafka.OffsetsTopic, e.by.Partition)
	}
	var changes []coordinator.Change
	for _, key := range slices.Sorted(maps.Keys(e.values)) {
		kind, tp := metadata.ParseKey(key)
		switch {
		case kind != metadata.KindConsumer:
			return none{}, nil, fmt.Errorf("%w: key %q is not under %s", rillog.ErrInvalidRequest, key, metadata.ConsumersPrefix)
		case len(e.values[key]) == 0:
			changes = append(changes, r.cluster.keys.remove(key)...)
			continue
		case tp.Topic != "":
			// An offset that raced with the deletion of its topic would pass to the next topic of that name.
			if _, err := r.cluster.find(tp.Topic); err != nil {
				return none{}, nil, err
			}
		}
		changes = append(changes, r.cluster.keys.write(key, e.values[key]))
	}
	return none{}, nil, r.commitInParts(changes)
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
