package controller_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

// asFirstRelease stops the cluster, and leaves the metadata as the first release wrote it.
func (r *rig) asFirstRelease() {
	for key, value := range r.storedKeys() {
		kind, _ := metadata.ParseKey(key)
		if kind != metadata.KindClusterID && kind != metadata.KindRegistration {
			continue
		}
		var fields map[string]json.RawMessage
		require.NoError(r.t, json.Unmarshal([]byte(value), &fields))
		delete(fields, "max_level")
		if delete(fields, "level"); kind == metadata.KindClusterID {
			fields["version"] = []byte(`"1"`)
		}
		data, err := json.Marshal(fields)
		require.NoError(r.t, err)
		r.overwrite(key, string(data))
	}
}

func (r *rig) wantLevel(level metadata.Level) {
	r.t.Helper()
	r.settle()
	r.letRetriesRun()
	for id, n := range r.nodes {
		if n.Engine != nil {
			require.Equal(r.t, level, n.host.View.Image().Level, "on broker %d", id)
		}
	}
}

func TestANewClusterBeginsAtTheLatestLevel(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		require.Equal(t, metadata.LatestLevel, r.host.View.Image().Level)
		require.Regexp(t, `^\{"version":"2","id":"[^"]+","level":2\}$`, r.storedKeys()[metadata.ClusterIDKey])
	})
}

func TestALoneBrokerIsAtTheLatestLevelOnceItIsReady(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.asFirstRelease()
		require.NoError(t, r.start())
		require.Equal(t, metadata.LatestLevel, r.host.View.Image().Level)
	})
}

func TestALevelWaitsForEveryKnownBroker(t *testing.T) {
	withBrokers(t, 3, func(_ *testing.T, r *rig) {
		r.asFirstRelease()
		r.nodes[2].peer.firstRelease.Store(true)
		r.up(1, 2, 3)
		r.wantLevel(metadata.Level1)
		r.down(2)
		r.wantLevel(metadata.Level1)

		// Broker 3 goes back to the first release, which is safe until the level is final.
		r.down(3)
		r.nodes[3].peer.firstRelease.Store(true)
		r.nodes[2].peer.firstRelease.Store(false)
		r.up(3, 2)
		r.wantLevel(metadata.Level1)

		r.down(3)
		r.nodes[3].peer.firstRelease.Store(false)
		r.up(3)
		r.wantLevel(metadata.LatestLevel)
	})
}

func TestABrokerThatIsTooOldGetsNoOrderAndKeepsItsPlace(t *testing.T) {
	withBrokers(t, 3, func(t *testing.T, r *rig) {
		r.assign(2, 3)
		r.down(3, 2)
		before := r.orders()
		old := r.nodes[2]
		old.peer.firstRelease.Store(true)
		r.launch(old)
		r.until("it is greeted", func() bool { return old.peer.lastStamp().ClusterID != "" })
		r.letRetriesRun()
		require.Empty(t, old.peer.takeDeltas())
		_, listed := r.host.View.Image().Broker(2)
		require.False(t, listed)
		require.EqualValues(t, metadata.NoBroker, r.topic(orders.Topic).Partitions[0].Leader)
		require.ElementsMatch(t, before.ELR, r.topic(orders.Topic).Partitions[0].ELR)

		old.halt()
		old.peer.firstRelease.Store(false)
		r.up(2)
		require.EqualValues(t, 2, r.orders().Leader)
	})
}

func TestABrokerThatIsTooOldDoesNotBecomeTheController(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.overwrite(metadata.ClusterIDKey, `{"version":"2","id":"x","level":3}`)
		err := r.start()
		require.ErrorIs(t, err, rillog.ErrNewerFormat)
		require.ErrorContains(t, err, "rillog.version 3")
	})
}
