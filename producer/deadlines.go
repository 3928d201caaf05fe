package producer

import (
	"fmt"
	"slices"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/client"
)

// alarm is the producer's one timer. It is only ever moved earlier, and a new
// deadline is nearly always later than the one it is set for, so a steady
// stream of sends does not touch it.
type alarm struct {
	timer *time.Timer
	at    time.Time // zero when not set
}

func (a *alarm) set(at time.Time) {
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(time.Until(at))
	}
}

// runTimer checks the deadlines when the alarm fires, and stops the producer when its Conn closes.
func (p *Producer) runTimer() {
	defer p.client.Close()
	defer p.alarm.timer.Stop()
	for {
		select {
		case <-p.lifetime.Done():
			return
		case <-p.client.ConnDone():
			p.mu.Lock()
			p.stop(p.client.Err())
			p.unlockAndWake()
		case <-p.alarm.timer.C:
			p.mu.Lock()
			p.checkDeadlines(time.Now())
			p.unlockAndWake()
		}
	}
}

// checkDeadlines acts on every deadline that has passed, and sets the alarm for the next.
func (p *Producer) checkDeadlines(now time.Time) {
	p.alarm.at = time.Time{}
	p.timestamps.reuses = 0
	var next time.Time
	passed := func(deadline time.Time) bool {
		if deadline.After(now) && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
		return !deadline.After(now)
	}

	for _, s := range p.senders {
		for _, r := range s.inFlight {
			switch began := s.waitingSince(r); {
			case r.ctx != s.ctx:
			case passed(began.Add(p.cfg.RequestTimeout)):
				s.abandon(fmt.Errorf("%w: no answer within request.timeout.ms (%v)", rillog.ErrTimeout, p.cfg.RequestTimeout))
			case passed(began.Add(client.SlowResponse)):
				passed(now.Add(client.SlowResponse)) // other partitions may come to wait behind it
			}
		}
	}
	// Backwards, because a partition that empties is replaced by the last.
	for _, part := range slices.Backward(p.active) {
		if len(p.active) == 0 { // a transaction has failed
			break
		}
		for len(part.queue) > 0 && passed(part.queue[0].created.Add(p.cfg.DeliveryTimeout)) {
			p.expire(part)
		}
		if !part.retryAt.IsZero() && passed(part.retryAt) {
			part.retryAt = time.Time{}
		}
		if b := part.open; b != nil && !b.due {
			b.due = passed(b.created.Add(p.linger()))
		}
		if slow := part.slowSender(now); slow != nil && part.replicated {
			p.client.Avoid(slow.node)
			p.lookUp(part.topic)
		}
		p.markReady(part)
	}
	if !next.IsZero() {
		p.alarm.set(next)
	}
}
