//go:build unix

package main

import (
	"bufio"
	"context"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServeStopsCleanlyAtASignal(t *testing.T) {
	t.Parallel()
	directory := onDirectory(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		var stdout, stderr text
		cmd := child(t, "rillog", "serve", "--id", "7", "--listen", "127.0.0.1:0", "--data-dir", directory.target[1])
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		require.NoError(t, cmd.Start())
		server := shell{t, []string{"--broker-list", stderr.await(t, `listening on (127\.0\.0\.1:\d+)\n`)}}
		server.feed(signal.String()+"\n", "produce --topic t")
		directory.fails("topics --list", "in use.*--bootstrap-server")
		follower := server.start(nil, "consume --topic t --from-beginning")
		follower.stdout.await(t, signal.String())

		require.NoError(t, cmd.Process.Signal(signal))
		require.NoError(t, cmd.Wait(), stderr.String())
		follower.interrupt()
		follower.wait()
		assert.Empty(t, stdout.String())
		assert.Regexp(t, `^rillog: listening on \S+\nrillog: stopped\n$`, stderr.String())
	}
	assert.Equal(t, "terminated\ninterrupt\n", directory.all("t"))
}

func TestASignalDuringTheStartIsACleanStopToo(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--coordinator raft", "--coordinator raft --override process.roles=controller"} {
		signalled, cancel := context.WithCancel(t.Context())
		cancel()
		var stdout, stderr text
		args := append([]string{"serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}, strings.Fields(flags)...)
		assert.Zero(t, run(signalled, args, nil, &stdout, &stderr), flags)
		assert.Regexp(t, `rillog: stopped\n$`, stderr.String(), flags)
	}

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { assert.NoError(t, silent.Close()) }()
	server := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir(), "--zookeeper", silent.Addr().String())
	require.NoError(t, silent.(*net.TCPListener).SetDeadline(time.Now().Add(commandTimeout)))
	waiting, err := silent.Accept()
	require.NoError(t, err)
	server.interrupt()
	require.NoError(t, waiting.Close())
	assert.Zero(t, server.wait())
	assert.Regexp(t, `rillog: stopped\n$`, server.stderr.String())
}

func TestAClosedPipeEndsAConsumerQuietlyAndOutOfItsGroup(t *testing.T) {
	t.Parallel()
	sh := onServer(t)
	sh.feed(strings.Repeat(strings.Repeat("x", 99)+"\n", 20_000), "produce --topic t")

	cmd := child(t, "rillog", append(strings.Fields("consume --topic t --group g --from-beginning"), sh.target...)...)
	var stderr text
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = bufio.NewReader(pipe).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, pipe.Close())
	require.Error(t, cmd.Wait())

	assert.Equal(t, exitBrokenPipe, cmd.ProcessState.ExitCode())
	assert.Empty(t, stderr.String())
	assert.Equal(t, "g Empty", sh.table("groups --list --state")[1])
}
