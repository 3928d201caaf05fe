package partition

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/partition/topicconfig"
)

func TestTheLevelOfTheTopicsCodecApplies(t *testing.T) {
	levels := map[string]string{"compression.gzip.level": "1", "compression.lz4.level": "2", "compression.zstd.level": "4"}
	for name, want := range map[string]batch.Encoding{
		"uncompressed": {}, "snappy": {Codec: batch.Snappy},
		"gzip": {Codec: batch.Gzip, Level: 1}, "LZ4": {Codec: batch.LZ4, Level: 2}, "zstd": {Codec: batch.Zstd, Level: 4},
	} {
		c, err := topicconfig.Parse(levels, map[string]string{"compression.type": name})
		require.NoError(t, err)
		got, chosen := encodingOf(c)
		assert.True(t, chosen)
		assert.Equal(t, want, got)
	}
}
