package metadata

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

// decoded requires that data is refused as damaged or too new, or gives a value that can be stored and read again.
func decoded[V Value](t *testing.T, data []byte) (V, bool) {
	v, err := Decode[V](data)
	if err != nil {
		require.True(t, errors.Is(err, rillog.ErrCorrupt) || errors.Is(err, rillog.ErrNewerFormat), err)
		return v, false
	}
	again, err := Decode[V](Encode(v))
	require.NoError(t, err)
	require.Equal(t, string(Encode(v)), string(Encode(again)))
	return v, true
}

func FuzzStoredValues(f *testing.F) {
	f.Add(Encode(NewAssignment(rillog.TopicID{1}, [][]int32{{1, 2}, {2}})))
	f.Add(Encode(PartitionState{Leader: 1, ISR: []int32{1}, Replicas: []int32{1, 2}, Adding: []int32{2}, MinISR: 1}))
	f.Add(Encode(NewProducerIDBlock(1, 0, 1000)))
	f.Add([]byte(`{"version":"1","id":"c"}`))
	f.Add([]byte(`{"version":1,"config":{"a":"b"},"directory":"d","standing":1,"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded[ClusterID](t, data)
		decoded[ProducerIDBlock](t, data)
		decoded[Settings](t, data)
		decoded[Deletion](t, data)
		decoded[Reelection](t, data)
		decoded[Registration](t, data)
		if a, ok := decoded[Assignment](t, data); ok {
			require.NotEmpty(t, a.Replicas())
			for _, replicas := range a.Replicas() {
				require.NoError(t, CheckReplicas(replicas))
			}
		}
		if s, ok := decoded[PartitionState](t, data); ok && s.Leader != NoBroker {
			require.Contains(t, s.Replicas, s.Leader)
		}
		if r, ok := decoded[ReassignmentRequest](t, data); ok {
			for _, p := range r.Partitions {
				require.NotEmpty(t, p.Named().Topic)
			}
		}
		if r, ok := decoded[ElectionRequest](t, data); ok {
			for _, p := range r.Partitions {
				require.NotEmpty(t, p.Named().Topic)
			}
		}
	})
}

// Two keys that named one thing would let a stray node overwrite it.
func FuzzAKeyHasOneSpelling(f *testing.F) {
	for _, key := range []string{StateKey(rillog.TopicPartition{Topic: "t", Partition: 10}), SettingsKey("t"), DeletionKey("t"), RegistrationKey(1), "/consumers/g/offsets/t/0"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		kind, tp := ParseKey(key)
		if want, named := map[KeyKind]string{
			KindState: StateKey(tp), KindAssignment: AssignmentKey(tp.Topic), KindSettings: SettingsKey(tp.Topic),
			KindDeletion: DeletionKey(tp.Topic), KindRegistration: RegistrationKey(tp.Partition),
		}[kind]; named {
			require.Equal(t, want, key)
		}
		require.GreaterOrEqual(t, tp.Partition, int32(0))
	})
}
