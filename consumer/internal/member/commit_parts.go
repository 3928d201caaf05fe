package member

import (
	"context"
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/internal/fetch"
)

const (
	// maxCommitBytes is below the least that a Rillog broker allows for a request, past which it closes the connection.
	maxCommitBytes = 56 << 10
	// These are no less than what a request takes for an offset, for a topic beside its name, and for an offset's metadata beside its text.
	offsetBytes, topicBytes, metadataBytes = 18, 6, 2
)

// sendInParts makes one attempt at a commit, in as many requests as it needs. It passes each part that
// is stored to stored, so after a failure the commit may have taken effect in part.
func (m *Member) sendInParts(ctx context.Context, as membership, sorted []fetch.OffsetCommit, send committer, stored func([]fetch.OffsetCommit)) (known bool, err error) {
	texts := m.offsetMetadata.encode(sorted)
	for sent := 0; sent < len(sorted); {
		end := sent + m.partLength(sorted[sent:], texts[sent:])
		part := sorted[sent:end]
		known, err := send(ctx, as, part, texts[sent:end])
		if errors.Is(err, rillog.ErrInvalidCommitOffsetSize) && len(part) > 1 { // its records are more than the broker stores at once
			m.maxOffsets = (len(part) + 1) / 2
			continue
		}
		if err != nil {
			return known && sent == 0, err
		}
		m.fetcher.Committed(part)
		stored(part)
		sent = end
	}
	return true, nil
}

// partLength is how many of these offsets the next request takes, and at least one.
func (m *Member) partLength(sorted []fetch.OffsetCommit, texts []string) int {
	size := len(m.cfg.Group) + len(m.cfg.InstanceID)
	for i, commit := range sorted {
		if size += offsetBytes; texts[i] != "" {
			size += metadataBytes + len(texts[i])
		}
		if i == 0 || commit.Key.Topic != sorted[i-1].Key.Topic {
			size += topicBytes + len(commit.Key.Topic)
		}
		if i > 0 && (size > maxCommitBytes || i == m.maxOffsets) {
			return i
		}
	}
	return len(sorted)
}
