package metadata

import (
	"iter"
	"maps"
)

const indexShards = 256

// topicIndex is a map whose copies share what they have not changed, so that a
// change to one topic does not copy the entries of all.
type topicIndex [indexShards]*indexShard

// indexShard is held by pointer, so that two indexes can tell which shards they share. An empty one is nil.
type indexShard map[string]*Topic

func (x *topicIndex) shard(i uint32) *indexShard {
	if x == nil {
		return nil
	}
	return x[i]
}

func (s *indexShard) topics() map[string]*Topic {
	if s == nil {
		return nil
	}
	return *s
}

// shardOf is FNV-1a. It has no seed, so that equal indexes are equal in form.
func shardOf(key string) uint32 {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return hash % indexShards
}

func (x *topicIndex) get(key string) *Topic {
	return x.shard(shardOf(key)).topics()[key]
}

func (x *topicIndex) all() iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		for i := range uint32(indexShards) {
			for _, t := range x.shard(i).topics() {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// changedKeys lists the keys whose topic is not the same pointer in old. It visits only the shards that differ.
func (x *topicIndex) changedKeys(old *topicIndex) (keys []string) {
	for i := range uint32(indexShards) {
		if x.shard(i) == old.shard(i) {
			continue
		}
		before, after := old.shard(i).topics(), x.shard(i).topics()
		for key, t := range after {
			if before[key] != t {
				keys = append(keys, key)
			}
		}
		for key := range before {
			if after[key] == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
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
	if shared := d.topicIndex[i].topics(); !d.own[i] || shared == nil {
		own := make(indexShard, len(shared)+1)
		maps.Copy(own, shared)
		d.topicIndex[i], d.own[i] = &own, true
	}
	shard := *d.topicIndex[i]
	if shard[key] = t; t == nil {
		delete(shard, key)
	}
	if len(shard) == 0 {
		d.topicIndex[i] = nil
	}
}
