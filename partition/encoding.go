package partition

import (
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/partition/topicconfig"
)

// encodingOf is how a topic stores batches. It reports false if they stay as the producer sent them.
func encodingOf(c *topicconfig.Config) (batch.Encoding, bool) {
	switch c.Compression {
	case "uncompressed":
		return batch.Encoding{Codec: batch.None}, true
	case "gzip":
		return batch.Encoding{Codec: batch.Gzip, Level: int(c.GzipLevel)}, true
	case "snappy":
		return batch.Encoding{Codec: batch.Snappy}, true
	case "lz4":
		return batch.Encoding{Codec: batch.LZ4, Level: int(c.LZ4Level)}, true
	case "zstd":
		return batch.Encoding{Codec: batch.Zstd, Level: int(c.ZstdLevel)}, true
	default:
		return batch.Encoding{}, false
	}
}
