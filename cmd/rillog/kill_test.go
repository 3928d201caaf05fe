package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/test/exhaustive"
)

const (
	killTopic = "t"
	// largeWriter's records are too large for the journal, so both ways to the disk are in use.
	largeWriter = "large"
	largeSize   = 160 << 10
	// The limits only bound a child that nobody kills.
	maxSmallRecords, maxLargeRecords = 50_000, 2_000
)

// valueFor lets a reader check a record by its key alone.
func valueFor(key string) []byte {
	if strings.HasPrefix(key, largeWriter) {
		return bytes.Repeat([]byte(key), largeSize/len(key))
	}
	return bytes.Repeat([]byte(key), 10)
}

// sendUntilKilled runs in the child. It prints "KEY PARTITION OFFSET" for each acknowledgement.
func sendUntilKilled(dir, round string) error {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	b, err := broker.Open(ctx, broker.Config{Dir: dir, Partitions: 3, TopicDefaults: map[string]string{"segment.bytes": "1000000"}})
	if err != nil {
		return err
	}
	p, err := producer.New(b, producer.Config{BufferMemory: 1 << 20})
	if err != nil {
		return err
	}
	record := func(writer string, i int) (rillog.Record, func(rillog.Position, error)) {
		key := fmt.Sprintf("%s/%s/%d", writer, round, i)
		return rillog.Record{Topic: killTopic, Key: []byte(key), Value: valueFor(key)}, func(at rillog.Position, err error) {
			if err == nil {
				_, err = fmt.Println(key, at.Partition, at.Offset)
			}
			if err != nil {
				fail(err)
			}
		}
	}
	for writer := range 8 {
		go func() {
			for i := range maxSmallRecords {
				r, report := record(strconv.Itoa(writer), i)
				report(p.Send(ctx, r))
			}
		}()
	}
	for i := range maxLargeRecords {
		r, report := record(largeWriter, i)
		if err := p.SendAsync(ctx, r, report); err != nil {
			fail(err)
		}
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// killMidWrite runs a sender until it has reported some records of both sizes, and adds all that it reported.
func killMidWrite(t *testing.T, dir string, round int, acknowledged map[rillog.Position]string) {
	var stderr text
	cmd := child(t, "sender", dir, strconv.Itoa(round))
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	small, large, killed := 1+rand.N(24), 1+rand.N(3), false
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		var key string
		var at rillog.Position
		_, err := fmt.Sscan(lines.Text(), &key, &at.Partition, &at.Offset)
		require.NoError(t, err)
		require.Empty(t, acknowledged[at], "%v was given to %s too", at, key)
		acknowledged[at] = key
		if strings.HasPrefix(key, largeWriter) {
			large--
		} else {
			small--
		}
		if small <= 0 && large <= 0 && !killed {
			require.NoError(t, cmd.Process.Kill())
			killed = true
		}
	}
	require.Error(t, cmd.Wait())
	require.Empty(t, stderr.String(), "round %d", round)
	require.True(t, killed)
}

func TestAProcessKilledInMidWriteLosesNoAcknowledgedRecord(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	acknowledged := map[rillog.Position]string{}
	// Each child recovers from the death of the one before: the directory is never closed.
	for round := range 20 / exhaustive.Step(4) {
		killMidWrite(t, dir, round, acknowledged)
	}

	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	require.NoError(t, err)
	defer func() { assert.NoError(t, b.Close(ctx)) }()
	c, err := consumer.New(b, consumer.Config{Topics: []string{killTopic}})
	require.NoError(t, err)
	defer func() { assert.NoError(t, c.Close(ctx)) }()

	seen, next := map[string]bool{}, map[int32]int64{}
	for r, err := range c.CatchUp(ctx) {
		require.NoError(t, err)
		key := string(r.Key)
		require.Equal(t, next[r.Partition], r.Offset, "partition %d has a gap", r.Partition)
		require.False(t, seen[key], "%s is there twice", key)
		intact := bytes.Equal(valueFor(key), r.Value)
		require.True(t, intact, "%s has a wrong value", key)
		seen[key], next[r.Partition] = true, r.Offset+1
		if acknowledged[r.Position] == key {
			delete(acknowledged, r.Position)
		}
	}
	assert.Empty(t, acknowledged, "these were acknowledged and lost")
}
