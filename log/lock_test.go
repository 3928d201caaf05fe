package log

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/vfs/simdisk"
)

func TestAWriterThatNeverPausesKeepsNoOtherFromASlowDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writeTime = time.Millisecond
		disk, tune := simdisk.New(1), small
		tune.appendBytes = 1 << 30 // a checkpoint would make it pause
		l := openLog(t, openStore(t, disk, tune), "a", Config{FlushMessages: 1 << 30})
		fill(t, l, 1, 10)
		disk.Intercept(func(op simdisk.Op) error {
			if op.Kind == simdisk.Write {
				time.Sleep(writeTime)
			}
			return nil
		})
		ctx, stop := context.WithCancel(t.Context())
		var busy sync.WaitGroup
		busy.Go(func() {
			for batches := encode(t, "busy"); ctx.Err() == nil; {
				_, _, err := l.Write(t.Context(), batches, -1)
				assert.NoError(t, err)
			}
		})
		defer busy.Wait()
		defer stop()
		for range 20 {
			synctest.Wait()
			ctx, cancel := context.WithTimeout(ctx, 20*writeTime)
			_, err := l.Append(ctx, Entry{Value: []byte("other")})
			cancel()
			require.NoError(t, err)
		}
	})
}
