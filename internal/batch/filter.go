package batch

// Filter returns b with only the records that keep accepts, at their own
// offsets: b itself if nothing changes, nil if no record is left. The horizon
// becomes the delete horizon of a result that has tombstones or a marker, and lacks one.
func (b Batch) Filter(coder *Coder, horizon int64, keep func(*Record) bool) (Batch, error) {
	records, err := b.Records(coder, MaxSize)
	if err != nil {
		return nil, err
	}
	var (
		kept       []Record
		r          Record
		tombstones bool
	)
	for records.Next(&r) {
		if keep(&r) {
			kept, tombstones = append(kept, r), tombstones || r.Value == nil || b.Control()
		}
	}
	if err := records.Err(); err != nil || len(kept) == 0 {
		return nil, err
	}
	oldHorizon, hadHorizon := b.DeleteHorizon()
	if len(kept) == int(b.Count()) && tombstones == hadHorizon {
		return b, nil
	}

	// The horizon takes the place of the base timestamp, so every delta is written anew.
	attributes, baseTimestamp := b.attributes()&^deleteHorizonFlag, kept[0].Timestamp
	if tombstones {
		attributes, baseTimestamp = attributes|deleteHorizonFlag, horizon
		if hadHorizon {
			baseTimestamp = oldHorizon
		}
	}
	out, latest := append(make(Batch, 0, len(b)), b[:HeaderSize]...), int64(-1)
	for _, r := range kept {
		out = append(appendPrefix(out, r.Timestamp-baseTimestamp, r.Offset-b.BaseOffset(), len(r.payload)), r.payload...)
		latest = max(latest, r.Timestamp)
	}
	be.PutUint16(out[attributesAt:], attributes)
	be.PutUint64(out[baseTimestampAt:], uint64(baseTimestamp))
	be.PutUint64(out[maxTimestampAt:], uint64(latest))
	be.PutUint32(out[countAt:], uint32(len(kept)))
	if len(out) > MaxSize {
		return b, nil // longer deltas would make it unreadable
	}
	return out.pack(b.Codec(), coder)
}

// Empty returns a batch without records that spans the offsets from first up
// to next, which must be at most 2^31 apart.
func Empty(first, next int64, leaderEpoch int32) Batch {
	b := make(Batch, HeaderSize)
	b.Place(first, leaderEpoch)
	be.PutUint32(b[lastDeltaAt:], uint32(next-first-1))
	none := int64(-1)
	be.PutUint64(b[baseTimestampAt:], uint64(none))
	be.PutUint64(b[maxTimestampAt:], uint64(none))
	b.putProducer(NoProducer())
	b.setLengthAndCRC()
	return b
}
