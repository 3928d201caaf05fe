package jobs

import "time"

const (
	// Housekeeping runs every busyInterval for a while after a write, and then every idleInterval while anything can expire.
	busyInterval, idleInterval = time.Second, time.Minute
	// receiptLifetime is well past the time for which a client repeats an enqueue.
	receiptLifetime = 10 * time.Minute
)

// tidy lets go of what has grown old.
func (m *machine) tidy() {
	if !m.now.Due(m.tidyAt) {
		return
	}
	m.tidyAt, m.cleaner.overdue = time.Time{}, true
	if m.now.Mono.Sub(m.lastWrite) >= busyInterval {
		m.log.cache.age()
		m.ahead = readAhead{}
	}
	if m.now.Mono.Sub(m.sweptAt) < idleInterval/2 {
		return
	}
	m.sweptAt = m.now.Mono
	for key, s := range m.settings {
		if key.typ == receiptSetting && m.now.Mono.Sub(s.written) > receiptLifetime {
			m.forgetSetting(key)
		}
	}
}

func (m *machine) planHousekeeping() {
	var next time.Time
	switch {
	case m.now.Mono.Sub(m.lastWrite) <= settleTime+2*busyInterval:
		next = m.now.Mono.Add(busyInterval)
	case m.finished.len()+m.holding.len()+m.settingCounts[receiptSetting] > 0 || !m.log.cache.empty() || m.space.total-m.space.live >= leastGain:
		next = m.now.Mono.Add(idleInterval)
	}
	if m.tidyAt.IsZero() || !next.IsZero() && next.Before(m.tidyAt) {
		m.tidyAt = next
	}
	m.wakeAt(m.tidyAt)
}
