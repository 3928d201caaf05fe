// Package fuzzing holds what the fuzzers of several packages assert.
package fuzzing

import (
	"runtime/metrics"
	"testing"
)

// slack covers a parser's fixed costs, and small objects, which the runtime counts late.
const slack = 4 << 20

// Bounded fails t if parse allocates more than perByte for each of size bytes of
// input. It catches a length field that is believed before its bytes have arrived.
func Bounded(t *testing.T, size, perByte int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	if used := allocated() - before; used > uint64(slack+size*perByte) {
		t.Fatalf("parsing %d bytes allocated %d", size, used)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
