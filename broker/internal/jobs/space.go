package jobs

import (
	"cmp"
	"math"
	"math/big"
	"slices"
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
	// needed has a bit for each record from first on, so that the cleaner need not read the others.
	needed big.Int
}

// add counts a record that was appended, as garbage until keep.
func (s *space) add(offset int64, w weight, now time.Time) {
	if last := len(s.regions) - 1; last < 0 || s.sealed || s.regions[last].total >= regionBytes {
		s.regions, s.sealed = append(s.regions, region{first: offset, began: now}), false
	}
	s.regions[len(s.regions)-1].total += w.bytes()
	s.total += w.bytes()
}

func (s *space) keep(offset int64, w weight) { s.change(offset, w.bytes()) }
func (s *space) free(offset int64, w weight) { s.change(offset, -w.bytes()) }

func (s *space) change(offset, bytes int64) {
	i := len(s.regions) - 1
	if s.regions[i].first > offset {
		i, _ = slices.BinarySearchFunc(s.regions, offset+1, func(r region, after int64) int { return cmp.Compare(r.first, after) })
		i--
	}
	r, bit := &s.regions[i], uint(0)
	if bytes > 0 {
		bit = 1
	}
	r.needed.SetBit(&r.needed, int(offset-r.first), bit)
	r.live += bytes
	s.live += bytes
}

// needs reports whether a record of the first region is live.
func (s *space) needs(offset int64) bool {
	r := &s.regions[0]
	return r.needed.Bit(int(offset-r.first)) == 1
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

// bestCut finds the head of the log whose dropping frees the most bytes beyond those that it must write forward.
// It leaves alone the last spareBytes of the regions that began after recent.
func (s *space) bestCut(next int64, recent time.Time, spareBytes int64) (to, gain int64) {
	var sum int64
	rest := s.total
	for i, r := range s.regions {
		if rest <= spareBytes && r.began.After(recent) {
			break
		}
		if sum, rest = sum+r.total-2*r.live, rest-r.total; sum > gain {
			to, gain = s.end(i, next), sum
		}
	}
	return to, gain
}
