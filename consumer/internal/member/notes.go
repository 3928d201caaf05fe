package member

import (
	"context"
	"sync"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
	"github.com/rillog/rillog/internal/origin"
)

// Each commit has a few copies of each note, so the group always keeps some,
// and a commit of many partitions stays small.
const (
	notesPerTopic    = 4
	filtersPerCommit = 3
	// mostSharedBytes bounds what the origin adds to a leader's SyncGroup.
	mostSharedBytes = 256 << 10
)

// detail is how much of a note the broker takes (offset.metadata.max.bytes).
type detail int8

const (
	whole detail = iota
	withoutFilter
	noNotes
)

// notes is what a member writes into its offsets' metadata. That is nothing
// unless it starts at Latest. It is safe for concurrent use.
type notes struct {
	mu     sync.Mutex
	origin origin.Origin
	topics map[string]notedTopic
	detail detail
}

type notedTopic struct {
	id rillog.TopicID
	origin.Subscription
}

// learn returns the earliest origin that the member has heard of.
func (n *notes) learn(o origin.Origin) origin.Origin {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.origin = n.origin.Or(o)
	return n.origin
}

// subscribe adds topics, and forgets those that are no longer in the view.
func (n *notes) subscribe(topics map[string]notedTopic, view fetch.View) {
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
func (n *notes) shorten() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.origin.Known() || n.detail == noNotes {
		return false
	}
	n.detail++
	return true
}

// metadata returns that of each mark.
func (n *notes) metadata(sorted []fetch.Mark) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	texts := make([]string, len(sorted))
	if !n.origin.Known() || n.detail == noNotes {
		return texts
	}
	topics, first := 0, 0
	for i, mark := range sorted {
		if i == 0 || mark.Key.Topic != sorted[first].Key.Topic {
			topics, first = topics+1, i
		}
		if i-first >= notesPerTopic {
			continue
		}
		note := origin.Note{Origin: n.origin, Placeholder: mark.Key == placeholder && len(n.topics) == 0}
		if topic := n.topics[mark.Key.Topic]; topic.id == mark.TopicID {
			note.Subscription = topic.Subscription
		}
		if i != first || topics > filtersPerCommit || n.detail == withoutFilter {
			note.Topics = nil
		}
		texts[i] = string(note.Encode())
	}
	return texts
}

// shared is the origin as a leader sends it to each of so many members.
func shared(o origin.Origin, members int) []byte {
	if members*len(o.Topics) > mostSharedBytes {
		o.Topics = nil
	}
	return origin.Note{Origin: o}.Encode()
}

// storedNotes is what all of a group's offsets say.
type storedNotes struct {
	origin origin.Origin
	// topics has every topic with an offset, and the zero Note where none has a note.
	topics      map[string]origin.Note
	placeholder bool
}

// readNotes does not wait for open transactions, of which other members may always have one.
func (m *Member) readNotes(ctx context.Context) (storedNotes, error) {
	offsets, err := m.fetchOffsets(ctx, nil)
	stored := storedNotes{topics: map[string]origin.Note{}}
	for _, o := range offsets {
		note := origin.Decode([]byte(o.metadata))
		stored.origin = stored.origin.Or(note.Origin)
		if note.Placeholder {
			stored.placeholder = true
		} else if kept := stored.topics[o.key.Topic]; !kept.Known() || note.Known() && note.Since < kept.Since {
			stored.topics[o.key.Topic] = note
		}
	}
	return stored, err
}
