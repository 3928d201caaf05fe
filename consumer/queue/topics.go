package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
)

const (
	namePrefix = "queue."
	jobsSuffix = ".jobs"

	defaultPartitions = 4
	// maxJobSize bounds a job's arguments and key. The topics take more, so that
	// a job still fits once it has gained headers.
	maxJobSize = 1_000_000
	// segmentBytes is small because space is freed a segment at a time.
	segmentBytes = 16 << 20
)

// names are those of a queue's topics and of its workers' group.
type names struct{ jobs, delayed, dead, state, group string }

func namesOf(queue string) names {
	stem := namePrefix + queue
	return names{jobs: stem + jobsSuffix, delayed: stem + ".delayed", dead: stem + ".dead", state: stem + ".state", group: stem}
}

// keepAll is what a topic must have for no unfinished job to be removed.
func keepAll() map[string]string {
	return map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}

func keepLast() map[string]string { return map[string]string{"cleanup.policy": "compact"} }

// ensureTopics may run in many processes at once, and finishes what a crash left half done.
func ensureTopics(ctx context.Context, conn rillog.Conn, n names, cfg Config) error {
	if cfg.Partitions < 0 || cfg.ReplicationFactor < 0 {
		return invalid("Partitions and ReplicationFactor cannot be negative")
	}
	topics := admin.New(conn)
	ensure := func(name string, partitions, segment, largest int, required map[string]string) (int, error) {
		settings := map[string]string{
			"segment.bytes": strconv.Itoa(segment), "max.message.bytes": strconv.Itoa(largest),
			"message.timestamp.type": "CreateTime", "unclean.leader.election.enable": "false",
		}
		maps.Copy(settings, required)
		topic := admin.Topic{Name: name, Partitions: partitions, ReplicationFactor: cfg.ReplicationFactor, Settings: settings}
		return ensureTopic(ctx, topics, topic, required)
	}
	partitions, err := ensure(n.jobs, cmp.Or(cfg.Partitions, defaultPartitions), segmentBytes, 2<<20, keepAll())
	if err != nil {
		return err
	}
	if _, err := ensure(n.delayed, tierCount, segmentBytes, 2<<20, keepAll()); err != nil {
		return err
	}
	if _, err := ensure(n.dead, 1, segmentBytes, 8<<20, keepAll()); err != nil {
		return err
	}
	_, err = ensure(n.state, firstJobsState+partitions, 2<<20, 2<<20, keepLast())
	return err
}

// ensureTopic returns the number of partitions that the topic has.
func ensureTopic(ctx context.Context, topics *admin.Client, topic admin.Topic, required map[string]string) (int, error) {
	for began, failures := time.Now(), 1; ; failures++ {
		info, err := topics.DescribeTopic(ctx, topic.Name)
		if errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
			if err = topics.CreateTopic(ctx, topic); err == nil {
				return topic.Partitions, nil
			}
		} else if err == nil {
			if err = checkSettings(ctx, topics, topic.Name, required); err == nil {
				return len(info.Partitions), pinSettings(ctx, topics, topic)
			}
		}
		// Another process has just created it, and not every broker knows yet.
		racing := errcode.IsAny(err, rillog.ErrTopicExists, rillog.ErrOutcomeUnknown, rillog.ErrUnknownTopicOrPartition)
		if !racing || time.Since(began) > missingTopicPatience || !retryBackoff.Sleep(ctx, failures) {
			return 0, err
		}
	}
}

// checkSettings refuses rather than mends, since the topic may be someone else's.
func checkSettings(ctx context.Context, topics *admin.Client, topic string, required map[string]string) error {
	settings, err := topics.TopicSettings(ctx, topic)
	for _, s := range settings {
		if want, ok := required[s.Name]; ok && s.Value != want {
			return invalid("topic %q has %s=%s, and a queue needs %s", topic, s.Name, s.Value, want)
		}
	}
	return err
}

// pinSettings gives the queue's settings to a topic that a send created, so that
// no later default removes its jobs. A queue's users need no right to alter topics.
func pinSettings(ctx context.Context, topics *admin.Client, topic admin.Topic) error {
	if err := topics.EnsureTopic(ctx, topic); !errors.Is(err, rillog.ErrTopicAuthorizationFailed) {
		return err
	}
	return nil
}

// growState makes room for the state of a partition that was added to the jobs topic.
func (s *site) growState(ctx context.Context, partition int32) error {
	for grown := false; ; grown = true {
		state, err := s.describe(ctx, s.names.state)
		switch {
		case err != nil || int(partition) < len(state.Partitions):
			return err
		case grown:
			return fmt.Errorf("topic %q has no partition %d: %w", s.names.state, partition, rillog.ErrUnknownTopicOrPartition)
		}
		err = admin.New(s.conn).IncreasePartitions(ctx, s.names.state, int(partition)+1)
		if err != nil && !errors.Is(err, rillog.ErrInvalidPartitions) { // another process came first
			return err
		}
	}
}
