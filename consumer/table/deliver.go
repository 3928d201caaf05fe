package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
)

// The writes of a request are one batch of an idempotent producer, which is written whole or not at all. So any
// leader knows a retry by its sequence number, before it looks at a condition. If some writes conflict, the others go again.

var errAbandoned = errors.New("nobody waits for the write")

// deliver finishes every write.
func (s *sender) deliver(writes []*write) {
	for len(writes) > 0 {
		r := request{writes: writes}
		resp, err := s.send(&r)
		writes = nil
		switch {
		case errors.Is(err, rillog.ErrRecordTooLarge) && !r.InDoubt && len(r.writes) > 1:
			for _, w := range r.writes {
				s.deliver([]*write{w})
			}
		case err != nil:
			if s.life.Err() != nil {
				err = rillog.ErrClosed
			}
			if r.InDoubt {
				s.producer, err = nil, client.Unknown(err)
			}
			for _, w := range r.writes {
				w.finish(0, err)
			}
		case len(resp.Conflicts) > 0:
			// A replica that may yet lead can hold the batch, and would take the next with its sequence number for a retry.
			if r.InDoubt {
				s.producer = nil
			}
			writes = r.withoutConflicts(resp.Conflicts)
		default:
			next := resp.Offset
			for _, w := range r.writes {
				next += int64(len(w.values))
				w.finish(Version(next), nil)
			}
			s.producer.Sequence = batch.AddSequence(s.producer.Sequence, int32(next-resp.Offset))
		}
	}
}

// request is the writes that leave together.
type request struct {
	protocol.Request
	writes []*write
}

// withoutConflicts finishes the writes whose conditions failed, and returns the rest.
func (r *request) withoutConflicts(failed []int64) (rest []*write) {
	var condition int64
	for _, w := range r.writes {
		if w.expected != Any {
			if condition++; len(failed) > 0 && failed[0] == condition-1 {
				failed = failed[1:]
				w.finish(0, ErrConflict)
				continue
			}
		}
		rest = append(rest, w)
	}
	return rest
}

// send repeats a request until it is answered, or no caller waits.
func (s *sender) send(r *request) (resp *protocol.Response, err error) {
	err = s.client.Retry(s.life, func() (err error) {
		var unknown bool
		if err = s.address(r); err == nil {
			err = s.fill(r)
		}
		if err == nil {
			resp, unknown, err = s.attempt(s.life, s.client, &r.Request)
		}
		if err == nil && len(resp.Conflicts) > 0 && (resp.Conflicts[0] < 0 || resp.Conflicts[0] >= int64(len(r.Conditions))) {
			unknown, err = true, protocol.ErrMalformed
		}
		r.InDoubt = r.InDoubt || unknown
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cause = err
		for _, w := range r.writes {
			w.sent = err == nil && len(resp.Conflicts) == 0 || err != nil && r.InDoubt
		}
		switch {
		case err != nil && !slices.ContainsFunc(r.writes, func(w *write) bool { return !w.abandoned }):
			return errAbandoned
		case !r.InDoubt && errcode.IsAny(err, rillog.ErrOutOfOrderSequence, rillog.ErrUnknownProducerID):
			s.producer = nil // the partition has forgotten it
			return fmt.Errorf("%w: %w", rillog.ErrTimeout, err)
		}
		return err
	})
	return resp, err
}

// address finds the leader's epoch, and gets a producer id if there is none.
func (s *sender) address(r *request) error {
	topic := s.client.Cached(s.topic)
	if topic == nil {
		fresh, err := s.client.Refresh(s.life, []string{s.topic}, false)
		if err != nil {
			return err
		}
		topic = fresh.Topics[s.topic]
	}
	if _, err := topic.Leader(s.partition); err != nil {
		s.client.Invalidate(s.topic)
		s.client.Rotate()
		return err
	}
	if r.LeaderEpoch = topic.Partitions[s.partition].LeaderEpoch; s.producer != nil {
		return nil
	}
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionTimeoutMillis = math.MaxInt32
	resp, err := client.DoAny(s.life, s.client, req, func(resp *kmsg.InitProducerIDResponse) error { return errcode.Decode(resp.ErrorCode, nil) })
	if err != nil {
		return fmt.Errorf("get a producer id: %w", err)
	}
	s.producer = &batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
	return nil
}

// fill encodes the writes that still have a caller. A batch that a broker may have is sent again as it is.
func (s *sender) fill(r *request) (err error) {
	s.attempts++
	if r.Op, r.Partition, r.Attempt = protocol.OpAppend, s.partition, s.attempts; r.InDoubt {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.writes = slices.DeleteFunc(r.writes, func(w *write) bool {
		if w.abandoned {
			w.finish(0, errAbandoned)
		}
		return w.abandoned
	})
	if len(r.writes) == 0 {
		return errAbandoned
	}
	now := time.Now().UnixMilli()
	var builder batch.Builder
	builder.Reset(s.memory)
	r.Conditions = make([]protocol.Condition, 0, len(r.writes))
	for _, w := range r.writes {
		if w.sent = true; w.expected != Any {
			r.Conditions = append(r.Conditions, protocol.Condition{Key: w.key, Version: int64(w.expected)})
		}
		for _, value := range w.values {
			batch.Add(&builder, now, w.key, value, nil)
		}
	}
	if r.Batch, err = builder.Finish(*s.producer, batch.None, nil); len(r.Batch) <= sharedBytes {
		s.memory = r.Batch
	}
	return err
}
