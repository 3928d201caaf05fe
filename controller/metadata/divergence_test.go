package metadata

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestStateOfADivergedPartitionKeepsItsBytes(t *testing.T) {
	const stored = `{"version":1,"controller_epoch":1,"leader":-1,"leader_epoch":7,"isr":[],"leader_broker_epoch":0,"partition_epoch":9,` +
		`"replicas":[1,2],"min_isr":1,"lossy_epoch":0,"divergence":{"leader":1,"follower":2,"offset":100,"high_watermark":200}}`
	state, err := Decode[PartitionState]([]byte(stored))
	require.NoError(t, err)
	require.Equal(t, stored, string(Encode(state)))
}
