package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
)

// progressInterval is the time between two drawings. Quicker work shows nothing.
const progressInterval = 200 * time.Millisecond

// isTerminal reports whether w is a character device other than /dev/null.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && (nullErr != nil || !os.SameFile(info, null))
}

// withProgress shows how far work is on one line of standard error, if that is a terminal.
func withProgress(cmd *cobra.Command, doing string, work func(report func(done, total int64)) error) error {
	if !isTerminal(cmd.ErrOrStderr()) {
		return work(nil)
	}
	line := &progressLine{out: cmd.ErrOrStderr(), doing: doing, drawn: time.Now()}
	defer line.erase()
	return work(line.draw)
}

type progressLine struct {
	out   io.Writer
	doing string
	drawn time.Time
	width int
}

func (l *progressLine) draw(done, total int64) {
	if time.Since(l.drawn) < progressInterval {
		return
	}
	const mib = 1 << 20
	text := fmt.Sprintf("%s: %d of %d MiB (%d%%)", l.doing, done/mib, total/mib, done*100/max(1, total))
	l.drawn, l.width = time.Now(), max(l.width, len(text))
	_, _ = fmt.Fprintf(l.out, "\r%-*s", l.width, text)
}

func (l *progressLine) erase() {
	if l.width > 0 {
		_, _ = fmt.Fprintf(l.out, "\r%*s\r", l.width, "")
	}
}
