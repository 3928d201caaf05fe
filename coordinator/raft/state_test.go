package raft

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/test/fuzzing"
)

// history is a state, and the commands that made it.
type history struct {
	*state
	commands [][]byte
}

func newHistory() *history {
	return &history{state: &state{Keys: map[string]value{}, Nodes: []peer{{Name: "1/a"}, {Name: "2/b"}}}}
}

func (h *history) do(cmd command) outcome {
	h.commands = append(h.commands, encodeChecksummed(&cmd))
	return h.apply(h.Index+1, &cmd)
}

func joining(id int32, serial uint64) command {
	return command{Op: opJoin, Node: "1/a", Token: token{Run: "run", Serial: serial}, Member: describe(id)}
}

func committing(epoch int32, serial uint64, changes ...coordinator.Change) command {
	return command{Op: opCommit, Epoch: epoch, Token: token{Serial: serial}, Changes: changes}
}

func TestReplayFromAnySnapshotGivesTheSameBytes(t *testing.T) {
	h := newHistory()
	for id := range int32(5) {
		h.do(joining(id, uint64(id+1)))
	}
	for round := range 5 {
		var changes []coordinator.Change
		for i := range 60 {
			changes = append(changes, coordinator.Change{
				Key: fmt.Sprint("/", i*(round+1)), Value: []byte(strings.Repeat(fmt.Sprint(i), (i+round)%4)), Version: coordinator.AnyVersion,
			})
		}
		require.NoError(t, h.do(committing(h.Epoch, 10, changes...)).err())
		require.ErrorIs(t, h.do(committing(h.Epoch, 11, coordinator.Change{Key: "/none", Version: 1})).err(), coordinator.ErrConflict)
		h.do(command{Op: opEnd, Sessions: []int64{h.Controller}})
	}
	h.do(joining(1, 20))

	for cut := range h.commands {
		s := newHistory().state
		for i, data := range h.commands {
			cmd, err := decodeChecksummed[command](data)
			require.NoError(t, err)
			if s.apply(s.Index+1, cmd); i == cut {
				s, err = decodeState(s.encode())
				require.NoError(t, err)
			}
		}
		require.Equal(t, h.Keys, s.Keys)
		require.Equal(t, h.encode(), s.encode())
	}
}

func TestALateCopyOfACallChangesNothing(t *testing.T) {
	h := newHistory()
	h.do(joining(1, 1))
	epoch := h.do(joining(1, 2)).Index
	require.Error(t, h.do(joining(1, 1)).err())
	require.Equal(t, epoch, h.do(joining(1, 2)).Index)

	write := coordinator.Change{Key: "/k", Value: []byte("v"), Version: coordinator.AnyVersion}
	first, second := committing(h.Epoch, 3, write), committing(h.Epoch, 4, write)
	require.NoError(t, h.do(first).err())
	require.NoError(t, h.do(second).err())
	require.Error(t, h.do(first).err())
	for range maxLastCommits - 1 {
		h.do(command{Op: opResign, Epoch: h.Epoch})
		require.NoError(t, h.do(second).err())
	}
	h.do(command{Op: opResign, Epoch: h.Epoch})
	require.ErrorIs(t, h.do(second).err(), errEpochTooOld)
	require.EqualValues(t, 2, h.Keys["/k"].Version)
}

func TestAReaderThatHasStoppedCostsBoundedMemory(t *testing.T) {
	f := pendingUpdate{dirty: map[string]struct{}{}}
	for i := range 17 * coordinator.MaxChanges {
		f.markChanged([]coordinator.Change{{Key: fmt.Sprint("/", i)}}, 0)
	}
	require.Nil(t, f.dirty)
}

func TestALargeSnapshotIsCopiedOnceWhenRead(t *testing.T) {
	state := bytes.Repeat([]byte("state"), 4<<20)
	data := encodeChecksummed(&snapshotFile{State: state})
	var (
		file *snapshotFile
		err  error
	)
	fuzzing.Bounded(t, len(data), 2, func() { file, err = decodeSnapshotFile(data) })
	require.NoError(t, err)
	require.True(t, bytes.Equal(state, file.State))
}
