package jobs

import (
	"cmp"
	"slices"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/pool"
	"github.com/rillog/rillog/replica"
)

// generationBytes bounds each of the cache's generations.
const generationBytes = 1 << 20

// cache holds the batches that were written or read last, in pooled memory. Left to the collector, that would
// slow large jobs down. So a value lasts only until recycle, and what outlives that must be a copy.
type cache struct {
	// When young is full it becomes old.
	young, old generation
	// spent is the memory of the last generation to go, which may still be pointed into. That of earlier ones is garbage.
	spent     replica.Allocator
	newMemory func() replica.Allocator
	// last is the batch that was read last.
	last *cachedBatch
}

type generation struct {
	// batches is sorted by offset, and points into memory alone.
	batches []*cachedBatch
	memory  replica.Allocator
	bytes   int
}

type cachedBatch struct {
	first, next int64
	// values is indexed from first, and shorter if the batch stands for a gap.
	values [][]byte
}

func newCache() cache {
	return cache{newMemory: func() replica.Allocator { return new(pool.Loans) }}
}

// reserve returns the memory for about so many bytes of batches, which must be added before the next call.
func (c *cache) reserve(bytes int) replica.Allocator {
	if c.young.bytes >= generationBytes {
		c.age()
	}
	if c.young.bytes += bytes; c.young.memory == nil {
		c.young.memory = c.newMemory()
	}
	return c.young.memory
}

func (c *cache) add(b batch.Batch) (*cachedBatch, error) {
	g := &c.young
	if cached := g.find(b.BaseOffset()); cached != nil {
		return cached, nil
	}
	cursor, err := b.Records(nil, batch.MaxSize)
	if err != nil {
		return nil, err
	}
	cached := &cachedBatch{first: b.BaseOffset(), next: b.NextOffset(), values: make([][]byte, 0, b.Count())}
	for r := new(batch.Record); cursor.Next(r); {
		cached.values = append(cached.values, r.Value)
	}
	if err := cursor.Err(); err != nil {
		return nil, err
	}
	const batchCost, valueCost = 64, 24
	g.batches = slices.Insert(g.batches, g.position(cached.first), cached)
	g.bytes += batchCost + valueCost*len(cached.values)
	return cached, nil
}

// find returns the batch that has an offset, or nil.
func (c *cache) find(offset int64) *cachedBatch {
	if b := c.last; b == nil || offset < b.first || offset >= b.next {
		if c.last = c.young.find(offset); c.last == nil {
			c.last = c.old.find(offset)
		}
	}
	return c.last
}

func (g *generation) position(offset int64) int {
	i, _ := slices.BinarySearchFunc(g.batches, offset+1, func(b *cachedBatch, next int64) int { return cmp.Compare(b.next, next) })
	return i
}

func (g *generation) find(offset int64) *cachedBatch {
	if i := g.position(offset); i < len(g.batches) && g.batches[i].first <= offset {
		return g.batches[i]
	}
	return nil
}

func (c *cache) empty() bool { return c.young.memory == nil && c.old.memory == nil }

func (c *cache) age() { c.young, c.old, c.spent, c.last = generation{}, c.young, c.old.memory, nil }

// recycle ends the life of every value that was handed out.
func (c *cache) recycle() {
	if c.spent != nil {
		c.spent.Release()
		c.spent = nil
	}
}
