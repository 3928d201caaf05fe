package pool

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
)

func TestALargeBufferIsReusedOnAnyProcessorButLentOnlyOnce(t *testing.T) {
	const size = 3 << 20
	first := Get(size)
	for i := range int64(100) {
		first.Release()
		got := make(chan *Buffer, 1)
		go func() { got <- Get(size + i) }()
		for len(got) == 0 && runtime.GOMAXPROCS(0) > 1 {
			continue // keeps this processor, so that another runs the goroutine
		}
		require.Same(t, first, <-got)
		require.Equal(t, size+i, int64(len(first.Bytes)))
	}
	require.NotSame(t, first, Get(size))
}

func TestAnIdleLargeBufferIsCollected(t *testing.T) {
	const size = 5 << 20
	b := Get(size)
	idle := weak.Make(b)
	b.Release()
	for range 3 {
		runtime.GC()
	}
	collected := idle.Value() == nil // a failure should not print the buffer
	require.True(t, collected)
	require.NotNil(t, Get(size))
}
