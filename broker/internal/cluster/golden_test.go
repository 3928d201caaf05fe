package cluster

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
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
func keeps[T any](t *testing.T, s samples, name string) {
	t.Helper()
	into := new(T)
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
	keeps[A](t, s, op+".request")
	keeps[response[R]](t, s, op+".response")
}

func pinnedCall[A, R any](t *testing.T, s samples, op *controller.Op[A, R]) {
	t.Helper()
	pinned[A, R](t, s, op.Name())
}

func TestMessagesKeepTheirBytes(t *testing.T) {
	for _, file := range []string{"testdata/level1.golden", "testdata/level2.golden"} {
		s := samples(golden.Read(t, file))
		keeps[header](t, s, "header")
		keeps[response[*none]](t, s, "error")
		pinned[header, response[none]](t, s, "")
		pinned[command[Roles], []*wireError](t, s, opLeaderAndIsr)
		pinned[command[metadata.Delta], none](t, s, opUpdateMetadata)
		pinned[command[[]partition.Stop], []*wireError](t, s, opStopReplica)
		pinned[command[[]partition.Ref], []log.End](t, s, opLogEnds)
		pinnedCall(t, s, controller.OpCreateTopic)
		pinnedCall(t, s, controller.OpDeleteTopic)
		pinnedCall(t, s, controller.OpAddPartitions)
		pinnedCall(t, s, controller.OpAlterSettings)
		pinnedCall(t, s, controller.OpElectLeaders)
		pinnedCall(t, s, controller.OpReassign)
		pinnedCall(t, s, controller.OpWriteShared)
		pinnedCall(t, s, controller.OpEnsureInternalTopic)
		pinnedCall(t, s, controller.OpAwaitApplied)
		pinnedCall(t, s, controller.OpAwaitTopic)
		pinnedCall(t, s, controller.OpConfirm)
		pinnedCall(t, s, controller.OpEnsureQueueLog)
		pinnedCall(t, s, controller.OpStats)
		pinnedCall(t, s, controller.OpReserveProducerIDs)
		pinnedCall(t, s, controller.OpReadConsumerKeys)
		pinnedCall(t, s, controller.OpClaimGroupKeys)
		pinnedCall(t, s, controller.OpWriteGroupKeys)
		pinnedCall(t, s, controller.OpAlterISR)
		pinnedCall(t, s, controller.OpReportLoss)
		pinnedCall(t, s, controller.OpSetBrokerStatus)
		pinnedCall(t, s, controller.OpPing)
		assert.Empty(t, s, "%s has messages that are no longer known", file)
	}
	assert.Equal(t, []metadata.BrokerStatus{0, 1, 2, 3, 4}, []metadata.BrokerStatus{
		metadata.BrokerActive, metadata.BrokerStopping, metadata.BrokerImpaired, metadata.BrokerNearlyFull, metadata.BrokerFull,
	})
	assert.Equal(t, []topicconfig.EditOp{0, 1, 2, 3}, []topicconfig.EditOp{topicconfig.OpSet, topicconfig.OpDelete, topicconfig.OpAppend, topicconfig.OpSubtract})
	assert.Equal(t, []int16{30000, 30001, 30002, 30003}, []int16{wire.KeyCommand, wire.KeyControllerRequest, wire.KeyReplicate, wire.KeyBackup})
}

func TestErrorsKeepTheirCodesAndNames(t *testing.T) {
	var released response[none]
	require.NoError(t, json.Unmarshal([]byte(golden.Read(t, "testdata/level1.golden")["error"]), &released))
	kinds := []error{rillog.ErrNotController, rillog.ErrOutcomeUnknown, rillog.ErrDiskFull, rillog.ErrNewerFormat, rillog.ErrLocked}
	require.Equal(t, released.Err.Kinds, toWireError(errors.Join(kinds...)).Kinds)
	for _, kind := range kinds {
		require.ErrorIs(t, released.Err.err(), kind)
	}
}
