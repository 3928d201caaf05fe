package console

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
)

const (
	// searchBytes is how much one page reads, over all partitions, before it offers to go on.
	searchBytes = 512 << 20
	// gathered is one more than a page, which tells whether there is another.
	gathered = recordsPerPage + 1
)

// search fills a page of records from some partitions. It merges them by time, and keeps each in the order of its offsets.
type search struct {
	cluster *client.Client
	coder   *batch.Coder
	// matches picks records by key. Nil picks all.
	matches func(key []byte) bool
	// index is set for a key in a table.
	index    *keyIndex
	backward bool
	// likely is the index of the span that is searched before the others may use up the budget.
	likely int
	spans  []span

	mu sync.Mutex
	// budget is the bytes that may still be read.
	budget int
	// rows are in the order of the search until run returns, and then oldest first.
	rows       []recordRow
	unfinished bool
}

// span is one partition's share of a page.
type span struct {
	rillog.TopicPartition
	Start, End int64
	// The page has every match from low up to high. Both begin at the search's origin.
	low, high int64
}

// run returns one of the reasons for which partitions could not be read. The rest are still shown.
func (s *search) run(ctx context.Context) (failure error) {
	// Reading stops well before the page's deadline, which would look like a failure.
	reading, cancel := halfTheTime(ctx)
	defer cancel()
	gather, found := s.gatherForward, make([][]int64, len(s.spans))
	if s.backward {
		gather = s.gatherBackward
	}
	visit := func(i int) {
		if part := &s.spans[i]; s.index != nil && part.Partition != s.index.partition {
			part.low, part.high = part.Start, part.End
			return
		}
		rows, err := gather(ctx, &s.spans[i], func(read int) bool { return s.mayRead(reading, read) })
		for _, row := range rows {
			found[i] = append(found[i], row.Offset)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rows, failure = s.merge(s.rows, rows), cmp.Or(failure, err)
	}
	visit(s.likely)
	readonly.Each(len(s.spans), func(i int) {
		if i != s.likely {
			visit(i)
		}
	})
	shown := map[int32]int{}
	for _, row := range s.rows {
		shown[row.Partition]++
	}
	// The next page begins at the first match that did not fit.
	for i := range s.spans {
		part := &s.spans[i]
		if rest := found[i][shown[part.Partition]:]; len(rest) > 0 && s.backward {
			part.low = rest[0] + 1
		} else if len(rest) > 0 {
			part.high = rest[0]
		}
	}
	if s.backward {
		slices.Reverse(s.rows)
	}
	return failure
}

// mayRead counts the bytes of the last read, and says whether there may be another.
func (s *search) mayRead(ctx context.Context, read int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget -= read
	s.unfinished = s.unfinished || s.budget <= 0 || ctx.Err() != nil
	return !s.unfinished
}

// merge keeps a page, which has a prefix of each list.
func (s *search) merge(a, b []recordRow) (merged []recordRow) {
	for len(merged) < recordsPerPage && len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && (cmp.Or(b[0].Time.Compare(a[0].Time), cmp.Compare(b[0].Partition, a[0].Partition)) < 0) != s.backward {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return merged
}

func (s *search) reader(part *span, from, to int64, want int) *reader {
	return &reader{tp: part.TopicPartition, next: from, end: to, want: want, matches: s.matches, index: s.index, coder: s.coder}
}

// gatherForward moves part.high past the rows that it returns.
func (s *search) gatherForward(ctx context.Context, part *span, mayRead func(int) bool) (rows []recordRow, err error) {
	r := s.reader(part, part.high, part.End, gathered)
	for err == nil && !r.done() && mayRead(r.bytes) {
		err = r.read(ctx, s.cluster)
	}
	part.high = r.next
	return r.rows, err
}

// gatherBackward moves part.low past the rows that it returns, which are newest first.
//
// A log can only be read forward, and compaction leaves gaps of any size. So it reads ranges that
// end at part.low, longer while they hold little. If one holds too much to finish, the next begins
// halfway between where that one stopped and part.low.
func (s *search) gatherBackward(ctx context.Context, part *span, mayRead func(int) bool) (rows []recordRow, err error) {
	length, stoppedAt, read := int64(gathered), int64(math.MaxInt64), 0
	for len(rows) < gathered && part.low > part.Start && mayRead(read) {
		from := max(part.low-length, part.Start)
		if stoppedAt < part.low {
			from = max(from, stoppedAt+(part.low-stoppedAt)/2)
		}
		r := s.reader(part, from, part.low, gathered-len(rows))
		r.keepLast = true
		if err := r.read(ctx, s.cluster); err != nil {
			return rows, err
		}
		if read = r.bytes; r.next < r.end {
			stoppedAt = r.next
			continue
		}
		slices.Reverse(r.rows)
		if length = part.low - from; read <= readBytes/8 {
			length = 4 * min(length, math.MaxInt64/4)
		}
		rows, part.low = append(rows, r.rows...), from
	}
	return rows, nil
}
