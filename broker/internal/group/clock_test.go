package group

import (
	"testing"
	"time"
)

func TestAJumpOfTheClockNeitherEndsNorProlongsASession(t *testing.T) {
	for _, jump := range []time.Duration{-time.Hour, 365 * day} {
		s := newScript(t, Config{})
		s.alone()
		s.now.Wall += jump.Milliseconds()
		s.pass(session - time.Millisecond)
		s.wantState(Stable, 1)
		s.pass(time.Millisecond)
		s.wantState(Empty, 0)
	}
}
