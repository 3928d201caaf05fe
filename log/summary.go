package log

// Summary returns the last digest from [Hooks], so that only the records from
// end on need replaying. It is nil if there is none, or none that a truncation has left whole.
// It is wiring, and may change.
func (l *Log) Summary() (summary []byte, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.summary, l.m.summaryEnd
}

func (l *Log) summarize() {
	l.mu.Lock()
	hook, current := l.hooks.Summarize, l.m.summaryEnd == l.m.end()
	l.mu.Unlock()
	if hook == nil || current {
		return
	}
	summary, end := hook()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch watermark := l.watermark.Load(); {
	case end > l.m.end():
		return
	case end <= watermark:
		l.m.fallback, l.m.fallbackEnd = nil, 0
	case l.m.summaryEnd <= watermark:
		l.m.fallback, l.m.fallbackEnd = l.m.summary, l.m.summaryEnd
	}
	l.m.summary, l.m.summaryEnd = summary, end
}

// cutSummary leaves m with a summary from which the records below end can be replayed.
func (l *Log) cutSummary(m *manifest, end int64) {
	if m.fallbackEnd > end {
		m.fallback, m.fallbackEnd = nil, 0
	}
	if m.summaryEnd > end {
		m.summary, m.summaryEnd, m.fallback, m.fallbackEnd = m.fallback, m.fallbackEnd, nil, 0
	}
	l.mu.Lock()
	recall := l.hooks.SummarizeBelow
	l.mu.Unlock()
	if m.summaryEnd >= m.start || recall == nil {
		return
	}
	if summary := recall(m.start); summary != nil {
		m.summary, m.summaryEnd = summary, m.start
	}
}
