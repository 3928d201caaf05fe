package jobs

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
)

// These indexes take 10 and 25 bytes an entry, where a Go map takes up to 40.

// seqIndex holds the entries in pages of neighbouring sequence numbers.
type seqIndex struct {
	pages map[int64]*page
	// last is the page that was used last, and is most often wanted next.
	last *page
	size int
}

// page is sorted, and never empty.
type page struct {
	number int64
	// slots has the low byte of each entry's number, so that a search need not follow pointers.
	slots   []uint8
	entries []*entry
}

const pageBits = 8

// search returns the page of a sequence number, or nil, and its place there.
func (x *seqIndex) search(seq int64) (p *page, i int, found bool) {
	if p = x.last; p == nil || p.number != seq>>pageBits {
		if p = x.pages[seq>>pageBits]; p == nil {
			return nil, 0, false
		}
		x.last = p
	}
	if n := len(p.slots); p.slots[n-1] < uint8(seq) {
		return p, n, false
	}
	i, found = slices.BinarySearch(p.slots, uint8(seq))
	return p, i, found
}

func (x *seqIndex) get(seq int64) *entry {
	if p, i, found := x.search(seq); found {
		return p.entries[i]
	}
	return nil
}

func (x *seqIndex) add(e *entry) {
	p, i, _ := x.search(e.seq)
	if p == nil {
		p = &page{number: e.seq >> pageBits}
		x.pages[p.number] = p
	}
	if x.size++; i == len(p.entries) {
		p.slots, p.entries = append(p.slots, uint8(e.seq)), append(p.entries, e)
	} else {
		p.slots, p.entries = slices.Insert(p.slots, i, uint8(e.seq)), slices.Insert(p.entries, i, e)
	}
}

func (x *seqIndex) remove(e *entry) {
	p, i, _ := x.search(e.seq)
	if x.size--; i == 0 { // as mostly, and then nothing has to move
		p.entries[0], p.slots, p.entries = nil, p.slots[1:], p.entries[1:]
	} else {
		p.slots, p.entries = slices.Delete(p.slots, i, i+1), slices.Delete(p.entries, i, i+1)
	}
	if len(p.entries) == 0 {
		delete(x.pages, p.number)
		x.last = nil
	} else if len(p.entries) < cap(p.entries)/8 {
		p.slots, p.entries = slices.Clone(p.slots), slices.Clone(p.entries)
	}
}

// from yields the entries in order. The index must not change meanwhile.
func (x *seqIndex) from(seq int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		var numbers []int64
		for number := range x.pages {
			if number >= seq>>pageBits {
				numbers = append(numbers, number)
			}
		}
		slices.Sort(numbers)
		for _, number := range numbers {
			for _, e := range x.pages[number].entries {
				if e.seq >= seq && !yield(e) {
					return
				}
			}
		}
	}
}

// hashIndex finds entries by the hash of a text that only their records hold, so whoever
// looks one up must read the record to be sure. An entry is in it while it has the flag.
type hashIndex struct {
	flag    flags
	seed    maphash.Seed
	buckets map[uint16][]hashed
	// unfiled holds the latest items, in blocks. A load only adds, and so can end without filing any.
	unfiled [][]hashed
	// size counts the items, and stale those whose entries have lost the flag.
	size, stale int
}

const unfiledBlock = 256

type hashed struct {
	hash  uint64
	entry *entry
}

func newHashIndex(flag flags) hashIndex {
	return hashIndex{flag: flag, seed: maphash.MakeSeed(), buckets: map[uint16][]hashed{}}
}

func (x *hashIndex) add(text string, e *entry) {
	if e.is(x.flag) {
		return
	}
	if last := len(x.unfiled) - 1; last < 0 {
		x.unfiled = append(x.unfiled, nil)
	} else if len(x.unfiled[last]) == unfiledBlock {
		x.unfiled = append(x.unfiled, make([]hashed, 0, unfiledBlock))
	}
	last := &x.unfiled[len(x.unfiled)-1]
	*last = append(*last, hashed{maphash.String(x.seed, text), e})
	e.flags |= x.flag
	x.size++
}

// file puts the items that were added in their buckets.
func (x *hashIndex) file() {
	for _, block := range x.unfiled {
		for _, h := range block {
			bucket := x.buckets[uint16(h.hash)]
			if len(bucket) == cap(bucket) {
				// A quarter, where append would double, or at once what it will come to.
				bucket = append(make([]hashed, 0, max(len(bucket)+len(bucket)/4+1, x.size>>16)), bucket...)
			}
			x.buckets[uint16(h.hash)] = append(bucket, h)
		}
	}
	x.unfiled = nil
}

// remove leaves the item for a later sweep, since the entry does not know its hash.
func (x *hashIndex) remove(e *entry) {
	if !e.is(x.flag) {
		return
	}
	e.flags &^= x.flag
	if x.stale++; x.stale < 1024+x.size/2 {
		return
	}
	x.file()
	x.size, x.stale = 0, 0
	for number, bucket := range x.buckets {
		bucket = slices.DeleteFunc(bucket, func(h hashed) bool { return !h.entry.is(x.flag) })
		if x.size += len(bucket); len(bucket) == 0 {
			delete(x.buckets, number)
		} else {
			x.buckets[number] = bucket
		}
	}
}

// candidates lists the entries that may have the text, newest first.
func (x *hashIndex) candidates(text string) (entries []*entry) {
	x.file()
	hash := maphash.String(x.seed, text)
	for _, h := range x.buckets[uint16(hash)] {
		if h.hash == hash && h.entry.is(x.flag) {
			entries = append(entries, h.entry)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(b.seq, a.seq) })
	return slices.Compact(entries)
}
