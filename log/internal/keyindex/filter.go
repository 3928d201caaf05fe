package keyindex

// filter is a Bloom filter that keeps all the bits of a hash in one word, so that asking it costs one
// read of memory. With two bytes for each hash, about one absent hash in two hundred passes.
type filter []uint64

const hashesPerWord = 4

func newFilter(hashes int64) filter { return make(filter, hashes/hashesPerWord+1) }

func (f filter) place(hash uint32) (word *uint64, bits uint64) {
	x := mix(uint64(hash))
	return &f[uint64(hash)*uint64(len(f))>>32], 1<<(x>>58) | 1<<(x>>52&63) | 1<<(x>>46&63) | 1<<(x>>40&63) | 1<<(x>>34&63) | 1<<(x>>28&63)
}

func (f filter) add(hash uint32) {
	word, bits := f.place(hash)
	*word |= bits
}

func (f filter) mayHold(hash uint32) bool {
	word, bits := f.place(hash)
	return *word&bits == bits
}
