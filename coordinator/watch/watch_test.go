package watch_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/coordinator"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/vfs/simdisk"
)

// lead opens dir and returns once a lone member has been elected.
func lead(ctx context.Context, t *testing.T, fsys rillog.FS, dir string) (c coordinator.Coordinator, s coordinator.Session, first coordinator.Update) {
	t.Helper()
	c, err := watch.Open(ctx, watch.Config{Dir: dir, FS: fsys})
	require.NoError(t, err)
	s, err = c.Join(ctx, coordinator.Member{ID: 1, Directory: "d"})
	require.NoError(t, err)
	for first, err = range s.Updates(ctx) {
		break
	}
	require.NoError(t, err)
	require.NotNil(t, first.Elected)
	return c, s, first
}

func TestEpochsRiseAndKeysLastAcrossPowerLosses(t *testing.T) {
	disk := simdisk.New(1)
	var brokerEpoch int64
	var want []coordinator.Entry
	for run := range int64(10) {
		ctx := t.Context()
		c, s, first := lead(ctx, t, disk, "/meta")
		assert.Greater(t, s.Epoch(), brokerEpoch)
		assert.EqualValues(t, run+1, first.Elected.Epoch())
		assert.Equal(t, want, first.Entries)

		brokerEpoch = s.Epoch()
		if run%2 == 0 {
			value := []byte(strconv.FormatInt(run, 10))
			require.NoError(t, first.Elected.Commit(ctx, []coordinator.Change{{Key: "/a/k", Value: value, Version: run / 2}}))
			want = []coordinator.Entry{{Key: "/a/k", Value: value, Version: run/2 + 1}}
		}
		disk = disk.PowerOff()
		_ = c.Close(ctx) // its disk is dead
	}
}

func TestDirectoryHasOneUserAtATime(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	c, _, _ := lead(ctx, t, nil, dir)
	_, err := watch.Open(ctx, watch.Config{Dir: dir})
	require.ErrorIs(t, err, rillog.ErrLocked)
	require.NoError(t, c.Close(ctx))
	c, _, _ = lead(ctx, t, nil, dir)
	assert.NoError(t, c.Close(ctx))
}

func TestCloseReleasesReadersAndRefusesCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New(1)
		ctx := t.Context()
		c, s, first := lead(ctx, t, disk, "/meta")
		ended := make(chan error, 1)
		go func() {
			for _, err := range s.Updates(ctx) {
				ended <- err
			}
		}()
		synctest.Wait()

		go func() { assert.NoError(t, c.Close(ctx)) }()
		require.NoError(t, c.Close(ctx))
		require.ErrorIs(t, <-ended, rillog.ErrClosed)
		require.ErrorIs(t, first.Elected.Commit(ctx, nil), coordinator.ErrFenced)
		_, err := c.Join(ctx, coordinator.Member{ID: 2})
		require.ErrorIs(t, err, rillog.ErrClosed)
		require.NoError(t, s.Close(ctx))
		assert.Zero(t, disk.OpenFiles())
	})
}

func TestOpenNeedsADirectory(t *testing.T) {
	_, err := watch.Open(t.Context(), watch.Config{})
	assert.ErrorIs(t, err, rillog.ErrInvalidConfig)
}
