package batch

import "math"

// Position is where the next record begins in a batch that is not compressed.
func (c *Cursor) Position() int { return len(c.batch) - len(c.rest) }

// anyBatch is a header under which every offset delta is valid.
var anyBatch = Empty(0, math.MaxInt32+1, 0)

// DecodeRecord decodes the bytes of one record, without its batch, and reports whether
// they are well formed. The offset and timestamp that it gives r mean nothing.
func DecodeRecord(raw []byte, r *Record) bool {
	c := Cursor{batch: anyBatch, rest: raw, left: 1}
	return c.Next(r) && len(c.rest) == 0
}
