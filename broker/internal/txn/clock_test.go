package txn

import (
	"testing"
	"time"
)

const year = 365 * 24 * time.Hour

func TestAJumpOfTheClockNeitherHastensNorDelaysATimeout(t *testing.T) {
	for _, jump := range []time.Duration{-time.Hour, year} {
		s := newScript(t)
		s.begin()
		s.now.Wall += jump.Milliseconds()
		s.pass(timeout - time.Millisecond)
		s.wantState(Ongoing, orders, audit)
		s.pass(time.Millisecond)
		s.wantState(CompleteAbort)
	}
}

func TestACoordinatorWhoseClockIsBehindWaitsAtMostOneTimeout(t *testing.T) {
	s := newScript(t)
	s.begin()
	s.now.Wall -= year.Milliseconds()
	s.failOver()
	s.pass(timeout)
	s.wantState(CompleteAbort)
}

func TestAJumpOfTheClockExpiresNoID(t *testing.T) {
	s := newScript(t)
	s.now.Wall -= year.Milliseconds()
	p := s.init(NoProducer()).ok()
	s.now.Wall += 2 * year.Milliseconds()
	s.pass(2 * s.m.IDExpiryCheckInterval)
	s.add(p, orders).ok()
}
