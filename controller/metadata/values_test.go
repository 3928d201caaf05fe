package metadata

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestKeysAreDistinguished(t *testing.T) {
	type parsed struct {
		kind KeyKind
		tp   rillog.TopicPartition
	}
	topic, partition := rillog.TopicPartition{Topic: "state"}, rillog.TopicPartition{Topic: "state", Partition: 12}
	for key, want := range map[string]parsed{
		ClusterIDKey:                            {kind: KindClusterID},
		ProducerIDsKey:                          {kind: KindProducerIDs},
		AssignmentKey("state"):                  {KindAssignment, topic},
		SettingsKey("state"):                    {KindSettings, topic},
		ReelectionKey(1):                        {kind: KindReelection},
		DeletionKey("state"):                    {KindDeletion, topic},
		StateKey(partition):                     {KindState, partition},
		"/consumers/g/offsets/state/12":         {KindConsumer, partition},
		"/consumers/g/ids/state/12":             {kind: KindConsumer},
		"/brokers/topics/t/partitions":          {},
		"/brokers/topics/t/partitions/-1/state": {},
		"/brokers/topics/t/partitions/01/state": {},
		"":                                      {},
	} {
		kind, tp := ParseKey(key)
		assert.Equal(t, want, parsed{kind, tp}, key)
	}
}

func TestAssignmentsAreCheckedWhenRead(t *testing.T) {
	id := NewTopicID()
	got, err := Decode[Assignment](Encode(NewAssignment(id, [][]int32{{1}, {2}})))
	require.NoError(t, err)
	assert.Equal(t, id, got.ID())

	withID := `{"topic_id":"` + id.String() + `",`
	for value, kind := range map[string]error{
		`{`:    rillog.ErrCorrupt,
		`null`: rillog.ErrCorrupt,
		`{"topic_id":"short","partitions":{"0":[1]}}`:  rillog.ErrCorrupt,
		withID + `"partitions":{}}`:                    rillog.ErrCorrupt,
		withID + `"partitions":{"0":[]}}`:              rillog.ErrCorrupt,
		withID + `"partitions":{"0":[1],"2":[1]}}`:     rillog.ErrCorrupt,
		withID + `"partitions":{"0":[1]},"version":4}`: rillog.ErrNewerFormat,
	} {
		_, err := Decode[Assignment]([]byte(value))
		require.ErrorIs(t, err, kind, value)
	}
}

func TestANewerValueOfAnotherShapeIsNotTakenForDamage(t *testing.T) {
	newer := []byte(`{"version":4,"id":[],"config":[],"partitions":7,"broker":"","topic_id":1,"directory":1,"isr":{}}`)
	for _, err := range []error{
		failure[ClusterID](newer), failure[ClusterID]([]byte(`{"version":"3"}`)), failure[ProducerIDBlock](newer),
		failure[Assignment](newer), failure[Settings](newer), failure[Deletion](newer), failure[PartitionState](newer),
		failure[Reelection](newer), failure[Registration](newer), failure[ReassignmentRequest](newer), failure[ElectionRequest](newer),
	} {
		require.ErrorIs(t, err, rillog.ErrNewerFormat)
		require.NotErrorIs(t, err, rillog.ErrCorrupt)
	}
	require.ErrorIs(t, failure[Assignment]([]byte(`{"version":3,"partitions":7}`)), rillog.ErrCorrupt)
	require.ErrorIs(t, failure[Settings]([]byte(`{"version":1,"config":[]}`)), rillog.ErrCorrupt)
}

func failure[V Value](data []byte) error {
	_, err := Decode[V](data)
	return err
}
