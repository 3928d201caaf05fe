package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/kafka"
)

// coordinatorOffsetsLog keeps offsets in the cluster's coordinator, and only the groups and
// pending offsets in the offsets topic. An offset takes two keys:
//
//	/consumers/G/offsets/T/P  the offset in decimal, as early Kafka wrote it
//	/consumers/G/commits/T/P  the whole record, as the offsets topic would hold it
//
// The first is authoritative, since the controller removes it with its topic, and tools
// for early Kafka know no other.
type coordinatorOffsetsLog struct {
	host       Host
	groups     statelog.Log
	leadership controller.GroupLeadership
	// token is of this load. A write with an unknown outcome ends the load, and the next voids it.
	token controller.WriteToken
}

const (
	offsetsNode = "offsets"
	commitsNode = "commits"
)

// deletedTopicID is an id that no topic has: Kafka reserves it for its own metadata.
var deletedTopicID = rillog.TopicID{15: 1}

type offsetName struct {
	group string
	rillog.TopicPartition
}

func (n offsetName) key(node string) string {
	return fmt.Sprintf("%s%s/%s/%s/%d", metadata.ConsumersPrefix, escapeID(n.group), node, n.Topic, n.Partition)
}

// parseOffsetName takes either key of an offset.
func parseOffsetName(key string) (offsetName, bool) {
	path := strings.Split(strings.TrimPrefix(key, metadata.ConsumersPrefix), "/")
	if len(path) != 4 {
		return offsetName{}, false
	}
	group, _ := url.PathUnescape(path[0])
	partition, _ := strconv.ParseInt(path[3], 10, 32)
	n := offsetName{group, rillog.TopicPartition{Topic: path[2], Partition: int32(partition)}}
	return n, kafka.CheckTopicName(n.Topic) == nil && (key == n.key(offsetsNode) || key == n.key(commitsNode))
}

// escapeID makes a group id one legal part of a path.
func escapeID(id string) string {
	switch id {
	case "":
		return "%"
	case ".", "..":
		return strings.Repeat("%2E", len(id))
	}
	return url.PathEscape(id)
}

func isNonTxnOffset(r statelog.Record) bool { return isOffset(r) && r.Within == nil }

// Replay takes the keys first. Their order numbers tell which pending offsets they supersede.
func (l *coordinatorOffsetsLog) Replay(ctx context.Context, apply func(statelog.Record) error) error {
	if err := l.replayKeys(ctx, apply); err != nil {
		return err
	}
	return l.groups.Replay(ctx, func(r statelog.Record) error {
		if isNonTxnOffset(r) {
			return nil
		}
		return apply(r)
	})
}

func (l *coordinatorOffsetsLog) replayKeys(ctx context.Context, apply func(statelog.Record) error) error {
	partitions, err := l.awaitPartitionCount(ctx)
	if err != nil {
		return err
	}
	if err := l.claim(ctx); err != nil {
		return fmt.Errorf("claim the offsets in the coordinator: %w", err)
	}
	values, err := controller.OpReadConsumerKeys.Call(ctx, l.host.Controller, metadata.ConsumersPrefix)
	if err != nil {
		return fmt.Errorf("read offsets from the coordinator: %w", err)
	}
	now := clock.Of(l.host.Clock)()
	for key := range values {
		n, ok := parseOffsetName(key)
		if !ok || statelog.PartitionOf(n.group, partitions) != l.leadership.Partition {
			continue
		}
		r, err := n.record(values, now)
		if err == nil {
			err = apply(r)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// claim keeps the old token if it fails: an empty one would name another leadership.
func (l *coordinatorOffsetsLog) claim(ctx context.Context) error {
	token, err := controller.OpClaimGroupKeys.Call(ctx, l.host.Controller, l.leadership)
	if err == nil {
		l.token = token
	}
	return err
}

// awaitPartitionCount is needed because a broker gets its roles before its image.
func (l *coordinatorOffsetsLog) awaitPartitionCount(ctx context.Context) (int, error) {
	for {
		image, replaced := l.host.View.Watch()
		if topic := image.Topic(kafka.OffsetsTopic); topic != nil {
			return len(topic.Partitions), nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// record joins the two keys of an offset.
func (n offsetName) record(values map[string][]byte, now int64) (statelog.Record, error) {
	r := statelog.Record{Key: offsetKey(n.group, n.TopicPartition), Value: values[n.key(commitsNode)]}
	_, _, whole, damage := decodeOffset(r)
	text, ok := values[n.key(offsetsNode)]
	if !ok {
		// Loaded as an offset of a deleted topic, the leftover is hidden and then swept.
		// Its metadata may hold the group's origin.
		leftover := cmp.Or(whole, &committed{})
		r.Value = committed{topicID: deletedTopicID, metadata: leftover.metadata, at: leftover.at, expires: leftover.expires}.encode()
		return r, nil
	}
	offset, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return r, fmt.Errorf("%w: the offset is not a number: %w", rillog.ErrCorrupt, err)
	}
	if whole == nil || whole.offset != offset {
		r.Value = committed{offset: offset, leaderEpoch: -1, at: now}.encode()
	}
	return r, damage
}

// Commit relies on the machine never mixing offsets and groups in one write.
func (l *coordinatorOffsetsLog) Commit(ctx context.Context, writes [][]statelog.Record) ([]error, error) {
	groups, offsets := slices.Clone(writes), make([]map[string][]byte, len(writes))
	all := map[string][]byte{}
	for i, records := range writes {
		if len(records) == 0 || !isNonTxnOffset(records[0]) {
			continue
		}
		var err error
		if offsets[i], err = keysOf(records); err != nil {
			return nil, err
		}
		groups[i] = nil
		maps.Copy(all, offsets[i])
	}
	refused, err := l.groups.Commit(ctx, groups)
	if err != nil || len(all) == 0 {
		return refused, err
	}
	refusal, err := l.write(ctx, all)
	for i, values := range offsets {
		if values == nil || err != nil {
			continue
		}
		refused[i] = refusal
		// One write raced with the deletion of its topic. That is no fault of the others.
		if errors.Is(refusal, rillog.ErrUnknownTopicOrPartition) {
			refused[i], err = l.write(ctx, values)
		}
	}
	return refused, err
}

// write tells a refusal from an unknown outcome.
func (l *coordinatorOffsetsLog) write(ctx context.Context, values map[string][]byte) (refusal, unknown error) {
	_, err := controller.OpWriteGroupKeys.Call(ctx, l.host.Controller, controller.GroupKeys{By: l.token, Values: values})
	if errors.Is(err, rillog.ErrInvalidUpdateVersion) { // as under a new controller
		if err = l.claim(ctx); err == nil {
			_, err = controller.OpWriteGroupKeys.Call(ctx, l.host.Controller, controller.GroupKeys{By: l.token, Values: values})
		}
	}
	if errors.Is(err, rillog.ErrOutcomeUnknown) || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	return err, nil
}

func keysOf(records []statelog.Record) (map[string][]byte, error) {
	values := map[string][]byte{}
	for _, r := range records {
		group, tp, c, err := decodeOffset(r)
		if err != nil {
			return nil, err
		}
		n := offsetName{group, tp}
		values[n.key(offsetsNode)], values[n.key(commitsNode)] = nil, r.Value
		if c != nil {
			values[n.key(offsetsNode)] = strconv.AppendInt(nil, c.offset, 10)
		}
	}
	return values, nil
}
