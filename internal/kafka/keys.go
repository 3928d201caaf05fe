package kafka

import "encoding/binary"

// PartitionForKey is where Kafka's Java client puts a key, among at least one partition.
func PartitionForKey(key []byte, partitions int32) int32 {
	return PartitionForHash(Murmur2(key), partitions)
}

// PartitionForHash is PartitionForKey, given the key's Murmur2.
func PartitionForHash(hash uint32, partitions int32) int32 {
	return int32(hash & 0x7fffffff % uint32(partitions))
}

// Murmur2 is Austin Appleby's 32-bit MurmurHash2, with Kafka's seed.
func Murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
