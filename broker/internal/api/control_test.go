package api

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

func (o *obedientReplicas) Survey(_ context.Context, replicas []partition.Ref) ([]log.End, error) {
	o.orders++
	return make([]log.End, len(replicas)), nil
}

func TestOnlyTheLatestControllerMaySurveyLogs(t *testing.T) {
	replicas := new(obedientReplicas)
	control := NewControl(metadata.NewView(), replicas)
	ends, err := control.Survey(t.Context(), metadata.Stamp{ControllerEpoch: 2}, make([]partition.Ref, 3))
	require.NoError(t, err)
	assert.Len(t, ends, 3)
	_, err = control.Survey(t.Context(), metadata.Stamp{ControllerEpoch: 1}, make([]partition.Ref, 3))
	require.ErrorIs(t, err, rillog.ErrStaleControllerEpoch)
	assert.Equal(t, 1, replicas.orders)
}
