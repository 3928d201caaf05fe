package metadata

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/partition"
)

func throughJSON(t *testing.T, sent Delta) (received Delta, text string) {
	data, err := json.Marshal(sent)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &received))
	require.Equal(t, sent, received)
	return received, string(data)
}

func TestTheFirstImageWaitsForEveryTopicAndLaterOnesDoNot(t *testing.T) {
	v := NewView()
	apply := func(controller int32, d Delta) {
		d, _ = throughJSON(t, d)
		v.Apply(controller, d)
	}
	a, b := &Topic{Name: "a", ID: rillog.TopicID{1}, Partitions: make([]partition.State, 2)}, &Topic{Name: "b", ID: rillog.TopicID{2}}
	apply(1, Delta{Full: true, Topics: map[string]*Topic{"a": a}, Pending: []string{"b", "deleted"}})
	apply(1, Delta{Topics: map[string]*Topic{"b": b}})
	assert.EqualValues(t, NoBroker, v.Image().ControllerID)
	apply(1, Delta{Topics: map[string]*Topic{"deleted": nil}})
	first := v.Image()
	assert.Equal(t, []*Topic{a, b}, first.Topics())

	apply(2, Delta{Full: true, Pending: []string{"a"}})
	assert.Equal(t, []*Topic{a}, v.Image().Topics())
	assert.Nil(t, v.Image().TopicByID(b.ID))

	apply(2, Delta{Partitions: map[string]map[int32]partition.State{"a": {1: {Leader: 7}, 2: {}, -1: {}}, "b": {0: {}}}})
	assert.Equal(t, []partition.State{{}, {Leader: 7}}, v.Image().TopicByID(a.ID).Partitions)
	assert.Equal(t, a, first.Topic("a"), "an image never changes")
}
