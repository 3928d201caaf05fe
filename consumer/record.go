package consumer

import (
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/kafka"
)

// Record is a record and where it is stored. It belongs to the caller, who may
// keep and change it. Its Key and Value share one block of memory with the
// records fetched beside it, so copy them if few are kept for long.
type Record struct {
	rillog.Record
	rillog.Position
	// LogAppendTime says that the broker set the Timestamp, not the producer.
	LogAppendTime bool

	done *fetch.DoneHandle // only with CommitDone
}

// TopicPartition names a partition.
type TopicPartition = rillog.TopicPartition

func checkPartition(tp TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("%w: topic %q cannot have a partition %d", rillog.ErrUnknownTopicOrPartition, tp.Topic, tp.Partition)
	}
	return kafka.CheckTopicName(tp.Topic)
}

// Start is a place in a partition. The zero value is Earliest.
type Start struct {
	at     fetch.Start
	chosen bool
}

// Earliest is the oldest record that is still stored.
func Earliest() Start { return Start{} }

// Latest is the end, so that only records sent later are read. A group commits
// that start, in every mode, and reads all of a topic or partition that is newer than it.
func Latest() Start { return Start{at: fetch.Start{Value: fetch.Latest}, chosen: true} }

// AtOffset is the first record at or after an offset.
func AtOffset(offset int64) Start {
	return Start{at: fetch.Start{Value: offset, Exact: true}, chosen: true}
}

// AtTime is the first record whose timestamp is at or after t, to the
// millisecond, or the end if there is none.
func AtTime(t time.Time) Start {
	return Start{at: fetch.Start{Value: max(t.UnixMilli(), 0)}, chosen: true}
}

func (s Start) place() fetch.Start {
	if !s.chosen {
		return fetch.Start{Value: fetch.Earliest}
	}
	return s.at
}

func (s Start) check() error {
	if s.at.Exact && s.at.Value < 0 {
		return fmt.Errorf("%w: %d is negative", rillog.ErrOffsetOutOfRange, s.at.Value)
	}
	return nil
}
