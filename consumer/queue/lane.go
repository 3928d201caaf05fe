package queue

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
)

// The partitions of the state topic: one for the dead letters, one for each
// tier of delay, and one for each partition of jobs.
const (
	deadState      = 0
	firstTierState = 1
	firstJobsState = firstTierState + tierCount
)

// stateTail is how many of a partition's last states are read. The very last
// is not enough: an owner that was replaced may write once before it finds out.
const stateTail = 8

// lane is a partition that holds jobs, and the partition that holds its state.
type lane struct {
	*site
	records, state consumer.TopicPartition

	// The rest is set by survey.

	// topicID is the key of the lane's states. Those of an earlier topic of the
	// same name would pass off new jobs as ended.
	topicID  string
	held     span
	stateEnd int64
}

func (s *site) lane(topic string, partition, state int32) *lane {
	return &lane{
		site:    s,
		records: consumer.TopicPartition{Topic: topic, Partition: partition},
		state:   consumer.TopicPartition{Topic: s.names.state, Partition: state},
	}
}

func (s *site) jobsLane(partition int32) *lane {
	return s.lane(s.names.jobs, partition, firstJobsState+partition)
}

func (s *site) tierLane(tier int32) *lane { return s.lane(s.names.delayed, tier, firstTierState+tier) }

func (s *site) deadLane() *lane { return s.lane(s.names.dead, 0, deadState) }

func (l *lane) currentID(ctx context.Context) (string, error) {
	topic, err := l.describe(ctx, l.records.Topic)
	if err != nil {
		return "", err
	}
	return topic.ID.String(), nil
}

// survey returns the lane's last states, oldest first. It needs no more of the
// state topic, so it takes as long whether or not that has been compacted.
func (l *lane) survey(ctx context.Context) (states [][]byte, err error) {
	if l.topicID, err = l.currentID(ctx); err != nil {
		return nil, err
	}
	topic, err := l.describe(ctx, l.state.Topic)
	if err != nil {
		return nil, err
	}
	// The state's end comes first, so that no state read is ahead of the records.
	if l.stateEnd = 0; int(l.state.Partition) < len(topic.Partitions) {
		if l.stateEnd, err = l.offset(ctx, l.state, atEnd); err != nil {
			return nil, err
		}
	}
	if l.held, err = l.extent(ctx, l.records); err != nil || l.held.from == l.held.to {
		return nil, err
	}
	for rec, err := range l.scan(ctx, l.state, span{max(l.stateEnd-stateTail, 0), l.stateEnd}) {
		if err != nil {
			return nil, err
		}
		if string(rec.Key) == l.topicID {
			states = append(states, rec.Value)
		}
	}
	return states, nil
}

// load returns the last snapshot of the latest owner.
func (l *lane) load(ctx context.Context) (latest snapshot, err error) {
	states, err := l.survey(ctx)
	if err != nil {
		return latest, err
	}
	for _, data := range states {
		s, err := decodeSnapshot(data)
		if err != nil {
			return latest, l.unreadable(err)
		}
		if s.term >= latest.term {
			latest = s
		}
	}
	return latest.within(l.held), nil
}

func (l *lane) unreadable(err error) error {
	return fmt.Errorf("read %s-%d: %w", l.state.Topic, l.state.Partition, err)
}

func (l *lane) stateRecord(data []byte) rillog.Record {
	return rillog.Record{Topic: l.state.Topic, Route: rillog.ToPartition(l.state.Partition), Key: []byte(l.topicID), Value: data}
}

// errReplaced is final: it wraps nothing that persist would wait out.
func (l *lane) errReplaced() error {
	return invalid("topic %q was deleted or lost records while the queue was in use", l.records.Topic)
}

// trim deletes the records below floor. That needs no ownership: they have ended for everyone.
func (l *lane) trim(ctx context.Context, floor int64) error {
	id, err := l.currentID(ctx)
	if err != nil {
		return err
	}
	if id != l.topicID {
		return l.errReplaced()
	}
	_, err = admin.New(l.conn).DeleteRecords(ctx, l.records.Topic, l.records.Partition, floor)
	return err
}
