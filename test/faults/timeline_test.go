package faults

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// timeline tells a run in order: the faults, the brokers' logs and the clients' errors.
type timeline struct {
	began time.Time
	// detailed adds what succeeded.
	detailed bool

	mu    sync.Mutex
	lines []string
}

func (l *timeline) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, fmt.Sprintf("%8.3fs %s", time.Since(l.began).Seconds(), strings.TrimSpace(string(line))))
	return len(line), nil
}

func (l *timeline) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(l, format, args...) // Write does not fail
}

func (l *timeline) detailf(format string, args ...any) {
	if l.detailed {
		l.printf(format, args...)
	}
}

func (l *timeline) logger(client string) *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.String("client", client)
		}
		return a
	}}))
}

func (l *timeline) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}
