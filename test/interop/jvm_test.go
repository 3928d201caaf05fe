package interop

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/test/zkserver"
)

const classpathVariable = "RILLOG_KAFKA_CLASSPATH"

// jvmFlags favour a quick start over peak speed.
var jvmFlags = []string{
	"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx384m",
	"-Dfile.encoding=UTF-8", "-Duser.language=en",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
	"-Dorg.apache.commons.logging.LogFactory=org.apache.commons.logging.impl.Slf4jLogFactory",
}

var buildJavaPrograms = buildOnce(func() *exec.Cmd {
	sources, _ := filepath.Glob("java/*.java") // fails only for a bad pattern
	return exec.Command("javac", append([]string{"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none",
		"-d", built, "-cp", os.Getenv(classpathVariable)}, sources...)...)
})

// java returns the command that runs a main class with Kafka's jars, in a JVM of its own.
func java(t *testing.T, class string, args ...string) *exec.Cmd {
	t.Helper()
	jars := os.Getenv(classpathVariable)
	require.NotEmpty(t, jars, "%s must list Apache Kafka's jars; .ci/interop sets it", classpathVariable)
	classpath := built + string(os.PathListSeparator) + jars
	return exec.Command("java", slices.Concat(jvmFlags, []string{"-cp", classpath, class}, args)...)
}

// jvm runs one program after another, as java/Runner.java describes. Loading
// Kafka's classes costs far more than most of the programs do.
type jvm struct {
	cmd            *exec.Cmd
	requests       io.Writer
	stdout, stderr *bufio.Reader
}

// idleJVMs holds those that have ended a program cleanly.
var idleJVMs = make(chan *jvm, 8)

func takeJVM(t *testing.T) *jvm {
	t.Helper()
	select {
	case vm := <-idleJVMs:
		return vm
	default:
	}
	cmd := java(t, "Runner")
	buildJavaPrograms(t)
	cmd.SysProcAttr = zkserver.ChildAttributes()
	requests, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	stderr, err3 := cmd.StderrPipe()
	require.NoError(t, errors.Join(err1, err2, err3))
	require.NoError(t, cmd.Start(), "starting java; .ci/interop installs what these tests need")
	return &jvm{cmd, requests, bufio.NewReader(stdout), bufio.NewReader(stderr)}
}

func (vm *jvm) release() {
	select {
	case idleJVMs <- vm:
	default:
		vm.end()
	}
}

func (vm *jvm) end() {
	_ = vm.cmd.Process.Kill() // fails only if it has ended already
	_ = vm.cmd.Wait()         // killed is what it should be
}

func endIdleJVMs() {
	for len(idleJVMs) > 0 {
		(<-idleJVMs).end()
	}
}

// program is a main class that has a JVM to itself until it ends.
type program struct {
	*process
	mu sync.Mutex
	// vm is nil once it may be another program's.
	vm     *jvm
	killed bool
}

// startJava gives the program its input, which stays open until endInput.
func startJava(t *testing.T, input, class string, args ...string) *program {
	t.Helper()
	vm := takeJVM(t)
	words := append([]string{class}, args...)
	p := &program{process: &process{name: strings.Join(words, " "), exited: make(chan struct{})}, vm: vm}
	go func() {
		defer close(p.exited)
		var stderr sync.WaitGroup
		stderr.Go(func() { _, _ = relay(vm.stderr, &p.stderr) }) // the standard output ends the same way
		clean, err := relay(vm.stdout, &p.stdout)
		stderr.Wait()
		p.mu.Lock()
		p.vm, p.err, clean = nil, err, clean && !p.killed
		p.mu.Unlock()
		if clean {
			vm.release()
		} else {
			vm.end()
		}
	}()
	p.endWith(t, p.kill)
	_, err := fmt.Fprintf(vm.requests, "%s\x00%s\n", base64.StdEncoding.EncodeToString([]byte(input)), strings.Join(words, "\x00"))
	require.NoError(t, err)
	return p
}

// relay copies what one program prints. It reports whether the JVM can run another, and how this one ended.
func relay(from *bufio.Reader, to io.Writer) (clean bool, err error) {
	for {
		line, err := from.ReadString('\n')
		text, ending, ended := strings.Cut(line, "\x00exit ")
		_, _ = io.WriteString(to, text) // an output never fails
		if err != nil {
			return false, fmt.Errorf("the JVM has ended: %w", err)
		}
		if ended {
			status, state, _ := strings.Cut(ending, " ")
			if status != "0" {
				err = errors.New("exit status " + status)
			}
			return state == "true\n", err
		}
	}
}

func (p *program) endInput() *program {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vm != nil {
		_, _ = fmt.Fprintln(p.vm.requests) // if the JVM has died, p.err will say so
	}
	return p
}

// kill ends the program as a crash would, unless it has ended.
func (p *program) kill() {
	p.mu.Lock()
	if p.killed = true; p.vm != nil {
		_ = p.vm.cmd.Process.Kill() // fails only if it has ended already
	}
	p.mu.Unlock()
	<-p.exited
}

// finish ends the input, and returns what the program printed. It must succeed, and must log no
// complaint, since Kafka's clients and tools retry or carry on after much that a broker does wrong.
func (p *program) finish(t *testing.T) string {
	t.Helper()
	out := p.endInput().succeed(t)
	require.NotRegexp(t, `WARN|ERROR|Exception`, p.stderr.String(), "%s complained", p.name)
	require.NotRegexp(t, `Error|Exception`, out, "%s complained", p.name)
	return out
}
