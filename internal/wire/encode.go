package wire

import (
	"encoding/binary"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// minSpliced is the least batch data that is written from where it lies.
	// Less is cheaper to copy.
	minSpliced = 4 << 10
	// maxKeptResponse is the largest encoding buffer that a connection holds on to.
	maxKeptResponse = 16 << 10
)

// encoder frames what one end of a connection writes.
type encoder struct {
	buf      []byte
	flexible bool
	splices  []splice
	pieces   net.Buffers
}

// splice is data that belongs in the frame before buf[at].
type splice struct {
	at   int
	data []byte
}

// frame returns the pieces of a response and their total size. They are valid until reset.
func (e *encoder) frame(id int32, resp kmsg.Response) (pieces net.Buffers, size int64) {
	e.int32(0) // the size
	e.int32(id)
	if hasHeaderTags(resp) {
		e.buf = append(e.buf, 0)
	}
	if fetch, ok := resp.(*kmsg.FetchResponse); ok && spliceable(fetch) {
		e.fetch(fetch)
	} else if own, ok := resp.(*PrivateReply); ok {
		e.buf = own.AppendHead(e.buf)
		e.data(own.Body)
	} else {
		e.buf = resp.AppendTo(slices.Grow(e.buf, expectedSize(resp)))
	}
	return e.finish()
}

// finish fills in the frame's size, and puts the splices in their places.
func (e *encoder) finish() (pieces net.Buffers, size int64) {
	from := 0
	size = int64(len(e.buf))
	for _, s := range e.splices {
		e.pieces = append(e.pieces, e.buf[from:s.at], s.data)
		from, size = s.at, size+int64(len(s.data))
	}
	if from < len(e.buf) {
		e.pieces = append(e.pieces, e.buf[from:])
	}
	binary.BigEndian.PutUint32(e.buf, uint32(size-4))
	return e.pieces, size
}

// expectedSize is a guess for the one large response that clients ask for all the time, and 0 for the rest.
func expectedSize(resp kmsg.Response) (size int) {
	const perTopic, perPartition, perReplica = 64, 20, 8
	if m, ok := resp.(*kmsg.MetadataResponse); ok {
		for _, t := range m.Topics {
			if size += perTopic; len(t.Partitions) > 0 {
				size += len(t.Partitions) * (perPartition + perReplica*len(t.Partitions[0].Replicas))
			}
		}
	}
	return size
}

// reset holds on to a buffer of at most keep bytes.
func (e *encoder) reset(keep int) {
	clear(e.splices)
	clear(e.pieces)
	e.buf, e.splices, e.pieces = e.buf[:0], e.splices[:0], e.pieces[:0]
	if cap(e.buf) > keep {
		*e = encoder{}
	}
}

// spliceable reports whether fetch can encode all of resp: it knows no tagged
// fields. Either way, nil batches become empty, as librdkafka rejects null.
func spliceable(resp *kmsg.FetchResponse) bool {
	plain := resp.Version >= 4 && resp.Version <= 18 && len(resp.Brokers) == 0 && resp.UnknownTags.Len() == 0
	for _, t := range resp.Topics {
		plain = plain && t.UnknownTags.Len() == 0
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if p.RecordBatches == nil {
				p.RecordBatches = []byte{}
			}
			plain = plain && (!resp.IsFlexible() || p.UnknownTags.Len() == 0 &&
				p.DivergingEpoch.Epoch == -1 && p.DivergingEpoch.EndOffset == -1 &&
				p.CurrentLeader.LeaderID == -1 && p.CurrentLeader.LeaderEpoch == -1 &&
				p.SnapshotID.Epoch == -1 && p.SnapshotID.EndOffset == -1)
		}
	}
	return plain
}

// fetch gives the same bytes as kmsg, without copying the batches.
func (e *encoder) fetch(resp *kmsg.FetchResponse) {
	e.flexible = resp.IsFlexible()
	e.int32(resp.ThrottleMillis)
	if resp.Version >= 7 {
		e.int16(resp.ErrorCode)
		e.int32(resp.SessionID)
	}
	e.length(len(resp.Topics))
	for _, t := range resp.Topics {
		e.topic(t.Topic, t.TopicID, resp.Version)
		e.length(len(t.Partitions))
		for i := range t.Partitions {
			e.fetchPartition(&t.Partitions[i], resp.Version)
		}
		e.noTags()
	}
	e.noTags()
}

func (e *encoder) fetchPartition(p *kmsg.FetchResponseTopicPartition, version int16) {
	e.int32(p.Partition)
	e.int16(p.ErrorCode)
	e.int64(p.HighWatermark)
	e.int64(p.LastStableOffset)
	if version >= 5 {
		e.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(p.AbortedTransactions))
	}
	for _, aborted := range p.AbortedTransactions {
		e.int64(aborted.ProducerID)
		e.int64(aborted.FirstOffset)
		e.noTags()
	}
	if version >= 11 {
		e.int32(p.PreferredReadReplica)
	}
	e.length(len(p.RecordBatches))
	e.data(p.RecordBatches)
	e.noTags()
}

// topic goes by its id from version 13, of both Fetch and Produce.
func (e *encoder) topic(name string, id [16]byte, version int16) {
	if version >= 13 {
		e.buf = append(e.buf, id[:]...)
		return
	}
	e.stringLength(len(name))
	e.buf = append(e.buf, name...)
}

func (e *encoder) data(data []byte) {
	if len(data) < minSpliced {
		e.buf = append(e.buf, data...)
	} else {
		e.splices = append(e.splices, splice{len(e.buf), data})
	}
}

func (e *encoder) int16(v int16) { e.buf = binary.BigEndian.AppendUint16(e.buf, uint16(v)) }
func (e *encoder) int32(v int32) { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *encoder) int64(v int64) { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }

// length writes the length of an array or of bytes: -1 for null.
func (e *encoder) length(n int) {
	if e.flexible {
		e.buf = binary.AppendUvarint(e.buf, uint64(n+1))
	} else {
		e.int32(int32(n))
	}
}

// stringLength writes the length of a string: -1 for null.
func (e *encoder) stringLength(n int) {
	if e.flexible {
		e.length(n)
	} else {
		e.int16(int16(n))
	}
}

func (e *encoder) noTags() {
	if e.flexible {
		e.buf = append(e.buf, 0)
	}
}
