package metadata

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReplicasAreTakenAtTheirLimitAndRefusedJustPast(t *testing.T) {
	replicas := make([]int32, 129)
	for i := range replicas {
		replicas[i] = int32(i)
	}
	require.NoError(t, CheckReplicas(replicas[:128]))
	require.ErrorContains(t, CheckReplicas(replicas), "128")
}

func TestAnImageOfManyTopicsIsNotChangedByTheNext(t *testing.T) {
	view, topics := NewView(), map[string]*Topic{}
	for i := range 1000 {
		name := fmt.Sprint("t", i)
		topics[name] = &Topic{Name: name, ID: NewTopicID()}
	}
	view.Apply(1, Delta{Full: true, Topics: topics})
	before, again := view.Image(), &Topic{Name: "t1", ID: NewTopicID()}
	view.Apply(1, Delta{Topics: map[string]*Topic{"t0": nil, "t1": again}})
	after := view.Image()
	for name, topic := range topics {
		require.Same(t, topic, before.Topic(name))
		require.Same(t, topic, before.TopicByID(topic.ID))
		require.Equal(t, name == "t0" || name == "t1", after.TopicByID(topic.ID) == nil, name)
	}
	require.Same(t, again, after.TopicByID(again.ID))
	require.Len(t, after.Topics(), 999)
}
