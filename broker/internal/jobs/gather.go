package jobs

import "time"

const (
	// A caller is regular once it has come straight back regularAfter times: within a commit's time and returnSlack.
	// Being late undoes only half as many, since a pause of the machine's own makes every caller late.
	regularAfter = 8
	returnSlack  = 300 * time.Microsecond
	// longestGather bounds the wait for one, and maxRegulars how many callers are followed.
	longestGather = 2 * time.Millisecond
	maxRegulars   = 1024
)

// gatherer holds a commit back for the callers that the last one answered, if they mostly come straight back.
// Otherwise enqueuers and workers take turns at the disk, and each waits for two syncs where one would do.
type gatherer struct {
	callers map[int64]*returning
	// expected counts the regulars that the commit which ended at ended has answered, and that are not back.
	expected     int
	began, ended time.Time
	patience     time.Duration
}

type returning struct {
	// answered is zero while it has a request here.
	answered time.Time
	streak   int
}

func (g *gatherer) commitBegins(now time.Time) { g.began, g.expected = now, 0 }

func (g *gatherer) commitEnded(now time.Time) {
	g.ended, g.patience = now, min(now.Sub(g.began)+returnSlack, longestGather)
}

// answered follows commitEnded, for a caller that may have more at once.
func (g *gatherer) answered(caller int64, now time.Time) {
	r := g.callers[caller]
	if r == nil {
		if len(g.callers) >= maxRegulars || g.callers == nil {
			g.callers, g.expected = map[int64]*returning{}, 0
		}
		r = new(returning)
		g.callers[caller] = r
	}
	if r.answered = now; r.streak >= regularAfter && now.Equal(g.ended) {
		g.expected++
	}
}

func (g *gatherer) arrived(caller int64, now time.Time) {
	r := g.callers[caller]
	if r == nil || r.answered.IsZero() {
		return
	}
	if r.streak >= regularAfter && r.answered.Equal(g.ended) && g.expected > 0 {
		g.expected--
	}
	if r.streak = min(r.streak+1, 2*regularAfter); now.Sub(r.answered) > g.patience {
		r.streak = max(r.streak-regularAfter/2, 0)
	}
	r.answered = time.Time{}
}

// until is when the next commit may begin at the latest, or zero if it may now.
func (g *gatherer) until(now time.Time) time.Time {
	if limit := g.ended.Add(g.patience); g.expected > 0 && now.Before(limit) {
		return limit
	}
	return time.Time{}
}
