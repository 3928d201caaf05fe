// Package progress counts the bytes of a long task for whoever shows them.
package progress

// Counter belongs to one goroutine.
type Counter struct {
	report      func(done, total int64)
	done, total int64
}

// New starts a task of about total bytes. report may be nil.
func New(report func(done, total int64), total int64) *Counter {
	return &Counter{report: report, total: total}
}

// Add counts bytes as done, and reports the sum.
func (c *Counter) Add(bytes int) {
	if c.done += int64(bytes); c.report != nil {
		c.report(c.done, max(c.done, c.total))
	}
}
