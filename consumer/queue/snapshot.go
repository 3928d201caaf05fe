package queue

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/rillog/rillog"
)

// stateFormat is the first byte of each value in the state topic. Unsigned varints follow:
//
//	snapshot: term, next, then for each mark: gap since the mark before, flags, attempts, [crashes], [retryAt]
//	spans:    for each: gap since the span before, length
const stateFormat = 1

const (
	flagRunning = 1 << iota
	flagCrashes
	flagRetryAt
)

// snapshot is all that is known of one partition's jobs: those below next have
// ended, except the marked ones. So its size follows the jobs in hand, however
// many end behind a slow one. A job never un-ends, so a snapshot is true
// whoever wrote it and however old it is: a stale one repeats jobs, and loses none.
type snapshot struct {
	// term is higher for a later owner of the partition.
	term  int64
	next  int64
	marks []mark // by offset
}

// mark is the state of a job that has not ended.
type mark struct {
	offset int64
	// attempts are those begun at this offset.
	attempts int
	// crashes counts the runs in a row whose end was never recorded.
	crashes int
	running bool
	// retryAt is when a job that retries in place is due, in Unix milliseconds.
	retryAt int64
}

// floor is the offset below which every job has ended.
func (s snapshot) floor() int64 {
	if len(s.marks) > 0 {
		return s.marks[0].offset
	}
	return s.next
}

// within fits the snapshot to what its partition holds. Only ended jobs are
// deleted. A log that ends too early has been cut, and its offsets mean other jobs.
func (s snapshot) within(held span) snapshot {
	if s.next > held.to {
		return snapshot{next: held.from}
	}
	s.next = max(s.next, held.from)
	for len(s.marks) > 0 && s.marks[0].offset < held.from {
		s.marks = s.marks[1:]
	}
	return s
}

func (s snapshot) encode() []byte {
	data := appendNumbers(append(make([]byte, 0, 16+3*len(s.marks)), stateFormat), s.term, s.next)
	var after int64
	for _, m := range s.marks {
		var flags int64
		if m.running {
			flags |= flagRunning
		}
		if m.crashes > 0 {
			flags |= flagCrashes
		}
		if m.retryAt > 0 {
			flags |= flagRetryAt
		}
		data, after = appendNumbers(data, m.offset-after, flags, int64(m.attempts)), m.offset+1
		if m.crashes > 0 {
			data = appendNumbers(data, int64(m.crashes))
		}
		if m.retryAt > 0 {
			data = appendNumbers(data, m.retryAt)
		}
	}
	return data
}

func decodeSnapshot(data []byte) (snapshot, error) {
	r := readState(data)
	s := snapshot{term: r.upTo(math.MaxInt64), next: r.upTo(math.MaxInt64)}
	for after := int64(0); r.more(); {
		m := mark{offset: after + r.upTo(s.next-after-1)}
		flags := r.upTo(flagRunning | flagCrashes | flagRetryAt)
		m.running, m.attempts = flags&flagRunning != 0, int(r.upTo(maxAttempts))
		if flags&flagCrashes != 0 {
			m.crashes = int(r.upTo(maxAttempts))
		}
		if flags&flagRetryAt != 0 {
			m.retryAt = r.upTo(math.MaxInt64)
		}
		s.marks, after = append(s.marks, m), m.offset+1
	}
	return s, r.err
}

// span is the offsets from one up to, and without, another.
type span struct{ from, to int64 }

// spans is a set of offsets, such as those of the dead letters that were removed.
type spans []span

// merged sorts the spans and joins those that touch. The other methods need that.
func (s spans) merged() (joined spans) {
	for _, next := range slices.SortedFunc(slices.Values(s), func(a, b span) int { return cmp.Compare(a.from, b.from) }) {
		if last := len(joined) - 1; last >= 0 && next.from <= joined[last].to {
			joined[last].to = max(joined[last].to, next.to)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

func (s spans) has(offset int64) bool {
	i, _ := slices.BinarySearchFunc(s, offset+1, func(a span, to int64) int { return cmp.Compare(a.to, to) })
	return i < len(s) && s[i].from <= offset
}

func (s spans) encode() []byte {
	data := []byte{stateFormat}
	var after int64
	for _, next := range s {
		data, after = appendNumbers(data, next.from-after, next.to-next.from), next.to
	}
	return data
}

func decodeSpans(data []byte) (s spans, err error) {
	r := readState(data)
	for after := int64(0); r.more(); {
		from := after + r.upTo(math.MaxInt64-after)
		after = from + r.upTo(math.MaxInt64-from)
		s = append(s, span{from, after})
	}
	return s, r.err
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

var errBadState = fmt.Errorf("%w: it is not the state of a queue", rillog.ErrInvalidRecord)

// stateReader gives zeros after its first error.
type stateReader struct {
	rest []byte
	err  error
}

func readState(data []byte) *stateReader {
	switch {
	case len(data) == 0 || data[0] < stateFormat || data[0] >= ' ':
		return &stateReader{err: errBadState}
	case data[0] > stateFormat:
		return &stateReader{err: fmt.Errorf("%w: the queue's state has format %d", rillog.ErrNewerFormat, data[0])}
	}
	return &stateReader{rest: data[1:]}
}

func (r *stateReader) more() bool { return len(r.rest) > 0 }

func (r *stateReader) upTo(most int64) int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || most < 0 || n > uint64(most) {
		r.rest, r.err = nil, cmp.Or(r.err, errBadState)
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}
