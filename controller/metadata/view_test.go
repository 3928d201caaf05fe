package metadata

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

func TestAViewReplacesItsImageAndNeverChangesOne(t *testing.T) {
	a := &Topic{Name: "a", ID: NewTopicID(), Partitions: make([]partition.State, 2)}
	b, newB := &Topic{Name: "b", ID: NewTopicID()}, &Topic{Name: "b", ID: NewTopicID()}
	view := NewView()
	view.Apply(1, Delta{Topics: map[string]*Topic{"a": a, "b": b}})
	assert.True(t, view.Exists(rillog.TopicPartition{Topic: "a", Partition: 1}))
	assert.False(t, view.Exists(rillog.TopicPartition{Topic: "a", Partition: 2}))
	assert.False(t, view.Exists(rillog.TopicPartition{Topic: "a", Partition: -1}))

	first, replaced := view.Watch()
	view.Apply(1, Delta{Topics: map[string]*Topic{"b": newB}})
	<-replaced
	assert.Equal(t, []*Topic{a, b}, first.Topics())
	assert.Equal(t, []*Topic{a, newB}, view.Image().Topics())
	assert.Nil(t, view.Image().TopicByID(b.ID))

	view.Apply(1, Delta{Full: true, Topics: map[string]*Topic{"a": nil}})
	assert.Empty(t, view.Image().Topics())
}

func TestABrokerWithPeersServesOnlyInASessionThatHasItsImage(t *testing.T) {
	view := NewView()
	serves := func() bool { serving, _ := view.WatchServing(); return serving }
	view.Joined(1)
	assert.False(t, serves())
	_, changed := view.WatchServing()
	view.Synced(1)
	<-changed
	assert.True(t, serves())
	view.Left()
	assert.True(t, serves(), "it has always been alone")

	view.Apply(1, Delta{Brokers: []Broker{{ID: 1}, {ID: 2}}})
	assert.False(t, serves())
	view.Joined(2)
	view.Synced(1)
	assert.False(t, serves(), "that was the last session's image")
	view.Synced(2)
	assert.True(t, serves())
	view.Left()
	view.Synced(2)
	assert.False(t, serves())
}

func TestChangedTopicsYieldsOnlyWhatWasReplaced(t *testing.T) {
	view, all := NewView(), map[string]*Topic{}
	for i := range 4 * indexShards {
		all[fmt.Sprint(i)] = &Topic{Name: fmt.Sprint(i), ID: NewTopicID()}
	}
	view.Apply(1, Delta{Topics: all})
	before, replaced, added := view.Image(), &Topic{Name: "2", ID: NewTopicID()}, &Topic{Name: "new", ID: NewTopicID()}
	view.Apply(1, Delta{Topics: map[string]*Topic{"1": nil, "2": replaced, "new": added}})

	var changes [][2]*Topic
	for was, is := range view.Image().ChangedTopics(before) {
		changes = append(changes, [2]*Topic{was, is})
	}
	assert.Equal(t, [][2]*Topic{{all["1"], nil}, {all["2"], replaced}, {nil, added}}, changes)
	copied := 0
	for i, shard := range view.Image().byName {
		if shard != before.byName[i] {
			copied++
		}
	}
	assert.LessOrEqual(t, copied, 3, "the other shards are shared, and so not visited")
}
