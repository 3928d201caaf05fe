package wire

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFetchResponsesMatchKmsgWithoutCopyingBatches(t *testing.T) {
	large := bytes.Repeat([]byte("batch"), minSpliced)
	var e encoder
	for version := range int16(15) {
		for _, diverging := range []bool{false, true} {
			resp := fetched(version, nil, large, []byte("small"), large)
			resp.ThrottleMillis, resp.ErrorCode, resp.SessionID = 1, 2, 3
			resp.Topics[0].TopicID[15] = 12
			p := &resp.Topics[0].Partitions[1]
			p.ErrorCode, p.HighWatermark, p.LastStableOffset, p.LogStartOffset, p.PreferredReadReplica = 4, 5, 6, 7, 8
			p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 9, FirstOffset: 10}}
			if diverging {
				p.DivergingEpoch.Epoch = 11
			}

			pieces, size := e.frame(42, resp)
			assert.NotNil(t, resp.Topics[0].Partitions[0].RecordBatches, "null batches")
			want := []byte{0, 0, 0, 0, 0, 0, 0, 42}
			if resp.IsFlexible() {
				want = append(want, 0)
			}
			want = withSize(resp.AppendTo(want))
			require.Equal(t, want, slices.Concat(pieces...), "version %d", version)
			assert.Len(t, want, int(size))
			if version >= 4 && version <= 13 && !diverging {
				assert.Same(t, &large[0], &pieces[1][0])
			}
			e.reset(maxKeptResponse)
		}
	}
}

func TestProduceRequestsMatchKmsgWithoutCopyingBatches(t *testing.T) {
	large := bytes.Repeat([]byte("batch"), minSpliced)
	format := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	var e encoder
	for version := range newestSpoken(new(kmsg.ProduceRequest)) + 1 {
		for name, c := range map[string]struct {
			edit    func(*kmsg.ProduceRequest)
			spliced bool
		}{
			"plain":           {func(*kmsg.ProduceRequest) {}, true},
			"transactional":   {func(r *kmsg.ProduceRequest) { r.TransactionID = new("id") }, true},
			"null batches":    {func(r *kmsg.ProduceRequest) { r.Topics[1].Partitions[0].Records = nil }, false},
			"request's tag":   {func(r *kmsg.ProduceRequest) { r.UnknownTags.Set(7, nil) }, false},
			"topic's tag":     {func(r *kmsg.ProduceRequest) { r.Topics[1].UnknownTags.Set(7, nil) }, false},
			"partition's tag": {func(r *kmsg.ProduceRequest) { r.Topics[1].Partitions[0].UnknownTags.Set(7, nil) }, false},
		} {
			req := &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: 2, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "a", TopicID: [16]byte{3}, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 4, Records: large}, {Partition: 5, Records: []byte("small")}}},
				{Topic: "b", TopicID: [16]byte{6}, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: large}}},
			}}
			c.edit(req)
			pieces, size := e.request(format, 42, req)
			want := format.AppendRequest(nil, req, 42)
			require.Equal(t, want, slices.Concat(pieces...), "version %d, %s", version, name)
			assert.Len(t, want, int(size))
			if version >= 3 && c.spliced {
				assert.Same(t, &large[0], &pieces[1][0])
			}
			e.reset(maxKeptRequest)
		}
	}
}

func allocatedBy(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestAProduceIsRefusedBeforeItsLengthsAreBelieved(t *testing.T) {
	body := slices.Concat([]byte{0xff, 0xff, 0, 1, 0, 0, 0, 0, 0, 0x0f, 0, 0}, make([]byte, 1<<20))
	req := &kmsg.ProduceRequest{Version: 7}
	var err error
	assert.Less(t, allocatedBy(func() { _, err = make(decoder, 1).decode(t.Context(), req, body) }), int64(len(body)))
	require.ErrorIs(t, err, errMalformed)
}

func TestDecodingStaysWithinTheStatedExpansion(t *testing.T) {
	const size = 8 << 10
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.Metadata, kmsg.CreateTopics, kmsg.OffsetCommit, kmsg.IncrementalAlterConfigs} {
		req := key.Request()
		req.SetVersion(newestSpoken(req))
		// Wherever an array's length may lie, claim thousands of elements, twice over.
		for first := range 28 {
			body := bytes.Repeat([]byte{1}, size)
			copy(body[first:], []byte{0x80, 0x3e, 1, 0x80, 0x3e})
			assert.Less(t, allocatedBy(func() { _ = req.ReadFrom(body) }), int64(size*worstExpansion), key.Name())
		}
	}
}

func FuzzScanProduceAgreesWithKmsg(f *testing.F) {
	for _, version := range []int16{0, 3, 9, 11, 13} {
		req := produce(-1, []byte("records"))
		req.Version, req.TransactionID = version, new("txn")
		req.UnknownTags.Set(7, []byte("tag"))
		f.Add(uint8(version), req.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		req := &kmsg.ProduceRequest{Version: int16(version % 14)}
		cost, scanErr := scanProduce(body, req.Version, req.IsFlexible())
		if req.ReadFrom(body) != nil {
			return
		}
		if bytes.Equal(body, req.AppendTo(nil)) {
			require.NoError(t, scanErr)
		}
		if scanErr == nil {
			entries := len(req.Topics)
			for _, topic := range req.Topics {
				entries += len(topic.Partitions)
			}
			require.GreaterOrEqual(t, cost, int64(entries*entryCost))
		}
	})
}

// The rig fails this if memory is kept or a Reply is not called, and the log if anything panics.
func FuzzServerSurvivesAnyBytes(f *testing.F) {
	f.Add(frameOf(produce(-1, []byte("records")), 9, 1))
	f.Add(frameOf(produce(0, []byte("records")), 3, 1))
	f.Add(frameOf(kmsg.NewPtrApiVersionsRequest(), 5, 1))
	f.Add(slices.Concat(frameOf(kmsg.NewPtrJoinGroupRequest(), 9, 1), frameOf(kmsg.NewPtrFetchRequest(), 12, 2)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, parking(), Limits{RequestBytes: 1 << 16})
			_, err := io.Copy(io.Discard, r.raw(sent))
			require.NoError(t, err)
			_, err = roundTrip(t.Context(), r.link(), kmsg.NewPtrHeartbeatRequest())
			require.NoError(t, err)
			require.NoError(t, r.server.Close(t.Context()))
			require.NotContains(t, r.log.String(), errPanic.Error())
		})
	})
}

func FuzzClientSurvivesAnyResponse(f *testing.F) {
	f.Add(withSize(kmsg.NewPtrApiVersionsResponse().AppendTo([]byte{0, 0, 0, 0, 0, 0, 0, 1})))
	f.Add([]byte{0, 0, 0, 6, 0, 0, 0, 1, 1, 0})
	f.Fuzz(func(t *testing.T, sent []byte) {
		if err := decodeResponse(sent, &kmsg.FetchResponse{Version: 12}); err != nil {
			require.ErrorIs(t, err, errMalformed)
		}
		synctest.Test(t, func(t *testing.T) { _ = dialPeer(t, sent) })
	})
}
