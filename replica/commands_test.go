package replica

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/vfs"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/partition"
)

func TestAReplicaThatIsStoppedAndAssignedAgainKnowsEveryBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, r := simdisk.New(1), role(t, 1, 0, nil)
		m := start(t.Context(), t, disk)
		assign(t, m, r)
		write := func() (partition.Appended, error) {
			var b batch.Builder
			batch.Add(&b, m.store.Clock()().UnixMilli(), nil, nil, nil)
			encoded, err := b.Finish(batch.Producer{ID: 7}, batch.None, nil)
			if err != nil {
				return partition.Appended{}, err
			}
			p, err := m.Partition(r.TopicPartition)
			if err != nil {
				return partition.Appended{}, err
			}
			return p.Append(t.Context(), partition.AppendRequest{Batch: encoded, LeaderEpoch: partition.AnyEpoch})
		}
		// The append gives up the log once its first segment is made, and must queue for it again.
		gate, errs := make(chan struct{}), make(chan error, 2)
		disk.Intercept(func(simdisk.Op) error { <-gate; return nil })
		go func() {
			_, err := write()
			errs <- err
		}()
		synctest.Wait()
		go func() {
			stopped := m.Stop(t.Context(), []partition.Stop{{TopicPartition: r.TopicPartition, TopicID: r.TopicID}})
			errs <- errors.Join(stopped[0], m.Assign(t.Context(), []partition.Role{r})[0])
		}()
		synctest.Wait()
		close(gate)
		require.NoError(t, errors.Join(<-errs, <-errs))

		retry, err := write()
		require.NoError(t, err)
		require.Zero(t, retry.First)
	})
}

func TestAnEarlierTopicsDataIsSetAsideForItsSuccessor(t *testing.T) {
	for _, running := range []bool{true, false} {
		disk, earlier, later := simdisk.New(1), role(t, 1, 0, nil), role(t, 2, 0, nil)
		m := start(t.Context(), t, disk)
		assign(t, m, earlier)
		send(t, m, earlier)
		if !running {
			disk = disk.PowerOff()
			m = start(t.Context(), t, disk)
		}
		assign(t, m, later)
		p, err := m.Partition(later.TopicPartition)
		require.NoError(t, err)
		require.Zero(t, p.Offsets().End)
		send(t, m, later)

		require.NoError(t, m.Stop(t.Context(), []partition.Stop{{TopicPartition: earlier.TopicPartition, TopicID: earlier.TopicID, Delete: true}})[0])
		require.EqualValues(t, 1, p.Offsets().End)
		kept, err := vfs.ReadFile(disk.PowerOff(), "/data/t-0.1.aside/00000000000000000000.log")
		require.NoError(t, err)
		require.NoError(t, batch.Batch(kept).Verify())
	}
}

func TestALogThatIsNotAssignedIsNamedOnceAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, r := simdisk.New(1), role(t, 1, 0, nil)
		first := start(t.Context(), t, disk)
		assign(t, first, r)
		send(t, first, r)

		var logged strings.Builder
		view := metadata.NewView()
		view.Apply(1, metadata.Delta{Full: true, ClusterID: "c"})
		m := startAs(t.Context(), t, disk.Kill(), Broker{ID: 1, View: view}, Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		time.Sleep(3*DefaultRetentionCheckInterval + time.Second)
		synctest.Wait()
		require.Equal(t, 1, strings.Count(logged.String(), "first=t-0"))
		assign(t, m, r)
		p, err := m.Partition(r.TopicPartition)
		require.NoError(t, err)
		require.EqualValues(t, 1, p.Offsets().End)
	})
}

func TestAStopFromBeforeTheLatestRoleIsIgnored(t *testing.T) {
	m, r := start(t.Context(), t, simdisk.New(1)), role(t, 1, 0, nil)
	r.PartitionEpoch = 5
	assign(t, m, r)
	send(t, m, r)
	require.NoError(t, m.Stop(t.Context(), []partition.Stop{{TopicPartition: r.TopicPartition, TopicID: r.TopicID, Delete: true, PartitionEpoch: 4}})[0])
	send(t, m, r)
	require.Equal(t, []string{"t-0"}, m.store.Names())
}
