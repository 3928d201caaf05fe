//go:build unix

package broker_test

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// meter records what the whole process spends on each phase of a workload.
type meter struct {
	*testing.B
	wall, cpu map[string]time.Duration
	// before is the memory in use at the start, and held the most that a phase left above it.
	before, held int64
}

func measure(b *testing.B, workload func(*meter, int), n int) *meter {
	m := &meter{B: b, wall: map[string]time.Duration{}, cpu: map[string]time.Duration{}, before: liveBytes()}
	workload(m, n)
	return m
}

func (m *meter) phase(name string, work func()) {
	began, used := time.Now(), m.cpuTime()
	work()
	m.wall[name], m.cpu[name] = time.Since(began), m.cpuTime()-used
	m.held = max(m.held, liveBytes()-m.before)
}

// cpuTime, unlike the clock, leaves out other processes and waits for the disk.
func (m *meter) cpuTime() time.Duration {
	var usage syscall.Rusage
	require.NoError(m, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
