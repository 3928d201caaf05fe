package rescue

import "context"

// Progress hears how many bytes of a long task are done. The total may be an estimate.
type Progress func(done, total int64)

type progressKey struct{}

// WithProgress has the tasks that are given the context report to p, from their caller's goroutine.
func WithProgress(ctx context.Context, p Progress) context.Context {
	return context.WithValue(ctx, progressKey{}, p)
}

// Meter counts the bytes of one task.
type Meter struct {
	report      Progress
	done, total int64
}

// NewMeter starts a task.
func NewMeter(ctx context.Context, total int64) *Meter {
	report, _ := ctx.Value(progressKey{}).(Progress)
	return &Meter{report: report, total: total}
}

// Add counts bytes as done.
func (m *Meter) Add(bytes int) {
	if m.done += int64(bytes); m.report != nil {
		m.report(m.done, max(m.done, m.total))
	}
}
