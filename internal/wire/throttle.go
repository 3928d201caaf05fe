package wire

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/chans"
)

// A broker answers a client that is over its quota at once, with the time for which it will
// read no more from that connection (KIP-219). The client should send nothing for as long.

// Throttle is the end of a connection's pause. It is safe for concurrent use.
type Throttle struct{ until atomic.Pointer[time.Time] }

// Extend makes the pause last until at least that time.
func (t *Throttle) Extend(until time.Time) {
	for {
		old := t.until.Load()
		if old != nil && !until.After(*old) || t.until.CompareAndSwap(old, &until) {
			return
		}
	}
}

// Until is zero if there has never been a pause.
func (t *Throttle) Until() time.Time {
	if until := t.until.Load(); until != nil {
		return *until
	}
	return time.Time{}
}

// awaitThrottle runs before a request's body is read, so a paused connection holds no memory.
func (c *serverConn) awaitThrottle() error {
	until := c.throttle.Until()
	if until.IsZero() {
		return nil
	}
	if pause := time.Until(until); pause > 0 {
		c.idle.Reset(pause + c.server.limits.Idle)
		chans.Sleep(c.lifetime, pause)
	}
	return context.Cause(c.lifetime)
}

// ThrottledUntil is the end of the latest pause that a link's broker has asked for, or zero.
func ThrottledUntil(link rillog.Link) time.Time {
	if remote, ok := link.(*remoteLink); ok {
		return remote.throttle.Until()
	}
	return time.Time{}
}

func (l *remoteLink) noteThrottle(resp kmsg.Response) {
	if throttled, ok := resp.(kmsg.ThrottleResponse); ok {
		// In older versions the broker has waited before it answered.
		if millis, clientWaits := throttled.Throttle(); millis > 0 && clientWaits {
			l.throttle.Extend(time.Now().Add(time.Duration(millis) * time.Millisecond))
		}
	}
}
