package brokertest

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/rillog/rillog/internal/chans"
)

// eventLogLines is how much of the end of the log a failed test prints.
const eventLogLines = 400

// eventLog keeps what the brokers logged, and what was done to them.
type eventLog struct {
	began time.Time
	// out, if set, gets the lines in the place of lines.
	out io.Writer

	mu    sync.Mutex
	lines [][]byte
}

func newEventLog(out io.Writer) *eventLog { return &eventLog{began: time.Now(), out: out} }

func (j *eventLog) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.out != nil {
		return j.out.Write(line)
	}
	j.lines = append(j.lines[max(0, len(j.lines)+1-eventLogLines):], fmt.Appendf(nil, "%8.3fs %s", time.Since(j.began).Seconds(), line))
	return len(line), nil
}

func (j *eventLog) note(format string, args ...any) {
	_, _ = fmt.Fprintf(j, "-- "+format+"\n", args...) // a log that fails is the test's own
}

func (j *eventLog) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return string(bytes.Join(j.lines, nil))
}

// logger writes the lines of one broker process, until that ends.
func (j *eventLog) logger(id int32, ended <-chan struct{}) *slog.Logger {
	return slog.New(slog.NewTextHandler(brokerLog{j, id, ended}, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}

type brokerLog struct {
	log   *eventLog
	id    int32
	ended <-chan struct{}
}

func (l brokerLog) Write(line []byte) (int, error) {
	if !chans.Closed(l.ended) {
		_, _ = fmt.Fprintf(l.log, "[%d] %s", l.id, line) // a log that fails is the test's own
	}
	return len(line), nil
}
