package metadata

import (
	"iter"
	"maps"
)

const indexShards = 256

// topicIndex is a map whose copies share what they have not changed, so that a
// change to one topic does not copy the entries of all.
type topicIndex [indexShards]map[string]*Topic

// shardOf is FNV-1a. It has no seed, so that equal indexes are equal in form.
func shardOf(key string) uint32 {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return hash % indexShards
}

func (x *topicIndex) get(key string) *Topic {
	if x == nil {
		return nil
	}
	return x[shardOf(key)][key]
}

func (x *topicIndex) all() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for i := 0; x != nil && i < indexShards; i++ {
			for _, t := range x[i] {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// indexDraft is a copy that is still being changed.
type indexDraft struct {
	*topicIndex
	own [indexShards]bool // the shards that it shares with no other
}

func draftOf(x *topicIndex) *indexDraft {
	if x == nil {
		return &indexDraft{topicIndex: new(topicIndex)}
	}
	return &indexDraft{topicIndex: new(*x)}
}

// set removes the key if t is nil.
func (d *indexDraft) set(key string, t *Topic) {
	i := shardOf(key)
	shard := d.topicIndex[i]
	if !d.own[i] || shard == nil {
		shard, d.own[i] = make(map[string]*Topic, len(shard)+1), true
		maps.Copy(shard, d.topicIndex[i])
	}
	if shard[key] = t; t == nil {
		delete(shard, key)
	}
	if d.topicIndex[i] = shard; len(shard) == 0 {
		d.topicIndex[i] = nil
	}
}
