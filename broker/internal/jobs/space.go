package jobs

import (
	"math"
	"math/big"
	"sort"
	"time"
)

// weight is a record's size in units of weightUnit bytes, rounded up.
type weight uint16

const (
	weightUnit = 64
	// regionBytes is how finely the use of the log is tracked.
	regionBytes = 256 << 10
)

func weightOf(size int) weight { return weight(min((size+weightUnit-1)/weightUnit, math.MaxUint16)) }

func (w weight) bytes() int64 { return int64(w) * weightUnit }

// space knows how much of each part of the log is still needed.
type space struct {
	// regions cover the log from its first live record on.
	regions []region
	// sealed makes the next record begin a region.
	sealed bool
	// total and live sum the regions, and dropped those that have gone from the front.
	total, live, dropped int64
}

type region struct {
	first       int64
	total, live int64
	began       time.Time
	// needed has a bit set for each live record, counted from first, so that the cleaner need not read the others.
	needed  big.Int
	records int64
}

// endsBefore also bounds needed, where a repair has left a gap.
func (r *region) endsBefore(offset int64) bool {
	return r.total >= regionBytes || offset-r.first >= regionBytes/weightUnit
}

// add counts a record that was appended, as garbage until keep.
func (s *space) add(offset int64, w weight, now time.Time) {
	if last := len(s.regions) - 1; last < 0 || s.sealed || s.regions[last].endsBefore(offset) {
		s.regions, s.sealed = append(s.regions, region{first: offset, began: now}), false
	}
	s.regions[len(s.regions)-1].total += w.bytes()
	s.total += w.bytes()
}

func (s *space) keep(offset int64, w weight) { s.change(offset, w, +1) }
func (s *space) free(offset int64, w weight) { s.change(offset, w, -1) }

func (s *space) change(offset int64, w weight, sign int64) {
	i := len(s.regions) - 1
	if s.regions[i].first > offset {
		i = sort.Search(i, func(i int) bool { return s.regions[i].first > offset }) - 1
	}
	r := &s.regions[i]
	r.needed.SetBit(&r.needed, int(offset-r.first), uint(max(sign, 0)))
	r.records += sign
	r.live += sign * w.bytes()
	s.live += sign * w.bytes()
}

// liveInHead lists the offsets of the first region's live records.
func (s *space) liveInHead() (offsets []int64) {
	r := &s.regions[0]
	for i := range r.needed.BitLen() {
		if r.needed.Bit(i) == 1 {
			offsets = append(offsets, r.first+int64(i))
		}
	}
	return offsets
}

// floor is the offset below which nothing is needed, in a log that ends at next.
func (s *space) floor(next int64) int64 {
	for len(s.regions) > 0 && s.regions[0].live == 0 {
		s.total, s.dropped = s.total-s.regions[0].total, s.dropped+s.regions[0].total
		s.regions = s.regions[1:]
	}
	return s.end(-1, next)
}

// end is the offset that follows region i.
func (s *space) end(i int, next int64) int64 {
	if i+1 < len(s.regions) {
		return s.regions[i+1].first
	}
	return next
}

// bestCut finds the head of the log whose dropping frees the most bytes beyond those that it must write forward, and
// recordCost for each such record.
// It leaves alone the last spareBytes of the regions that began after recent.
func (s *space) bestCut(next int64, recent time.Time, spareBytes, recordCost int64) (to, gain int64) {
	var sum int64
	rest := s.total
	for i := range s.regions {
		r := &s.regions[i]
		if rest <= spareBytes && r.began.After(recent) {
			break
		}
		if sum, rest = sum+r.total-2*r.live-r.records*recordCost, rest-r.total; sum > gain {
			to, gain = s.end(i, next), sum
		}
	}
	return to, gain
}
