package controller

import (
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// handoverPatience is how long a broker that steps back waits for the others to hear of it.
const handoverPatience = retryInterval

type setStanding struct {
	from     partition.BrokerSession
	standing metadata.Standing
}

func (e setStanding) run(r *reign) (none, condition, error) {
	c := r.cluster
	if e.standing < metadata.Active || e.standing > metadata.Impaired {
		return none{}, nil, fmt.Errorf("%w: unknown standing %d", rillog.ErrInvalidRequest, e.standing)
	}
	if err := r.checkLife(e.from); err != nil {
		return none{}, nil, err
	}
	// A lone broker has nobody to hand over to, and its disk may be full.
	if e.standing == metadata.Stopping && len(c.known) == 1 {
		return none{}, nil, nil
	}
	if now := c.roster[e.from.ID].standing; now != e.standing && now != metadata.Stopping {
		b, _ := c.member(e.from.ID)
		if err := r.put(metadata.RegistrationKey(b.ID), metadata.Encode(metadata.NewRegistration(b, e.standing, c.known[b.ID].ReplacedIn, c.known[b.ID].MaxLevel))); err != nil {
			return none{}, nil, err
		}
		r.brokersChanged()
	}
	var since time.Time
	return none{}, func() (bool, error) {
		if since.IsZero() {
			if r.hasBacklog() || r.stalledWith(e.from.ID) {
				return false, nil
			}
			since = time.Now()
		}
		for _, o := range r.outboxes {
			if !o.idle() && time.Since(since) < handoverPatience {
				r.startRetryTimer() // so that this is asked again
				return false, nil
			}
		}
		return true, nil
	}, nil
}

// stalledWith reports whether a partition that the broker leads awaits a commit that failed.
func (r *reign) stalledWith(broker int32) bool {
	for p := range r.stalled {
		if _, changed := r.decide(p); changed && p.state.Leader == broker {
			return true
		}
	}
	return false
}
