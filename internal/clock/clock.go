// Package clock supplies wall time, which can jump. It is for timestamps only:
// deadlines use the monotonic readings of package time.
package clock

import "time"

// Wall returns the time of day, in Unix milliseconds.
type Wall func() int64

// System is the operating system's clock.
func System() int64 { return time.Now().UnixMilli() }

// Of returns the clock that a config names: nil is System.
func Of(now func() time.Time) Wall {
	if now == nil {
		return System
	}
	return func() int64 { return now().UnixMilli() }
}

// Cautious follows a wall clock, except that it takes a forward jump slowly:
// it gains at most a second for each second that passes. Deletion goes by it,
// so that a clock set far ahead by mistake does not expire everything at once.
// It is not safe for concurrent use.
type Cautious struct {
	wall   Wall
	millis int64
	at     time.Time
}

// NewCautious trusts the wall clock's present reading.
func NewCautious(wall Wall) *Cautious { return &Cautious{wall: wall, millis: wall(), at: time.Now()} }

// Now returns Unix milliseconds.
func (c *Cautious) Now() int64 {
	now := time.Now()
	c.millis, c.at = min(c.wall(), c.millis+2*(now.Sub(c.at).Milliseconds()+1)), now
	return c.millis
}
