package compat_test

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
)

// This file says what every set holds. A later one holds more, but these stay true.

var topics = []admin.Topic{
	{Name: "empty", Partitions: 1},
	{Name: "events", Partitions: 2, Settings: map[string]string{"segment.bytes": "1024", "index.interval.bytes": "256", "retention.ms": "-1"}},
	{Name: "large", Partitions: 1},
	{Name: "latest", Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact", "segment.bytes": "1024", "max.compaction.lag.ms": "1000"}},
	{Name: "ledger", Partitions: 2},
	{Name: "payments", Partitions: 1},
	{Name: "unsynced", Partitions: 1, Settings: map[string]string{"flush.messages": "1000"}},
}

var clusterSettings = map[string]string{"leader.replication.throttled.rate": "1000000"}

var acls = []admin.ACL{
	{Principal: "User:alice", Host: "*", Permission: admin.Allow, Operation: admin.OpRead, Resource: admin.OnTopic, Name: "e", Pattern: admin.Prefixed},
	{Principal: "User:*", Host: "*", Permission: admin.Deny, Operation: admin.OpAll, Resource: admin.OnTopic, Name: "empty", Pattern: admin.Literal},
	{Principal: "User:bob", Host: "192.0.2.1", Permission: admin.Allow, Operation: admin.OpRead, Resource: admin.OnGroup, Name: "billing", Pattern: admin.Literal},
}

var credentials = []admin.Credential{
	{User: "alice", Mechanism: rillog.ScramSHA256, Iterations: 4096},
	{User: "alice", Mechanism: rillog.ScramSHA512, Iterations: 4097},
}

const password = "example"

const (
	// eventCount records go to the two partitions of events in turn, and those of partition 0 below eventsStart are deleted.
	eventCount, eventsStart = 40, 7
	// latest is written latestRounds times for each key, and then the first key is deleted.
	latestKeys, latestRounds = 8, 4
	// paymentCount batches, of a record each, come from one idempotent producer.
	paymentCount = 6
)

// record is dated by its offset, so that each has a timestamp of its own.
func record(topic string, partition int32, offset int64, key, value []byte) consumer.Record {
	return consumer.Record{
		Record:   rillog.Record{Topic: topic, Key: key, Value: value, Timestamp: epoch.Add(time.Duration(offset) * time.Millisecond)},
		Position: rillog.Position{Partition: partition, Offset: offset},
	}
}

func note(topic string, partition int32, offset int64) consumer.Record {
	return record(topic, partition, offset, nil, fmt.Appendf(nil, "%s %d", topic, offset))
}

func event(i int) consumer.Record {
	rec := record("events", int32(i%2), int64(i/2), fmt.Append(nil, "key ", i), bytes.Repeat(fmt.Append(nil, "event ", i), 20))
	switch i % 7 {
	case 1:
		rec.Key = nil
	case 2:
		rec.Value = nil
	case 3:
		rec.Key, rec.Value = []byte{}, []byte{}
	case 4:
		rec.Headers = []rillog.Header{{Key: "trace", Value: []byte{0, 255}}, {Key: "trace"}}
	}
	return rec
}

func version(offset int64) consumer.Record {
	rec := note("latest", 0, offset)
	if rec.Key = fmt.Append(nil, "key ", offset%latestKeys); offset == latestKeys*latestRounds {
		rec.Value = nil
	}
	return rec
}

// large is too large for the journal.
func large() consumer.Record {
	return record("large", 0, 0, nil, bytes.Repeat([]byte("large "), 30_000))
}

// contents is what clients must find.
type contents struct {
	// topics are checked with their settings and records, and otherTopics by what uses them.
	topics      []admin.Topic
	otherTopics []string
	// records are those that a reader of committed records sees, and hidden the rest.
	records, hidden []consumer.Record
	// offsets are by group, and then by partition of events.
	offsets map[string]map[int32]int64
	// transactions gives each id's state.
	transactions map[string]string
	jobs         queue.Stats
	// v2 is nil in the first release's set.
	v2 *v2Contents
}

func (c *contents) topicNames() (names []string) {
	for _, topic := range c.topics {
		names = append(names, topic.Name)
	}
	return names
}

func (c *contents) recordsOf(topic string, from int64) []consumer.Record {
	return slices.DeleteFunc(slices.Clone(c.records), func(rec consumer.Record) bool { return rec.Topic != topic || rec.Offset < from })
}

// The ledger has, in each partition, a committed record at 0 and 4 and an aborted one at 2 and 6,
// each before its marker. Partition 0 goes on with an open transaction, and a plain record behind it.
const (
	openAt, behindAt = 8, 9
	// pendingOffset is in the open transaction, for the group relay.
	pendingOffset = 5
)

func stored(release int) *contents {
	c := &contents{
		topics:       topics,
		records:      []consumer.Record{large(), note("unsynced", 0, 0), note("unsynced", 0, 1)},
		hidden:       []consumer.Record{note("ledger", 0, openAt), note("ledger", 0, behindAt)},
		offsets:      map[string]map[int32]int64{"billing": {0: 12, 1: 18}, "relay": {1: 2}},
		transactions: map[string]string{"settled": "CompleteAbort", "pending": "Ongoing"},
		jobs:         queue.Stats{Waiting: 1, Delayed: 3, Dead: 1},
	}
	for i := range eventCount {
		if rec := event(i); rec.Partition != 0 || rec.Offset >= eventsStart {
			c.records = append(c.records, rec)
		}
	}
	for i := range int64(latestKeys) {
		c.records = append(c.records, version(latestKeys*(latestRounds-1)+1+i))
	}
	for offset := range int64(paymentCount) {
		c.records = append(c.records, note("payments", 0, offset))
	}
	for partition := range int32(2) {
		c.records = append(c.records, note("ledger", partition, 0), note("ledger", partition, 4))
		c.hidden = append(c.hidden, note("ledger", partition, 2), note("ledger", partition, 6))
	}
	if release >= 2 {
		c.addV2()
	}
	return c
}
