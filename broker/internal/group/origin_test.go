package group

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/origin"
)

func TestAnOriginOutlastsItsTopicsButNotItsOffsets(t *testing.T) {
	began := origin.Origin{Began: 5, Topics: []byte{1}}
	loseTopics := func(s *script) {
		delete(s.topics, "audit")
		s.pass(day)
		s.reload()
		note := origin.Metadata{Origin: began, Placeholder: true}
		require.Equal(s.t, []Offset{{TopicPartition: placeholder, LeaderEpoch: -1, Metadata: string(note.Encode())}}, s.fetch().ok())
	}
	for name, forget := range map[string]func(*script){
		"delete the group":        func(s *script) { loseTopics(s); s.deleteGroup().ok() },
		"delete the placeholder":  func(s *script) { loseTopics(s); s.deleteOffsets(placeholder).ok() },
		"delete the other offset": func(s *script) { s.deleteOffsets(audit).ok() },
		"expire":                  func(s *script) { loseTopics(s); s.pass(7 * day) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, inCoordinator := range []bool{false, true} {
				s := newScript(t, Config{OffsetsRetention: 7 * day, OffsetsInCoordinator: inCoordinator})
				s.topics[kafka.OffsetsTopic] = rillog.TopicID{3}
				s.send(Commit{Membership: outsider, Offsets: []Offset{
					{TopicPartition: audit, Metadata: string(origin.Metadata{Origin: origin.Origin{Began: began.Began}}.Encode())},
					{TopicPartition: orders, Metadata: string(origin.Metadata{Origin: began}.Encode())},
				}}).ok()
				delete(s.topics, "orders")
				require.Len(t, s.fetch().ok(), 1, "no placeholder beside an offset")

				forget(s)
				s.reload()
				require.Empty(t, s.fetch().ok())
			}
		})
	}
}
