package metadata

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/partition/topicconfig"
)

func TestReplicasAndSettingsAreTakenAtTheirLimitsAndRefusedJustPast(t *testing.T) {
	replicas := make([]int32, 129)
	for i := range replicas {
		replicas[i] = int32(i)
	}
	set := func(name, value string, size int) error {
		_, err := topicconfig.Apply(nil, nil, []topicconfig.Edit{{topicconfig.OpSet, name, value + strings.Repeat(" ", size-len(value))}})
		return err
	}
	for limit, try := range map[int]func(n int) error{
		128:       func(n int) error { return CheckReplicas(replicas[:n]) },
		256:       func(n int) error { return set("retention.ms", "1", n) },
		256 << 10: func(n int) error { return set("leader.replication.throttled.replicas", "0:1", n) },
		1<<31 - 1: func(n int) error { return set("max.message.bytes", fmt.Sprint(n), 10) },
	} {
		require.NoError(t, try(limit))
		require.ErrorContains(t, try(limit+1), fmt.Sprint(limit))
	}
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
