package api

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/metadata"
)

func (o *obedientReplicas) Survey(_ context.Context, replicas []metadata.ReplicaRef) ([]metadata.LogEnd, error) {
	o.orders++
	return make([]metadata.LogEnd, len(replicas)), nil
}

func TestOnlyTheLatestControllerMaySurveyLogs(t *testing.T) {
	replicas := new(obedientReplicas)
	control := NewControl(metadata.NewView(), replicas)
	ends, err := control.Survey(t.Context(), metadata.Stamp{ControllerEpoch: 2}, make([]metadata.ReplicaRef, 3))
	require.NoError(t, err)
	assert.Len(t, ends, 3)
	_, err = control.Survey(t.Context(), metadata.Stamp{ControllerEpoch: 1}, make([]metadata.ReplicaRef, 3))
	require.ErrorIs(t, err, rillog.ErrStaleControllerEpoch)
	assert.Equal(t, 1, replicas.orders)
}
