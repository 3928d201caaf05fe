package producer

import "time"

// timestampCache saves bulk sends from reading the clock for each record, which would cost
// as much as all else they do. Once a burst of records has fallen in one millisecond, a
// reading is reused until the alarm fires a millisecond later.
type timestampCache struct {
	millis int64
	streak int // readings in a row that gave millis
	reuses int // how many more records may take millis
}

const (
	burst = 64
	// maxReuses bounds the error when busy processors make the alarm late.
	maxReuses = 256
)

// timestamp is the record's own, or else the time of sending, in Unix milliseconds.
func (p *Producer) timestamp(out *outgoing) int64 {
	s := &p.timestamps
	switch {
	case !out.Timestamp.IsZero():
		return out.Timestamp.UnixMilli()
	case !out.now.IsZero():
		millis := out.now.UnixMilli()
		if millis != s.millis {
			s.reuses = 0 // or the next record would seem older than this one
		}
		return millis
	case s.reuses > 0:
		s.reuses--
		return s.millis
	}
	now := time.Now()
	if millis := now.UnixMilli(); millis != s.millis {
		s.millis, s.streak = millis, 0
	}
	if s.streak++; s.streak >= burst {
		s.reuses = maxReuses
		p.alarm.set(now.Add(time.Millisecond))
	}
	return s.millis
}
