package quota

import (
	"maps"
	"sync"
	"time"
)

const (
	// burst is how much of its rate a client may use at once after a rest, as in Kafka's default window.
	burst = 10 * time.Second
	// maxPause lets a client hear of a raised quota. The rest of its debt remains.
	maxPause = 5 * time.Minute
	// maxBuckets bounds memory, since clients choose their ids.
	maxBuckets = 50_000
	// sweepInterval bounds the work of looking for buckets to forget.
	sweepInterval = burst
)

// bucket is a token bucket that may go into debt.
type bucket struct {
	// spent is the bytes that time had not yet paid for at that moment.
	spent, rate float64
	at          time.Time
}

func (b bucket) spentAt(now time.Time, rate float64) float64 {
	return max(0, b.spent-rate*now.Sub(b.at).Seconds())
}

// buckets counts one direction. Its zero value is ready.
type buckets struct {
	mu    sync.Mutex
	byID  map[uint64]bucket
	swept time.Time
}

// account names a client's bucket by a hash.
type account struct {
	// own is shared with those of the same user or client id, as the quota says. While
	// there is no room for it, shared serves, of which each quota has one.
	own, shared uint64
	rate        float64
}

// charge counts the bytes, and returns how long the client must then pause.
func (s *buckets) charge(a account, bytes int, now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[uint64]bucket{}
	}
	if now.Sub(s.swept) >= sweepInterval {
		// A bucket that has refilled is the same as none.
		maps.DeleteFunc(s.byID, func(_ uint64, b bucket) bool { return b.spentAt(now, b.rate) == 0 })
		s.swept = now
	}
	id := a.own
	if _, ok := s.byID[id]; !ok && len(s.byID) >= maxBuckets {
		id = a.shared
	}
	b := s.byID[id]
	if now.Before(b.at) { // another connection read the clock later, and got here first
		now = b.at
	}
	b = bucket{b.spentAt(now, a.rate) + float64(bytes), a.rate, now}
	s.byID[id] = b
	return time.Duration(min(max(0, b.spent/a.rate-burst.Seconds()), maxPause.Seconds()) * float64(time.Second))
}
