package raft

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"

	hraft "github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/test/fuzzing"
)

// perByte is what decoding may allocate: one byte can stand for an empty struct in a growing list.
const perByte = 1000

// withChecksum gives a body its format and a good checksum.
func withChecksum(body []byte) []byte {
	rest := append([]byte{format}, body...)
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(rest, castagnoli)), rest...)
}

func sampleHistory() *history {
	h := newHistory()
	h.do(command{Op: opLead, Proposal: token{Run: "run"}})
	h.do(joining(1, 1))
	h.do(committing(1, 2, coordinator.Change{Key: "/k", Value: []byte("v")}))
	h.do(command{Op: opResign, Epoch: 1})
	h.do(command{Op: opEnd, Sessions: []int64{9}})
	return h
}

func sampleNodes() []byte {
	return hraft.EncodeConfiguration(hraft.Configuration{Servers: []hraft.Server{{ID: "1/a", Address: "1/a@host:1"}}})
}

// A node that starts from a snapshot must end where one that did not does.
func FuzzSnapshotsAndEntries(f *testing.F) {
	h := sampleHistory()
	for _, entry := range h.commands {
		f.Add(h.encode()[headerSize:], entry[headerSize:], false)
	}
	f.Add(h.encode()[headerSize:], sampleNodes(), true)
	f.Fuzz(func(t *testing.T, snapshot, data []byte, configuration bool) {
		m, restarted := newMachine("run", nil), newMachine("run", nil)
		var err error
		if fuzzing.Bounded(t, len(snapshot), perByte, func() { err = m.load(withChecksum(snapshot)) }); err != nil {
			require.ErrorIs(t, err, rillog.ErrCorrupt)
			return
		}
		before := m.state.encode()
		require.NoError(t, restarted.load(before))
		entry := &hraft.Log{Index: m.index() + 1, Data: withChecksum(data)}
		if configuration {
			entry.Type, entry.Data = hraft.LogConfiguration, data
		}
		fuzzing.Bounded(t, len(snapshot)+len(data), perByte, func() { err = m.apply(entry) })
		if err != nil {
			require.Equal(t, before, m.state.encode(), "a refused entry changes nothing")
			return
		}
		require.NoError(t, restarted.apply(entry))
		require.Equal(t, m.state.encode(), restarted.state.encode())
	})
}

// decoded requires that a body is refused as damage, or gives a value that survives being stored.
func decoded[T any](t *testing.T, body []byte) *T {
	var (
		v   *T
		err error
	)
	if fuzzing.Bounded(t, len(body), perByte, func() { v, err = decodeChecksummed[T](withChecksum(body)) }); err != nil {
		require.ErrorIs(t, err, rillog.ErrCorrupt)
		return nil
	}
	var frame bytes.Buffer
	require.NoError(t, writeFrame(&frame, v))
	again, err := readFrame[T](&frame)
	require.NoError(t, err)
	require.Equal(t, encodeChecksummed(v), encodeChecksummed(again))
	return v
}

func FuzzFramesAndFiles(f *testing.F) {
	for _, encoded := range [][]byte{
		encodeChecksummed(&request{Append: &hraft.AppendEntriesRequest{LeaderCommitIndex: 9, Entries: []*hraft.Log{{Index: 1, Type: hraft.LogConfiguration, Data: sampleNodes()}}}}),
		encodeChecksummed(&request{Snapshot: &hraft.InstallSnapshotRequest{SnapshotVersion: hraft.SnapshotVersionMax, Configuration: sampleNodes()}}),
		encodeChecksummed(&request{Command: new(joining(1, 1)), Admin: &adminRequest{&nodeChange{}}}),
		encodeChecksummed(&reply{Outcome: failure(rillog.ErrTimeout), Nodes: []Node{{ID: 1}}, Status: &status{}}),
		encodeChecksummed(&voteRecord{Name: "1/a", VoteFor: []byte("2/b")}),
		encodeChecksummed(&snapshotFile{State: []byte("state")}),
	} {
		f.Add(encoded[headerSize:])
	}
	f.Add([]byte("\x00\xff\xff\xff")) // a frame that never comes
	f.Add([]byte("\x81\xa5Nodes\xdd\x7f\xff\xff\xff"))
	f.Add([]byte("\x81\xa5State\xc6\x7f\xff\xff\xff"))
	f.Add(append([]byte("\x81\xa1?"), bytes.Repeat([]byte{0x91}, 2000)...)) // lists within lists
	f.Fuzz(func(t *testing.T, body []byte) {
		fuzzing.Bounded(t, len(body), perByte, func() { _, _ = readFrame[request](bytes.NewReader(body)) })
		decoded[reply](t, body)
		decoded[voteRecord](t, body)
		decoded[snapshotFile](t, body)
		fuzzing.Bounded(t, len(body), perByte, func() { _, _ = decodeSnapshotFile(withChecksum(body)) })
		req := decoded[request](t, body)
		if req == nil || validateRPC(req) != nil || req.Append == nil {
			return
		}
		require.LessOrEqual(t, req.Append.LeaderCommitIndex, req.Append.PrevLogEntry+uint64(len(req.Append.Entries)))
		for _, entry := range req.Append.Entries {
			if entry.Type == hraft.LogConfiguration {
				require.NotPanics(t, func() { hraft.DecodeConfiguration(entry.Data) })
			}
		}
	})
}
