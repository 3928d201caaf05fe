package main

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

// A value is its sequence number, and then a slice of random bytes that the number picks.
const (
	sequenceBytes = 8
	// randomBits makes the random bytes longer than a batch, so that codecs find little to save.
	randomBits = 23
)

type perfValues struct {
	random []byte
	size   int
}

func newPerfValues(size int) perfValues {
	v := perfValues{random: make([]byte, 1<<randomBits+size), size: size}
	_, _ = rand.NewChaCha8([32]byte{}).Read(v.random) // never fails
	return v
}

func (v perfValues) body(sequence int64) []byte {
	return v.random[sequence*int64(v.size)&(1<<randomBits-1):][:v.size-sequenceBytes]
}

func (v perfValues) fill(buf []byte, sequence int64) []byte {
	return append(binary.BigEndian.AppendUint64(buf[:0], uint64(sequence)), v.body(sequence)...)
}

// receivedSet notes which values have been read.
type receivedSet struct {
	values         perfValues
	seen           []uint64
	read, distinct int64
}

// accept reports whether value is, byte for byte, one with a sequence number below sent.
func (r *receivedSet) accept(value []byte, sent int64) bool {
	if len(value) < sequenceBytes {
		return false
	}
	sequence := int64(binary.BigEndian.Uint64(value))
	if sequence < 0 || sequence >= sent || !bytes.Equal(value[sequenceBytes:], r.values.body(sequence)) {
		return false
	}
	for int64(len(r.seen)) <= sequence/64 {
		r.seen = append(r.seen, 0)
	}
	if bit := uint64(1) << (sequence % 64); r.seen[sequence/64]&bit == 0 {
		r.seen[sequence/64] |= bit
		r.distinct++
	}
	r.read++
	return true
}
