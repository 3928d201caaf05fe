package batch

import (
	"context"
	"slices"
)

// partBytes is the most that Walk copies out of a batch at a time, unless one record is larger.
const partBytes = 4 << 20

// Walk shows visit the batch's records, from the first that start accepts, until it returns false. They stay valid.
//
// Visit may be an application's code, which can take any time or itself wait for memory, so nothing is
// reserved while it runs. A compressed batch is unpacked once for each part that is copied out of it.
func (c *Coder) Walk(ctx context.Context, b Batch, start, visit func(*Record) bool) error {
	var record Record
	for left, last := b.Count(), false; !last; {
		var part Cursor
		err := c.Unpack(ctx, b, func(records Cursor) error {
			for at := records; records.Next(&record); at = records {
				if at.left <= left && (left < b.Count() || start(&record)) {
					part = at.ownPart()
					left, last = at.left-part.left, part.left == at.left
					return nil
				}
			}
			last = true
			return records.Err()
		})
		if err != nil {
			return err
		}
		for part.Next(&record) {
			if !visit(&record) {
				return nil
			}
		}
		if err := part.Err(); err != nil {
			return err
		}
	}
	return nil
}

// ownPart returns a Cursor that outlasts Unpack, over one or more of the next records. The first must be valid.
func (c Cursor) ownPart() Cursor {
	if c.batch.Codec() == None {
		return c
	}
	if len(c.rest) > partBytes {
		var record Record
		end := c
		end.Next(&record)
		for next := end; next.Next(&record) && len(c.rest)-len(next.rest) <= partBytes; {
			end = next
		}
		if end.left > 0 { // otherwise stray bytes after the last record are kept, to be reported
			c.rest, c.left = c.rest[:len(c.rest)-len(end.rest)], c.left-end.left
		}
	}
	c.rest = slices.Clone(c.rest)
	return c
}

// NextRead is how many bytes a reader of records asks for, after it has asked for last, or 0 at first.
// It may stop at any record, so it begins small.
func NextRead(last int) int { return min(max(8*last, 2<<10), 1<<20) }
