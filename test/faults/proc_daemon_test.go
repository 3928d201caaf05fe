//go:build unix

package faults

import (
	"bufio"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/zkserver"
)

// daemon is a server through all its restarts. Only the test's goroutine uses it.
type daemon struct {
	*harness
	// name tags its lines in the timeline.
	name    string
	command func() *exec.Cmd
	// ready is in the line that says that it serves, and keep picks the lines for the timeline.
	ready string
	keep  func(line string) bool
	// excused reports whether a process may end so, without a SIGKILL.
	excused func(*process) bool

	// now is nil while it is down.
	now *process
	// cpu is what the processes that have ended used.
	cpu time.Duration
}

// process is one run of a daemon.
type process struct {
	cmd            *exec.Cmd
	killed, termed bool
	served         atomic.Bool
	// lastLine and cmd.ProcessState are set before exited is closed.
	lastLine string
	exited   chan struct{}
}

func (d *daemon) String() string { return d.name }

// start does nothing to a daemon that is running, or still stopping.
func (d *daemon) start() {
	if d.running() {
		return
	}
	l := &process{cmd: d.command(), exited: make(chan struct{})}
	l.cmd.SysProcAttr = zkserver.ChildAttributes()
	out, err := l.cmd.StderrPipe()
	require.NoError(d.t, err)
	require.NoError(d.t, l.cmd.Start(), "starting %s; .ci/zookeeper installs ZooKeeper", d)
	d.now = l
	d.log.printf("-- Start %s", d)
	go func() {
		defer close(l.exited)
		for lines := bufio.NewReader(out); ; {
			line, err := lines.ReadString('\n')
			if strings.Contains(line, d.ready) {
				l.served.Store(true)
			}
			if line != "" && d.keep(line) {
				l.lastLine = line
				d.log.printf("[%s] %s", d, withoutTime(line))
			}
			if err != nil {
				break
			}
		}
		_ = l.cmd.Wait() // reap judges the state
	}()
}

func withoutTime(line string) string {
	if strings.HasPrefix(line, "time=") {
		_, line, _ = strings.Cut(line, " ")
	}
	return line
}

func (d *daemon) running() bool {
	if d.now != nil {
		select {
		case <-d.now.exited:
			d.reap()
		default:
		}
	}
	return d.now != nil
}

func (d *daemon) serving() bool { return d.running() && !d.now.termed && d.now.served.Load() }

// reap waits for the end of the current process, and fails the test if nothing accounts for it.
func (d *daemon) reap() {
	l := d.now
	<-l.exited
	state := l.cmd.ProcessState
	d.now, d.cpu = nil, d.cpu+state.UserTime()+state.SystemTime()
	if killed := l.killed && l.diedOf(syscall.SIGKILL); !killed && !d.excused(l) {
		d.log.printf("!! %s ended: %v", d, state)
		d.t.Errorf("seed %d: %s ended (%v; after SIGTERM: %v) with: %s", d.plan.seed, d, state, l.termed, l.lastLine)
	}
}

func (l *process) diedOf(signal syscall.Signal) bool {
	status := l.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == signal
}

// signal reaches only a child that has not been waited for, and so never another's process id.
func (d *daemon) signal(signal syscall.Signal) {
	// A second SIGTERM would ask for an unclean stop.
	if !d.running() || signal == syscall.SIGTERM && d.now.termed {
		return
	}
	d.now.killed, d.now.termed = d.now.killed || signal == syscall.SIGKILL, d.now.termed || signal == syscall.SIGTERM
	_ = d.now.cmd.Process.Signal(signal) // it fails only for one that has just ended, which reap judges
}

type daemons []*daemon

func (all daemons) start() {
	for _, d := range all {
		d.start()
	}
}

func (all daemons) signal(signal syscall.Signal) {
	for _, d := range all {
		d.signal(signal)
	}
}

// kill signals all before it waits for any.
func (all daemons) kill() {
	all.signal(syscall.SIGKILL)
	for _, d := range all {
		if d.now != nil {
			d.reap()
		}
	}
}

func (all daemons) cpu() (sum time.Duration) {
	for _, d := range all {
		sum += d.cpu
	}
	return sum.Round(100 * time.Millisecond)
}
