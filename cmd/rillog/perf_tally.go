package main

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// A value is its stamp, and then a stretch of noise that the stamp picks.
const (
	stampBytes = 8
	// noiseBits makes the noise longer than a batch, so that codecs find little to save.
	noiseBits = 23
)

type perfValues struct {
	noise []byte
	size  int
}

func newPerfValues(size int) perfValues {
	v := perfValues{noise: make([]byte, 1<<noiseBits+size), size: size}
	_, _ = rand.NewChaCha8([32]byte{}).Read(v.noise) // never fails
	return v
}

func (v perfValues) body(stamp int64) []byte {
	return v.noise[stamp*int64(v.size)&(1<<noiseBits-1):][:v.size-stampBytes]
}

func (v perfValues) fill(buf []byte, stamp int64) []byte {
	return append(binary.BigEndian.AppendUint64(buf[:0], uint64(stamp)), v.body(stamp)...)
}

// receipts notes which values have been read.
type receipts struct {
	values         perfValues
	seen           []uint64
	read, distinct int64
}

// accept reports whether value is, byte for byte, one with a stamp below sent.
func (r *receipts) accept(value []byte, sent int64) bool {
	if len(value) < stampBytes {
		return false
	}
	stamp := int64(binary.BigEndian.Uint64(value))
	if stamp < 0 || stamp >= sent || !bytes.Equal(value[stampBytes:], r.values.body(stamp)) {
		return false
	}
	for int64(len(r.seen)) <= stamp/64 {
		r.seen = append(r.seen, 0)
	}
	if bit := uint64(1) << (stamp % 64); r.seen[stamp/64]&bit == 0 {
		r.seen[stamp/64] |= bit
		r.distinct++
	}
	r.read++
	return true
}

// fineBits splits each doubling of a duration into 128 buckets.
const fineBits = 7

// histogram keeps durations to within 1%, in constant space. It is safe for concurrent use.
type histogram struct {
	buckets [(64 - fineBits) << fineBits]atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	ns := uint64(max(d, 0))
	shift := max(0, bits.Len64(ns)-fineBits-1)
	h.buckets[shift<<fineBits+int(ns>>shift)].Add(1)
}

// bucketTop is the longest duration in a bucket, in milliseconds.
func bucketTop(bucket int) float64 {
	shift := max(0, bucket>>fineBits-1)
	return float64(uint64(bucket-shift<<fineBits+1)<<shift-1) / 1e6
}

// percentiles are in milliseconds.
type percentiles struct {
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

// percentiles are by nearest rank.
func (h *histogram) percentiles() *percentiles {
	var total int64
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	at := func(perMille int64) float64 {
		bucket := 0
		for rank := (total*perMille + 999) / 1000; rank > h.buckets[bucket].Load(); bucket++ {
			rank -= h.buckets[bucket].Load()
		}
		return bucketTop(bucket)
	}
	return &percentiles{P50: at(500), P95: at(950), P99: at(990), P999: at(999), Max: at(1000)}
}
