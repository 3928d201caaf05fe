package group

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller"
)

// keySpace is a controller that fails any write which names certain keys.
type keySpace struct {
	values map[string][]byte
	faults map[string]error
}

func (k keySpace) Call(_ context.Context, req controller.Request) error {
	values := req.(*controller.Call[controller.GroupKeys, struct{}]).Args.Values
	for key := range values {
		if err := k.faults[key]; err != nil {
			return err
		}
	}
	maps.Copy(k.values, values)
	return nil
}

type acceptingLog struct{ statelog.Log }

func (acceptingLog) Commit(_ context.Context, writes [][]statelog.Record) ([]error, error) {
	return make([]error, len(writes)), nil
}

func TestAFailureInTheCoordinatorReachesJustTheWritesThatItConcerns(t *testing.T) {
	value := committed{offset: 1}.encode()
	writes := [][]statelog.Record{
		{{Key: offsetKey("g", audit), Value: value}},
		{{Key: offsetKey("g", orders), Value: value}},
		{{Key: groupKey("g")}},
	}
	commit := func(fault error) (written string, refused []error, err error) {
		keys := keySpace{values: map[string][]byte{}, faults: map[string]error{"/consumers/g/offsets/audit/0": fault}}
		refused, err = (&coordinatorOffsetsLog{host: Host{Controller: keys}, groups: acceptingLog{}}).Commit(t.Context(), writes)
		return string(keys.values["/consumers/g/offsets/orders/0"]), refused, err
	}

	written, refused, err := commit(rillog.ErrUnknownTopicOrPartition)
	require.NoError(t, err)
	require.Equal(t, []error{rillog.ErrUnknownTopicOrPartition, nil, nil}, refused)
	require.Equal(t, "1", written)

	written, refused, err = commit(rillog.ErrDiskFull)
	require.NoError(t, err)
	require.Equal(t, []error{rillog.ErrDiskFull, rillog.ErrDiskFull, nil}, refused)
	require.Empty(t, written)

	_, _, err = commit(rillog.ErrOutcomeUnknown)
	require.ErrorIs(t, err, rillog.ErrOutcomeUnknown)
}

func TestAnyGroupIDMakesOnePartOfAKey(t *testing.T) {
	for _, id := range []string{"billing", "", ".", "..", "a/b", "%", "%2F", "#origin", "\x00\xff😀 "} {
		n := offsetName{id, orders}
		require.Regexp(t, `^/consumers/[\w%][\w%.-]*/offsets/orders/0$`, n.key(offsetsNode))
		parsed, ok := parseOffsetName(n.key(offsetsNode))
		require.True(t, ok)
		require.Equal(t, n, parsed)
	}
	for _, foreign := range []string{"/consumers/g/ids/x", "/consumers/g/owners/orders/0", "/consumers/g/offsets/orders/x"} {
		_, ok := parseOffsetName(foreign)
		require.False(t, ok, foreign)
	}
}
