package member

import (
	"context"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/origin"
)

// Only a few offsets of each commit carry metadata: enough that the group always keeps a
// copy, and few enough that a commit of many partitions stays small.
const (
	copiesPerTopic   = 4
	filtersPerCommit = 3
	// mostSharedBytes bounds what the origin adds to a leader's SyncGroup.
	mostSharedBytes = 256 << 10
)

// detail is how much metadata the broker accepts (offset.metadata.max.bytes).
type detail int8

const (
	whole detail = iota
	withoutFilter
	noMetadata
)

// offsetMetadata is what a member writes into its offsets' metadata. That is nothing
// unless it starts at Latest. It is safe for concurrent use.
type offsetMetadata struct {
	mu     sync.Mutex
	origin origin.Origin
	topics map[string]topicStart
	detail detail
}

type topicStart struct {
	id rillog.TopicID
	origin.Subscription
}

// mergeOrigin returns the earliest origin that the member has seen.
func (n *offsetMetadata) mergeOrigin(o origin.Origin) origin.Origin {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.origin = n.origin.Or(o)
	return n.origin
}

// subscribe adds topics, and forgets those that are no longer in the view.
func (n *offsetMetadata) subscribe(topics map[string]topicStart, view fetch.View) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, topic := range n.topics {
		if _, replaced := topics[name]; !replaced && view.Topics[name] != nil {
			topics[name] = topic
		}
	}
	n.topics = topics
}

// shorten reports whether there was anything left to leave out.
func (n *offsetMetadata) shorten() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.origin.Known() || n.detail == noMetadata {
		return false
	}
	n.detail++
	return true
}

// encode returns the metadata of each offset.
func (n *offsetMetadata) encode(sorted []fetch.OffsetCommit) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	texts := make([]string, len(sorted))
	if !n.origin.Known() || n.detail == noMetadata {
		return texts
	}
	topics, first := 0, 0
	for i, commit := range sorted {
		if i == 0 || commit.Key.Topic != sorted[first].Key.Topic {
			topics, first = topics+1, i
		}
		if i-first >= copiesPerTopic {
			continue
		}
		meta := origin.Metadata{Origin: n.origin, Placeholder: commit.Key == placeholder && len(n.topics) == 0}
		if topic := n.topics[commit.Key.Topic]; topic.id == commit.TopicID {
			meta.Subscription = topic.Subscription
		}
		if i != first || topics > filtersPerCommit || n.detail == withoutFilter {
			meta.Topics = nil
		}
		texts[i] = string(meta.Encode())
	}
	return texts
}

// encodeForMembers is the origin as a leader sends it to each of so many members.
func encodeForMembers(o origin.Origin, members int) []byte {
	if members*len(o.Topics) > mostSharedBytes {
		o.Topics = nil
	}
	return origin.Metadata{Origin: o}.Encode()
}

// storedMetadata is what all of a group's offsets say.
type storedMetadata struct {
	origin origin.Origin
	// topics has every topic with an offset, and the zero value where none of its offsets has metadata.
	topics      map[string]origin.Metadata
	placeholder bool
}

// readMetadata does not wait for open transactions, of which other members may always have one.
func (m *Member) readMetadata(ctx context.Context) (storedMetadata, error) {
	offsets, err := m.fetchOffsets(ctx, nil)
	stored := storedMetadata{topics: map[string]origin.Metadata{}}
	for _, o := range offsets {
		meta := origin.Decode([]byte(o.metadata))
		stored.origin = stored.origin.Or(meta.Origin)
		if meta.Placeholder {
			stored.placeholder = true
		} else if kept := stored.topics[o.key.Topic]; !kept.Known() || meta.Known() && meta.Since < kept.Since {
			stored.topics[o.key.Topic] = meta
		}
	}
	return stored, err
}
