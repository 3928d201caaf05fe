package main

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
)

// makeDeadLetters leaves the queue "mail" with three dead letters and a delayed job.
func makeDeadLetters(t *testing.T, dir string) {
	b, err := broker.Open(t.Context(), broker.Config{Dir: dir, Groups: broker.Groups{OffsetsPartitions: 1}})
	require.NoError(t, err)
	q, err := queue.Open[[]byte](t.Context(), b, "mail", queue.Config{Partitions: 1})
	require.NoError(t, err)
	_, err = q.EnqueueMany(t.Context(), []queue.Item[[]byte]{
		{Args: []byte("hello"), Options: []queue.Option{queue.Key("k"), queue.ID("a")}},
		{Args: []byte("\xff\x1b"), Options: []queue.Option{queue.Key("k"), queue.ID("b")}},
		{Options: []queue.Option{queue.Key("k"), queue.ID("c")}},
		{Options: []queue.Option{queue.After(time.Hour)}},
	})
	require.NoError(t, err)
	ctx, stop := context.WithTimeout(t.Context(), commandTimeout)
	defer stop()
	require.NoError(t, q.Work(ctx, queue.WorkConfig{MaxAttempts: 1}, func(_ context.Context, job queue.Job[[]byte]) error {
		if job.ID == "c" {
			stop()
		}
		return errors.New("no route\nto host")
	}))
	require.NoError(t, errors.Join(q.Close(t.Context()), b.Close(t.Context())))
}

func TestQueueCountsJobsAndListsResendsAndDiscardsDeadLetters(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	makeDeadLetters(t, dir)
	sh := onServer(t, "--data-dir", dir)
	fails := func(line string, status int, text string) {
		t.Helper()
		j := sh.start(nil, line)
		assert.Equal(t, status, j.wait(), line)
		assert.Contains(t, j.stderr.String(), text)
	}

	assert.Equal(t, "mail\n", sh.run("queue --list"))
	assert.Regexp(t, `\nmail +0 +0 +1 +3 +- +0\n$`, sh.run("queue --describe"))
	table := sh.run("queue --dead-letters --queue mail --max-messages 2")
	assert.Regexp(t, `\na +k +1 +\S+Z +no route\.\.\. +hello\nb .*\n$`, table)
	assert.NotContains(t, table, "\x1b")
	var letters []deadLetterRow
	require.NoError(t, json.Unmarshal([]byte(sh.run("queue --dead-letters --queue mail --id b --json")), &letters))
	require.Len(t, letters, 1)
	assert.Equal(t, "/xs=", letters[0].ArgsBase64)
	assert.Equal(t, "no route\nto host", letters[0].Error)

	sh.run("queue --discard --queue mail --id b")
	fails("queue --resend --queue mail --id b", exitFailure, `no dead letter with id "b"`)
	sh.run("queue --resend --queue mail --all")
	assert.Regexp(t, `(?s)"waiting": 2,.*"dead": 0,`, sh.run("queue --describe --queue mail --json"))

	fails("queue --describe --queue nonesuch", exitFailure, `"nonesuch"`)
	fails("queue --discard --queue mail", exitUsage, "--id or --all")
	fails("queue --dead-letters", exitUsage, "one --queue")
	assert.Equal(t, "mail\n", sh.run("queue --list"))
}
