package origin

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/internal/client"
)

func topics(prefix string, n int) (all []*client.Topic) {
	for i := range n {
		all = append(all, &client.Topic{Name: fmt.Sprint(prefix, i), ID: [16]byte{1}})
	}
	return all
}

func TestTheStoredFormIsFixed(t *testing.T) {
	meta := Metadata{Origin: New(1700000000000, topics("t", 1)), Subscription: Subscription{Since: 1700000000001, Partitions: 3}, Placeholder: true}
	const stored = `{"rillog":1,"began":1700000000000,"since":1700000000001,"partitions":3,"placeholder":true,"topics":"AABACAgAgCAIAgIAAEQAAAgQAACBAAAAAAAEAAgAAAA="}`
	assert.Equal(t, stored, string(meta.Encode()))
	assert.Equal(t, meta, Decode([]byte(stored)))
}

func TestOtherClientsMetadataDecodesAsZero(t *testing.T) {
	for _, text := range []string{"", "member-1", "null", `{"began":5}`, `{"rillog":1}`, `{"rillog":1,"began":5,"since":-3}`, `{"rillog":1,"began":5,"topics":"?"}`} {
		assert.Zero(t, Decode([]byte(text)), text)
	}
}

func TestTheFilterIsSureOnlyWhileItHasRoom(t *testing.T) {
	for n, want := range map[int]Age{1: Older, 511: Older, 512: Unsure, 20_000: Unsure} {
		old := topics("old", n)
		o := New(math.MaxInt64, old)
		for _, topic := range old {
			assert.Equal(t, want, o.AgeOf(topic))
		}
		for _, topic := range append(topics("new", 1000), &client.Topic{Name: "old0", ID: [16]byte{2}}) {
			assert.NotEqual(t, Older, o.AgeOf(topic))
		}
		assert.Less(t, len(Metadata{o, Subscription{math.MaxInt64, math.MaxInt32}, true}.Encode()), 4096)
	}
}

func TestTheEarliestOriginCounts(t *testing.T) {
	early, late := New(1, nil), New(2, nil)
	for _, other := range []Origin{{}, late, {Began: 1}} {
		assert.Equal(t, early, early.Or(other))
		assert.Equal(t, early, other.Or(early))
	}
}
