package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rillog/rillog/broker"
)

// tcpBroker is one broker in a child process, Rillog or Apache Kafka.
type tcpBroker struct {
	addr, dir string
	pid       int
	launched  time.Time
	stop      func() error
	topics    int
}

// launcher starts a broker in an empty directory, and does not wait for it.
type launcher func(context.Context, spec, nodeConfig) (*tcpBroker, error)

// withBroker runs a broker, which already listens, for as long as f runs.
func (b *bench) withBroker(ctx context.Context, kind string, launch launcher, f func(*tcpBroker) error) error {
	return b.inNewDir(spec{Kind: kind}, func(s spec) error {
		place, err := freePorts()
		if err != nil {
			return err
		}
		t, err := launch(ctx, s, place)
		if err != nil {
			return err
		}
		if err = t.awaitListener(ctx); err == nil {
			err = f(t)
		}
		return errors.Join(err, t.stop())
	})
}

func launchRillog(ctx context.Context, s spec, place nodeConfig) (*tcpBroker, error) {
	launched := time.Now()
	c, err := startChild(ctx, job{Task: taskListen, Spec: s, Node: place})
	if err != nil {
		return nil, err
	}
	return &tcpBroker{addr: loopback(place.Clients[0]), dir: s.Dir, pid: c.cmd.Process.Pid, launched: launched, stop: c.discard}, nil
}

// listen is a broker that does nothing else, since its CPU time is measured.
func listen(ctx context.Context, j job) error {
	listener, err := net.Listen("tcp", loopback(j.Node.Clients[0]))
	if err != nil {
		return err
	}
	b, err := broker.Open(ctx, broker.Config{Dir: j.Spec.Dir, Listener: listener, Fetching: broker.Fetching{DisableSessions: j.Spec.NoFetchSessions}})
	if err != nil {
		return err
	}
	<-ctx.Done()
	return b.Close(context.WithoutCancel(ctx))
}

func (t *tcpBroker) awaitListener(ctx context.Context) error {
	for {
		conn, err := net.Dial("tcp", t.addr)
		if err == nil {
			return conn.Close()
		}
		if ctx.Err() != nil || time.Since(t.launched) > waitTimeout || t.ended() {
			return fmt.Errorf("the broker does not listen: %w", err)
		}
		// Looking too often would take a core from a slow start.
		time.Sleep(max(time.Millisecond, time.Since(t.launched)/100))
	}
}

// ended leaves the process for stop to collect.
func (t *tcpBroker) ended() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, t.pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err != nil || info.Signo == int32(syscall.SIGCHLD)
}

// withTopic gives f a new topic and its tally. Afterwards it waits until the
// files are gone and the broker rests, so that the next run has the machine.
func (t *tcpBroker) withTopic(ctx context.Context, s spec, linger time.Duration, f func(*franzStore, *tally) error) error {
	t.topics++
	st, err := openFranz(ctx, t.addr, fmt.Sprint(topic, t.topics), s, linger)
	if err != nil {
		return err
	}
	if err := errors.Join(f(st, s.tally()), st.close(ctx)); err != nil {
		return err
	}
	err = retry(ctx, func(context.Context) error {
		left, err := filepath.Glob(filepath.Join(t.dir, st.topic+"-*"))
		if len(left) > 0 {
			return fmt.Errorf("%s outlasts its topic", left[0])
		}
		return err
	})
	if err == nil {
		_, err = t.cpuAtRest()
	}
	return err
}

// cpu is the user and system time of all the broker's threads.
func (t *tcpBroker) cpu() (time.Duration, error) {
	const schedulerClock = 2 // as in clock_getcpuclockid(3)
	var now unix.Timespec
	err := unix.ClockGettime(int32(^t.pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}

// cpuAtRest waits until the broker uses less than a tenth of a core, so that
// work which it has put off is counted.
func (t *tcpBroker) cpuAtRest() (time.Duration, error) {
	const look = 50 * time.Millisecond
	last, err := t.cpu()
	for start := time.Now(); err == nil && time.Since(start) < waitTimeout; {
		before := last
		time.Sleep(look)
		if last, err = t.cpu(); last-before < look/10 {
			return last, err
		}
	}
	return 0, errors.Join(errors.New("the broker does not come to rest"), err)
}

// resetPeak starts peakMiB afresh, from what is resident now.
func (t *tcpBroker) resetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", t.pid), []byte("5"), 0)
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (t *tcpBroker) peakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.pid))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("the broker's peak memory is unknown"), err)
	}
	kiB, err := strconv.ParseFloat(string(match[1]), 64)
	return kiB / 1024, err
}
