package producer

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// lookup is one attempt to get a topic's metadata.
type lookup struct {
	done  chan struct{}
	final error // set if another attempt would not help
}

// lookupResult is the outcome of a lookup.
type lookupResult struct {
	*client.Topic
	maxMessage int
	err        error
}

// lookUp starts a lookup, unless one is under way.
func (p *Producer) lookUp(t *topic) *lookup {
	if t.lookup == nil && !p.stopped {
		t.lookup = &lookup{done: make(chan struct{})}
		failedLookups, missingSince := t.failedLookups, t.missingSince
		p.spawn(func() {
			found := p.fetchMetadata(t.name, failedLookups, missingSince)
			p.mu.Lock()
			defer p.unlockAndWake()
			p.applyLookup(t, found)
		})
	}
	return t.lookup
}

// fetchMetadata runs without the lock.
func (p *Producer) fetchMetadata(name string, failedLookups int, missingSince time.Time) lookupResult {
	if err := p.client.Sleep(p.lifetime, min(client.Poll(failedLookups), p.client.Backoff(failedLookups))); err != nil {
		return lookupResult{err: err}
	}
	m, err := p.client.Refresh(p.lifetime, []string{name}, true)
	if err != nil {
		return lookupResult{err: err}
	}
	found := lookupResult{Topic: m.Topics[name], err: m.Topics[name].Err}
	switch {
	case errors.Is(found.err, rillog.ErrUnknownTopicOrPartition):
		// Apache Kafka says the same while it creates a topic as when it never will.
		if !missingSince.IsZero() && time.Since(missingSince) >= propagationTime && !p.createsTopics(m) {
			found.err = client.Final(found.err)
		}
	case errors.Is(found.err, rillog.ErrStorage): // the topic could not be created
		found.err = client.Final(found.err)
	case found.err == nil && p.cfg.Acks == AcksNone:
		// If the limit cannot be had, batch.size stands.
		found.maxMessage, _ = strconv.Atoi(p.describeConfig(client.Any(), kmsg.ConfigResourceTypeTopic, name, "max.message.bytes"))
	}
	return found
}

func (p *Producer) createsTopics(m *client.Metadata) bool {
	for _, b := range m.Brokers {
		if value := p.describeConfig(client.Broker(b.ID), kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(b.ID)), "auto.create.topics.enable"); value != "" {
			return value == "true"
		}
	}
	return false
}

// describeConfig returns "" for a setting that the broker does not disclose.
func (p *Producer) describeConfig(from client.Target, kind kmsg.ConfigResourceType, resource, name string) string {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: []string{name}}}
	resp, err := client.Do[*kmsg.DescribeConfigsResponse](p.lifetime, p.client, from, req, nil)
	if err != nil {
		return ""
	}
	for _, r := range resp.Resources {
		for _, setting := range r.Configs {
			if setting.Name == name && setting.Value != nil {
				return *setting.Value
			}
		}
	}
	return ""
}

// applyLookup ends a lookup, and starts the next if batches are left without a leader that takes them.
func (p *Producer) applyLookup(t *topic, found lookupResult) {
	l := t.lookup
	t.lookup = nil
	defer close(l.done)
	if p.stopped {
		return
	}
	t.err = found.err
	switch {
	case found.err == nil:
		p.applyMetadata(t, found)
	case !client.Retriable(found.err):
		l.final = found.err
		t.count, t.failedLookups, t.missingSince = 0, 0, time.Time{}
		for _, part := range t.partitions {
			part.leader = nil
			p.failAll(part, found.err)
		}
		return
	case errors.Is(found.err, rillog.ErrUnknownTopicOrPartition):
		if t.missingSince.IsZero() {
			t.missingSince = time.Now()
		}
		for _, part := range t.partitions {
			part.leader = nil
		}
	}

	needsLeader, now := false, time.Now()
	for _, part := range t.partitions {
		if len(part.queue) > 0 && part.replicated && part.leader != nil {
			if slow := part.slowSender(now); slow != nil {
				p.client.Avoid(slow.node)
				needsLeader = true
			}
			needsLeader = needsLeader || part.failures > 0
		}
		if part.leader == nil && part.index < t.count {
			t.expires = time.Time{} // so that a later batch for it starts a lookup
			needsLeader = needsLeader || len(part.queue) > 0
		}
	}
	if t.failedLookups++; found.err == nil && !t.expires.IsZero() && !needsLeader {
		t.failedLookups = 0
	}
	if needsLeader {
		p.client.Rotate()
		p.lookUp(t)
	}
}

func (p *Producer) applyMetadata(t *topic, found lookupResult) {
	now := time.Now()
	if found.ID != t.id || now.Sub(t.shrunkAt) > topicTTL {
		t.batchSize = p.cfg.BatchSize
	}
	if t.maxMessage = found.maxMessage; t.maxMessage > 0 {
		t.batchSize = min(p.cfg.BatchSize, t.maxMessage)
	}
	if t.count == 0 {
		t.roundRobin = rand.Int32N(int32(len(found.Partitions))) // or short-lived producers would all favour partition 0
	}
	sameTopic := found.ID == t.id
	t.id, t.count = found.ID, int32(len(found.Partitions))
	t.expires, t.missingSince = now.Add(p.cfg.MetadataMaxAge), time.Time{}
	for len(t.partitions) < len(found.Partitions) {
		t.partitions = append(t.partitions, &partition{topic: t, index: int32(len(t.partitions))})
	}
	for i, part := range t.partitions {
		if i < len(found.Partitions) && sameTopic && part.leaderFromHint && part.leader != nil && found.Partitions[i].LeaderEpoch < part.leaderEpoch {
			continue
		}
		if part.leader, part.leaderFromHint = nil, false; !sameTopic {
			part.hintedEpoch = 0
		}
		if i >= len(found.Partitions) {
			p.failAll(part, errPartitionGone)
		} else if where := found.Partitions[i]; where.Leader.ID >= 0 {
			part.replicated = len(where.Replicas) > 1
			p.setLeader(part, where, now)
		}
	}
}

// setLeader sends a partition's batches to its leader, at once if that is a new one.
func (p *Producer) setLeader(part *partition, where client.Partition, now time.Time) {
	part.leader = p.sender(where.Leader)
	if where.LeaderEpoch != part.leaderEpoch {
		part.leaderEpoch, part.failures, part.retryAt = where.LeaderEpoch, 0, time.Time{}
	}
	if old := part.readyOn; old != nil && old != part.leader {
		part.readyOn = nil
		old.readyPartitions = slices.DeleteFunc(old.readyPartitions, func(other *partition) bool { return other == part })
	}
	// The same broker under a new epoch may have lost power, and the connection with it.
	if old := part.inFlightOn; part.inFlight > 0 && (old != part.leader || part.inFlightEpoch != part.leaderEpoch) && old.overdue(now) {
		old.abandon(client.ErrReplaced)
	}
	p.markReady(part)
}
