package faults

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
)

// outcome is what a client was told of a write. Until it is told, it is unknown.
type outcome int8

const (
	unknown outcome = iota
	done
	notDone
)

func (o outcome) String() string { return [...]string{"unknown", "done", "not done"}[o] }

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return done
	case errors.Is(err, rillog.ErrOutcomeUnknown):
		return unknown
	}
	return notDone
}

// tick orders the events of a history. Zero is never.
type tick int

// call is one request of a client, and its answer.
type call struct {
	began, ended tick
	outcome      outcome
}

// before reports whether c had its answer when next was made.
func (c call) before(next call) bool { return c.ended != 0 && c.ended < next.began }

type topicPartition struct {
	topic     string
	partition int32
}

func (p topicPartition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.partition) }

// write is one record. Its id is its index in the history, and travels in a header.
type write struct {
	call
	topicPartition
	id int
	// producer names one instance of a producer, whose writes have rising ids.
	producer  string
	key       string
	tombstone bool
	// txn is the commit of its transaction, if it has one.
	txn    *call
	offset int64
}

func (w *write) String() string {
	s := fmt.Sprintf("record #%d (%s, key %q, %v", w.id, w.producer, w.key, w.outcome)
	if w.txn != nil {
		s += fmt.Sprintf(", commit %v", w.txn.outcome)
	}
	if w.tombstone {
		s += ", a tombstone"
	}
	return s + ")"
}

// entry is a record as it was read.
type entry struct {
	offset int64
	id     int
}

// reading is what one instance of a consumer read from one partition, from its start.
type reading struct {
	topicPartition
	reader    string
	committed bool
	// mayHaveGaps is for a member of a group, which others' reads interrupt.
	mayHaveGaps bool
	entries     []entry
	// starts holds, by an entry's offset, the highest log start that the consumer had been given when it read that.
	starts map[int64]int64
}

// logStart is the start of a partition, as a broker gave it to a consumer.
type logStart struct {
	seen   tick
	offset int64
}

// commit stores a group's offset.
type commit struct {
	call
	topicPartition
	member string
	offset int64
}

// retentionRule says what may remove a topic's records.
type retentionRule struct {
	compacted bool
	// retentionBytes is what retention leaves when it moves the start. If it is 0, only history.trims may.
	retentionBytes int
	// lossy says that the faults went beyond what the topic is meant to survive.
	lossy bool
	// deleted is when the last deletion that took effect began, and created when the topic was known to be back.
	deleted, created tick
}

// content is a partition once all is quiet.
type content struct {
	start int64
	// committed is what a read-committed consumer gets, and all what any other does.
	committed, all []entry
}

// history is all that the clients did and were told. The checker needs nothing else.
type history struct {
	mu             sync.Mutex
	now            tick
	retentionRules map[string]*retentionRule
	// churnDeleted lasts from when its operator deletes the churned topic until that is made again.
	churnDeleted bool
	writes       []*write
	readings     []*reading
	commits      []*commit
	tableOps     []*tableOp
	// held has the commits that are yet to be delivered late.
	held map[commitSource]heldCommit
	queueHistory
	// trims holds the highest offset below which records were asked to be deleted.
	trims map[topicPartition]int64
	// epochsSent holds the highest epoch of each producer that writes outside transactions.
	epochsSent map[producerAt]sentEpoch
	// starts is in the order of seeing.
	starts map[topicPartition][]logStart

	final map[topicPartition]content
	// totals is by partition of the ledger.
	totals []streamTotals
	// groupOffsets is where the group stands at the end.
	groupOffsets map[topicPartition]int64
}

func newHistory() *history {
	return &history{
		retentionRules: map[string]*retentionRule{}, trims: map[topicPartition]int64{}, starts: map[topicPartition][]logStart{},
		final: map[topicPartition]content{}, groupOffsets: map[topicPartition]int64{}, held: map[commitSource]heldCommit{},
		epochsSent:   map[producerAt]sentEpoch{},
		queueHistory: queueHistory{tickJobs: map[string]*job{}, listed: map[string][]queue.Info{}},
	}
}

// record runs one change, or one look, at a tick of its own.
func (h *history) record(change func(now tick)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now++
	change(h.now)
}

func (h *history) answer(c *call, o outcome) {
	h.record(func(now tick) { c.ended, c.outcome = now, o })
}
