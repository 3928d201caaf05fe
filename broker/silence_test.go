package broker_test

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// runWithFailures gives a broker on each coordinator that needs no server, and its clients, much to complain of.
func runWithFailures(t *testing.T, logger *slog.Logger) {
	for _, onRaft := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			disk, cfg := simdisk.New(1), broker.Config{Logger: logger, Storage: broker.Storage{ScrubInterval: time.Second}}
			if onRaft {
				cfg.Coordinator = openRaft(t, disk, logger)
			}
			b := open(t, disk, cfg)
			p := newProducer(t, b)
			send(t, p, "orders", 1, 200<<10)
			read(t, b, "orders", "readers")
			require.NoError(t, disk.FlipBit(dir+"/orders-0"+firstSegment, 800))
			time.Sleep(2 * time.Second)
			disk.Intercept(func(simdisk.Op) error { return syscall.EIO })
			_, err := p.Send(t.Context(), rillog.Record{Topic: "other"})
			require.Error(t, err)
		})
	}
}

// A process of its own also shows what a library writes to a stream that it took at start-up.
func TestWithoutALoggerNothingIsPrinted(t *testing.T) {
	const child, mark = "RILLOG_TEST_SILENCE", "<mark>"
	if os.Getenv(child) != "" {
		slog.SetLogLoggerLevel(slog.LevelDebug)
		for _, logger := range []*slog.Logger{nil, slog.Default()} {
			fmt.Print(mark)
			runWithFailures(t, logger)
		}
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	parts := strings.Split(string(out), mark)
	require.Len(t, parts, 3)
	require.Empty(t, parts[1])
	for _, complaint := range []string{"the scrub found damage", "storage failed", "raft node stops"} {
		require.Contains(t, parts[2], complaint, "with a logger")
	}
}
