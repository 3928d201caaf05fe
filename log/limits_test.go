package log

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/hatch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestALogsNameIsBounded(t *testing.T) {
	require.NoError(t, checkName(strings.Repeat("n", 255)))
	require.ErrorContains(t, checkName(strings.Repeat("n", 256)), "255")
}

func TestASnapshotKeepsOnlySoManyRemovedSegments(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it keeps none")
	}
	for segments, want := range map[int]error{512: nil, 513: rillog.ErrOffsetOutOfRange} {
		s := openStore(t, simdisk.New(1), defaultTuning())
		l := openLog(t, s, "a", Config{SegmentBytes: 1024})
		fill(t, l, segments+1, 600)
		snap, err := hatch.Open(s).Snapshot(t.Context())
		require.NoError(t, err)
		require.NoError(t, l.DeleteBefore(t.Context(), int64(segments)))
		require.ErrorIs(t, snap.Save(t.Context(), &saved{files: files{}}), want)
		snap.Close()
	}
}

func TestOneWriteIsBounded(t *testing.T) {
	zeros := make([]byte, 1<<30+1) // never touched past the first header, so it takes no memory
	_, err := checkBatches(zeros[1:])
	require.NotErrorIs(t, err, rillog.ErrRecordTooLarge)
	_, err = checkBatches(zeros)
	require.ErrorIs(t, err, rillog.ErrRecordTooLarge)
}
