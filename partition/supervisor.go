package partition

import (
	"time"

	"github.com/rillog/rillog"
)

// Supervisor hears from partitions. Its methods must not block or call back.
type Supervisor interface {
	// Attend asks for a Review, soon or at once.
	Attend(tp rillog.TopicPartition, urgent bool)
	// Damaged reports damage found on a read.
	Damaged(ref Ref, cause error)
}

// Review is what a leader judges its followers by.
type Review struct {
	Now time.Time
	// MaxLag is replica.lag.time.max.ms, and MaxBehind replica.lag.max.messages or 0.
	MaxLag    time.Duration
	MaxBehind int64
	// Followers has an entry for each broker with a session.
	Followers map[int32]Presence
	// Awake is when this broker last came back from a pause.
	Awake time.Time
}

// Presence is what a follower's session says of all its partitions at once.
type Presence struct {
	// Heard is when its last request came.
	Heard time.Time
	// Excused is when it was last kept waiting by the leader's own disk.
	Excused time.Time
}
