package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// roleEnv makes the test binary act as another program.
const roleEnv = "RILLOG_TEST_ROLE"

// commandTimeout keeps a command that hangs from hanging the test.
const commandTimeout = 30 * time.Second

func TestMain(m *testing.M) {
	switch os.Getenv(roleEnv) {
	case "rillog":
		main()
	case "sender":
		fmt.Fprintln(os.Stderr, sendUntilKilled(os.Args[1], os.Args[2]))
		os.Exit(exitFailure)
	}
	m.Run()
}

// child prepares a process that does not outlive the test.
func child(t *testing.T, role string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), roleEnv+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// text is a buffer that a test may read while a command writes.
type text struct {
	mu      sync.Mutex
	written strings.Builder
}

func (b *text) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.Write(p)
}

func (b *text) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.String()
}

// await returns the last submatch of the pattern, once it has been written.
func (b *text) await(t *testing.T, pattern string) string {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Regexp(c, pattern, b.String()) }, commandTimeout, 2*time.Millisecond)
	match := regexp.MustCompile(pattern).FindStringSubmatch(b.String())
	return match[len(match)-1]
}

// job is a command that runs in this process.
type job struct {
	stdout, stderr text
	interrupt      func()
	wait           func() int
}

func start(t *testing.T, stdin io.Reader, args ...string) *job {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), commandTimeout)
	status := make(chan int, 1)
	j := &job{interrupt: cancel, wait: sync.OnceValue(func() int { return <-status })}
	go func() { status <- run(ctx, args, stdin, &j.stdout, &j.stderr) }()
	t.Cleanup(func() {
		cancel()
		j.wait()
	})
	return j
}

// shell runs command lines, which it splits at spaces, on one target.
type shell struct {
	t      *testing.T
	target []string
}

func onDirectory(t *testing.T) shell {
	return shell{t, []string{"--data-dir", filepath.Join(t.TempDir(), "data")}}
}

func onServer(t *testing.T, args ...string) shell {
	server := start(t, nil, append([]string{"serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0"}, args...)...)
	return shell{t, []string{"--bootstrap-server", server.stderr.await(t, `listening on (\S+)\n`)}}
}

func eachTarget(t *testing.T, test func(t *testing.T, sh shell)) {
	t.Parallel()
	t.Run("directory", func(t *testing.T) { test(t, onDirectory(t)) })
	t.Run("server", func(t *testing.T) { test(t, onServer(t)) })
}

func (sh shell) start(stdin io.Reader, line string) *job {
	return start(sh.t, stdin, append(strings.Fields(line), sh.target...)...)
}

// feed runs a command that must succeed, and returns its standard output.
func (sh shell) feed(input, line string) string {
	sh.t.Helper()
	j := sh.start(strings.NewReader(input), line)
	require.Zero(sh.t, j.wait(), "%s\n%s", line, &j.stderr)
	return j.stdout.String()
}

func (sh shell) run(line string) string {
	sh.t.Helper()
	return sh.feed("", line)
}

// feedFails runs a command that must fail with a cause, and print no data.
func (sh shell) feedFails(input, line string, status int, cause string) {
	sh.t.Helper()
	j := sh.start(strings.NewReader(input), line)
	assert.Equal(sh.t, status, j.wait(), line)
	assert.Regexp(sh.t, cause, j.stderr.String(), line)
	assert.Empty(sh.t, j.stdout.String(), line)
}

func (sh shell) fails(line, cause string) {
	sh.t.Helper()
	sh.feedFails("", line, exitFailure, cause)
}

// table runs a command, and returns its lines with single spaces between cells.
func (sh shell) table(line string) []string {
	sh.t.Helper()
	var rows []string
	for row := range strings.Lines(sh.run(line)) {
		rows = append(rows, strings.Join(strings.Fields(row), " "))
	}
	return rows
}

func (sh shell) all(topic string) string {
	sh.t.Helper()
	return sh.run("consume --from-beginning --until-end --topic " + topic)
}

func decode[T any](t *testing.T, data string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(data), &value))
	return value
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestMistakesInArgumentsAreNamedBeforeAnythingIsCreated(t *testing.T) {
	sh := onDirectory(t)
	for line, cause := range map[string]string{
		"topcs":                                  `unknown command "topcs"`,
		"topics --lst":                           "unknown flag: --lst",
		"topics":                                 "give one of --alter, --create, --delete, --describe or --list",
		"topics --list --create":                 "--create cannot be combined with --list",
		"topics --list orders":                   `unexpected argument "orders"`,
		"topics --list --broker-list h:1":        "--data-dir cannot be combined with --bootstrap-server",
		"topics --create":                        "--create needs --topic",
		"topics --delete":                        "--delete needs --topic",
		"topics --alter --topic t":               "--alter needs --partitions",
		"topics --delete --topic t --config a=b": "--config cannot be combined with --delete",

		"topics --create --topic t --partitions 0": "--partitions is 0",
		"topics --create --topic t --config a":     `--config needs KEY=VALUE, and its value number 1 is not that`,

		"produce": "--topic is required",
		"produce --topic t --property parse.ky=true":  `unknown --property "parse.ky"; the choices are .*parse.key`,
		"produce --topic t --property parse.key=yes":  "must be true or false",
		"produce --topic t --property key.separator=": "separator in --property is empty",
		"produce --topic t --compression-codec rar":   `--compression-codec: .*"rar"`,

		"consume":                                        "give one of --topic or --include",
		"consume --topic t --offset 3":                   "--offset needs --partition",
		"consume --topic t --key k --group g":            "--key cannot be used with a group",
		"consume --topic t --partition 0 --offset x":     `--offset is "x"`,
		"consume --topic t --partition 0 --group g":      "--group cannot be combined with --partition",
		"consume --include (":                            "nor a regular expression",
		"consume --topic t --property key.deserializer=": "unknown deserializer",

		"groups --describe":                                          "give one of --group or --all-groups",
		"groups --list --state sleeping":                             `unknown --state "sleeping"`,
		"groups --delete --group g --dry-run":                        "--dry-run cannot be combined with --delete",
		"groups --delete-offsets --group g":                          "--topic is required",
		"groups --reset-offsets --group g --topic t":                 "give one of --to-earliest",
		"groups --reset-offsets --group g --to-latest":               "give one of --topic, --all-topics",
		"groups --reset-offsets --group g --topic t:x --to-latest":   "not the number of a partition",
		"groups --reset-offsets --group g --topic t --by-duration P": `--by-duration is "P"`,

		"topics --create --topic t --replica-assignment 1:1":              "broker 1 is listed twice",
		"topics --create --topic t --replica-assignment 1 --partitions 1": "cannot be combined with --partitions",
		"topics --alter --topic t --replica-assignment 1 --partitions 2":  "needs --partitions 1",
		"consume --topic t --isolation-level dirty":                       "must be read_committed or read_uncommitted",

		"reassign --execute":                         "--reassignment-json-file is required",
		"reassign --cancel":                          "give one of --reassignment-json-file or --all",
		"reassign --execute --throttle 0":            "--throttle is 0",
		"reassign --generate --broker-list h:1":      "takes the ids of brokers",
		"elect":                                      "give one of --all-topic-partitions",
		"elect --topic t --election-type best":       "must be preferred or unclean",
		"transactions commit":                        `unexpected argument "commit"`,
		"transactions abort --topic t --partition 0": "abort needs either",

		"configs --describe --entity-type topics --entity-default": "needs --entity-type brokers",
		"configs --describe":                         "give one of --entity-type",
		"configs --describe --entity-type ships":     "must be topics, brokers or users",
		"configs --alter --topic t":                  "--alter needs --add-config",
		"configs --alter --topic t --add-config a=[": "lacks a ]",
	} {
		sh.feedFails("", line, exitUsage, cause)
	}
	assert.NoDirExists(t, sh.target[1])
	shell{t, nil}.feedFails("", "topics --list", exitUsage, "give one of --data-dir, --bootstrap-server or --zookeeper")
}

func TestOnlyWritersCreateADataDirectory(t *testing.T) {
	missing, unrelated := onDirectory(t), shell{t, []string{"--data-dir", t.TempDir()}}
	for _, line := range []string{"topics --list", "topics --delete --topic t", "consume --topic t", "groups --list", "configs --describe --topic t"} {
		missing.fails(line, "data directory .* does not exist")
		unrelated.fails(line, "is not a Rillog data directory")
	}
	assert.NoDirExists(t, missing.target[1])
	entries, err := os.ReadDir(unrelated.target[1])
	require.NoError(t, err)
	assert.Empty(t, entries)
}
