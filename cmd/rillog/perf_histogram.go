package main

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// subBucketBits splits each doubling of a duration into 128 buckets.
const subBucketBits = 7

// histogram keeps durations to within 1%, in constant space. It is safe for concurrent use.
type histogram struct {
	buckets [(64 - subBucketBits) << subBucketBits]atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	ns := uint64(max(d, 0))
	shift := max(0, bits.Len64(ns)-subBucketBits-1)
	h.buckets[shift<<subBucketBits+int(ns>>shift)].Add(1)
}

// bucketTop is the longest duration in a bucket, in milliseconds.
func bucketTop(bucket int) float64 {
	shift := max(0, bucket>>subBucketBits-1)
	return float64(uint64(bucket-shift<<subBucketBits+1)<<shift-1) / 1e6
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
