package peer

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/test/golden"
)

// samples holds the messages of one level. Those of the first have every field set.
type samples map[string]string

// keeps checks a sample, if there is one. A field whose name has changed is dropped in decoding.
func (s samples) keeps(t *testing.T, name string, into jsonValue) {
	t.Helper()
	sample, ok := s[name]
	if !ok {
		return
	}
	delete(s, name)
	require.NoError(t, json.Unmarshal([]byte(sample), into), name)
	data, err := json.Marshal(into)
	require.NoError(t, err)
	assert.Equal(t, sample, string(data), name)
}

func pinned[A, R any](t *testing.T, s samples, op string) {
	t.Helper()
	golden.AssertNamed(t, reflect.TypeFor[A](), "json")
	golden.AssertNamed(t, reflect.TypeFor[R](), "json")
	s.keeps(t, op+".request", new(A))
	s.keeps(t, op+".response", &answer{Result: new(R)})
}

func pinnedCall[A, R any](t *testing.T, s samples, p petition[A, R]) {
	t.Helper()
	pinned[A, R](t, s, p.name)
}

func TestMessagesKeepTheirBytes(t *testing.T) {
	for _, file := range []string{"testdata/level1.golden", "testdata/level2.golden"} {
		s := samples(golden.Read(t, file))
		s.keeps(t, "header", new(header))
		s.keeps(t, "error", new(answer))
		pinned[header, answer](t, s, "")
		pinned[command[metadata.Roles], []*fault](t, s, opLeaderAndIsr)
		pinned[command[metadata.Delta], none](t, s, opUpdateMetadata)
		pinned[command[[]partition.Stop], []*fault](t, s, opStopReplica)
		pinned[command[[]partition.Ref], []log.End](t, s, opSurvey)
		pinnedCall(t, s, createTopic)
		pinnedCall(t, s, deleteTopic)
		pinnedCall(t, s, addPartitions)
		pinnedCall(t, s, alterSettings)
		pinnedCall(t, s, electLeaders)
		pinnedCall(t, s, reassign)
		pinnedCall(t, s, writeShared)
		pinnedCall(t, s, ensureTopic)
		pinnedCall(t, s, told)
		pinnedCall(t, s, confirm)
		pinnedCall(t, s, stats)
		pinnedCall(t, s, producerIDs)
		pinnedCall(t, s, readKeys)
		pinnedCall(t, s, claimKeys)
		pinnedCall(t, s, writeKeys)
		pinnedCall(t, s, alterISR)
		pinnedCall(t, s, forfeit)
		pinnedCall(t, s, setStanding)
		pinnedCall(t, s, ping)
		assert.Empty(t, s, "%s has messages that are no longer known", file)
	}
	assert.Equal(t, []metadata.Standing{0, 1, 2}, []metadata.Standing{metadata.Active, metadata.Stopping, metadata.Impaired})
	assert.Equal(t, []topicconfig.EditOp{0, 1, 2, 3}, []topicconfig.EditOp{topicconfig.OpSet, topicconfig.OpDelete, topicconfig.OpAppend, topicconfig.OpSubtract})
	assert.Equal(t, []int16{30000, 30001, 30002, 30003}, []int16{wire.KeyCommand, wire.KeyControllerRequest, wire.KeyReplicate, wire.KeyBackup})
}

func TestErrorsKeepTheirCodesAndNames(t *testing.T) {
	var released answer
	require.NoError(t, json.Unmarshal([]byte(golden.Read(t, "testdata/level1.golden")["error"]), &released))
	kinds := []error{rillog.ErrNotController, rillog.ErrOutcomeUnknown, rillog.ErrDiskFull, rillog.ErrNewerFormat, rillog.ErrLocked}
	require.Equal(t, released.Fault.Kinds, toFault(errors.Join(kinds...)).Kinds)
	for _, kind := range kinds {
		require.ErrorIs(t, released.Fault.err(), kind)
	}
}
