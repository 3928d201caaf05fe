package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// jobVariable holds the job of a child process, which is this program again.
// The child writes reports to its standard output. An empty line on its standard
// input asks for one, and the end of that input tells it to stop.
const jobVariable = "RILLOG_BENCH_JOB"

// lineEndProfiles has a child write its profiles, and then an empty report.
const lineEndProfiles = "end profiles"

const (
	taskOpen       = "open"
	taskWrite      = "write"
	taskIdle       = "idle"
	taskServe      = "serve"
	taskNode       = "node"
	taskListen     = "listen"
	taskSpin       = "spin"
	taskFirstJob   = "first job"
	taskIdleQueues = "idle queues"
)

type job struct {
	Task   string
	Spec   spec
	Length time.Duration
	Node   nodeConfig
}

type report struct {
	Figure  float64
	Records uint64
	Addr    string
	// Leads marks Rillog's controller, or the leader of JetStream's first stream.
	Leads bool
	// These are as one of Rillog's nodes sees them.
	RaftLeader, Controller    int32
	RaftTerm, ControllerEpoch int64
}

// runIfChild does not return in a child process.
func runIfChild() {
	text, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	if err := work(text); err != nil {
		fmt.Fprintln(os.Stderr, "bench child:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func work(text string) (err error) {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	process := j.Task
	if j.Task == taskNode {
		process += fmt.Sprint(j.Node.ID)
	}
	endProfiles, err := j.Spec.Profiles.start(map[string]string{"side": j.Spec.Kind, "process": process})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, endProfiles()) }()
	tell := func(r report) error { return json.NewEncoder(os.Stdout).Encode(r) }
	ctx, cancel := context.WithCancel(context.Background())
	asked := make(chan struct{}, 1)
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if lines.Text() != lineEndProfiles {
				asked <- struct{}{}
			} else if endProfiles() != nil || tell(report{}) != nil {
				return
			}
		}
	}()
	switch j.Task {
	case taskOpen:
		return openAndProbe(ctx, j, tell)
	case taskWrite:
		return writeUntilKilled(ctx, j, tell)
	case taskIdle:
		return measureIdle(ctx, j, tell)
	case taskFirstJob:
		return openAndRunFirst(ctx, j, tell)
	case taskIdleQueues:
		return measureIdleQueues(ctx, j, tell)
	case taskServe:
		return serve(ctx, j, asked, tell)
	case taskNode:
		return runNode(ctx, j, asked, tell)
	case taskHold:
		return holdShared(ctx, j, tell)
	case taskListen:
		return listen(ctx, j)
	case taskSpin:
		spin(ctx)
		return nil
	default:
		return fmt.Errorf("unknown task %q", j.Task)
	}
}

// child must be ended with finish or kill.
type child struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	reports *json.Decoder
}

func startChild(ctx context.Context, j job) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.CommandContext(ctx, self)}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text)), os.Stderr
	return c, c.start()
}

func (c *child) start() (err error) {
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return err
	}
	output, err := c.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	c.reports = json.NewDecoder(output)
	return c.cmd.Start()
}

// runChild runs a job that gives one report.
func runChild(ctx context.Context, j job) (report, error) {
	c, err := startChild(ctx, j)
	if err != nil {
		return report{}, err
	}
	r, err := c.next()
	return r, errors.Join(err, c.finish())
}

func (c *child) next() (r report, err error) {
	if err := c.reports.Decode(&r); err != nil {
		return r, fmt.Errorf("no report from the child process: %w", err)
	}
	return r, nil
}

func (c *child) ask() (report, error) {
	if _, err := io.WriteString(c.input, "\n"); err != nil {
		return report{}, err
	}
	return c.next()
}

// discard kills a child that has done its work, and keeps its profiles.
func (c *child) discard() error {
	if c.input == nil { // a JVM
		return c.kill()
	}
	_, err := io.WriteString(c.input, lineEndProfiles+"\n")
	if err == nil {
		_, err = c.next()
	}
	return errors.Join(err, c.kill())
}

func (c *child) finish() error { return errors.Join(c.input.Close(), c.cmd.Wait()) }

// kill fails unless it was SIGKILL that ended the child.
func (c *child) kill() error {
	signalErr := c.cmd.Process.Signal(syscall.SIGKILL)
	waitErr := c.cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](waitErr); ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return nil
	}
	return errors.Join(errors.New("the child process ended by itself"), signalErr, waitErr)
}
