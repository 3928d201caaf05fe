package txn

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestATransactionalIDIsBounded(t *testing.T) {
	require.NoError(t, checkID(strings.Repeat("x", 4096)))
	require.ErrorContains(t, checkID(strings.Repeat("x", 4097)), "4096")
}

func TestATimeoutIsBounded(t *testing.T) {
	s := newScript(t)
	start := func(d time.Duration) *answer[Producer] {
		return ask(s, func(reply func(Producer, error)) { s.m.init(Init{"id", d, NoProducer()}, 1, reply) })
	}
	start(15*time.Minute + time.Millisecond).fails(rillog.ErrInvalidTransactionTimeout)
	start(15 * time.Minute).ok()
}

func TestRequestsThatWaitForOneIDAreBounded(t *testing.T) {
	s := newScript(t)
	p := s.init(NoProducer()).ok()
	s.stalled = true
	s.add(p, orders) // whose write the rest wait for
	for range 256 {
		require.False(t, s.add(p, audit).given)
	}
	s.add(p, audit).fails(rillog.ErrConcurrentTransactions)
}
