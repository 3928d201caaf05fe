package replica

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rillog/rillog/log"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/partition"
)

func TestStartNamesWhatIsWrongWithItsArguments(t *testing.T) {
	_, err := Start(nil, Config{})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
	_, err = Start(openStore(t.Context(), t, log.StoreConfig{FS: simdisk.New(1)}), Config{CompactionCheckInterval: -time.Second})
	require.ErrorIs(t, err, rillog.ErrInvalidConfig)
	require.ErrorContains(t, err, "CompactionCheckInterval is -1s")
}

func TestAManagerWithoutABrokerTakesNoRolesAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openStore(t.Context(), t, log.StoreConfig{FS: simdisk.New(1)})
		m, err := Start(store, Config{MaxLag: time.Minute})
		require.NoError(t, err)
		require.Same(t, store, m.Store())
		require.Equal(t, time.Minute, m.Config().MaxLag)
		require.Equal(t, DefaultFetchWait, m.Config().FetchWait)
		require.ErrorIs(t, m.Assign(t.Context(), []partition.Role{role(t, 1, 0, nil)})[0], rillog.ErrBrokerNotAvailable)
		require.Zero(t, m.Stats())

		require.NoError(t, m.Close(t.Context()))
		expired, cancel := context.WithCancel(t.Context())
		cancel()
		require.NoError(t, m.Close(expired))
		require.ErrorIs(t, m.Attach(Broker{ID: 1, View: metadata.NewView()}), rillog.ErrClosed)
	})
}

func TestAManagerJoinsOneBroker(t *testing.T) {
	m := start(t.Context(), t, simdisk.New(1))
	require.ErrorContains(t, m.Attach(Broker{ID: 2, View: metadata.NewView()}), "belong to broker 1")
	assign(t, m, role(t, 1, 0, nil))
	require.Equal(t, 1, m.Stats().Leaders)
	require.NoError(t, m.Close(t.Context())) // and again at the cleanup
}
