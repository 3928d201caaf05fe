package batch

import "math"

// gapType is a kind of control record that Kafka has not assigned. Clients ignore those.
const gapType = math.MaxInt16

// Gap returns a batch that moves a consumer at from, over offsets without records,
// towards next. It is for replies only, and is never stored.
//
// An empty batch would say the same, but kafka-go answers one by going back to offset 1.
// So this has one control record, just before from: every client drops what is before
// its position, even one that shows control records. Before offset 0 there is no room for it.
func Gap(from, next int64, leaderEpoch int32) Batch {
	next = from + min(next-from, math.MaxInt32)
	if from == 0 {
		return Empty(from, next, leaderEpoch)
	}
	var builder Builder
	// The value is as long as a marker's, since some clients decode it whatever the type.
	Add(&builder, -1, be.AppendUint16([]byte{0, 0}, gapType), make([]byte, 6), nil)
	b, _ := builder.Finish(NoProducer(), None, nil) // only a codec can fail
	b.Place(from-1, leaderEpoch)
	be.PutUint16(b[attributesAt:], controlFlag)
	be.PutUint32(b[lastDeltaAt:], uint32(next-from))
	b.setLengthAndCRC()
	return b
}
