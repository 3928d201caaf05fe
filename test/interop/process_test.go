package interop

import (
	"bytes"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/zkserver"
)

// output collects what a child prints, and may be read meanwhile.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// lines returns the lines that are complete.
func (o *output) lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

func (o *output) tail() string {
	s := o.String()
	return s[max(0, len(s)-4000):]
}

// process is a child that is killed, at the latest, when its test ends.
type process struct {
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
	err            error // set before exited is closed
}

func start(t *testing.T, name string, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{name: name, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &p.stdout, &p.stderr, zkserver.ChildAttributes()
	cmd.WaitDelay = time.Second
	require.NoError(t, cmd.Start(), "starting %s; .ci/interop installs what these tests need", name)
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	p.endWith(t, func() { _ = cmd.Process.Kill() }) // fails only if it has ended already
	return p
}

// endWith has the test's end call kill, and show the standard error after a failure.
func (p *process) endWith(t *testing.T, kill func()) {
	t.Cleanup(func() {
		kill()
		<-p.exited
		if t.Failed() && p.stderr.String() != "" {
			t.Logf("standard error of %s:\n%s", p.name, p.stderr.tail())
		}
	})
}

// wait fails the test unless the process ends within the limit.
func (p *process) wait(t *testing.T, limit time.Duration) error {
	t.Helper()
	select {
	case <-p.exited:
		return p.err
	case <-time.After(limit):
		t.Fatalf("%s still runs after %v; its output ends:\n%s", p.name, limit, p.stdout.tail())
		return nil
	}
}

// succeed waits for a clean exit and returns the standard output.
func (p *process) succeed(t *testing.T) string {
	t.Helper()
	err := p.wait(t, patience)
	require.NoError(t, err, "%s failed; its output ends:\n%s", p.name, p.stdout.tail())
	return p.stdout.String()
}

// await waits for something that the process must bring about before it ends.
func (p *process) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	await(t, what, func() bool {
		select {
		case <-p.exited:
			require.True(t, done(), "%s ended (%v) before %s", p.name, p.err, what)
			return true
		default:
			return done()
		}
	})
}

// awaitLog returns the first match of a pattern in the standard error.
func (p *process) awaitLog(t *testing.T, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	find := func() string { return re.FindString(strings.Join(p.stderr.lines(), "\n")) }
	p.await(t, "a log line with "+pattern, func() bool { return find() != "" })
	return find()
}

// await polls on the test's goroutine, so that done may fail the test.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// buildOnce runs a compiler for the first test that needs its product.
func buildOnce(command func() *exec.Cmd) func(*testing.T) {
	build := sync.OnceValues(func() ([]byte, error) { return command().CombinedOutput() })
	return func(t *testing.T) {
		t.Helper()
		out, err := build()
		require.NoError(t, err, "%s", out)
	}
}
