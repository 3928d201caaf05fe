package console

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/producer"
)

// keyIndex finds the records of one key in a table.
type keyIndex struct {
	conn      rillog.Conn
	key       []byte
	partition int32
}

// findIndex picks the first spelling that has a record. It returns nil where the search must scan: in a
// topic that is no table, and in one whose index does not answer, as while too few replicas are in sync.
func (c *Console) findIndex(ctx context.Context, t *metadata.Topic, spellings [][]byte) (index *keyIndex) {
	if t.Config == nil || t.Config.Table != topicconfig.IsTable {
		return nil
	}
	ctx, cancel := halfTheTime(ctx)
	defer cancel()
	for _, key := range spellings {
		index = &keyIndex{c.conn, key, producer.PartitionForKey(key, int32(len(t.Partitions)))}
		for _, err := range table.Records(ctx, c.conn, t.Name, key, 0) {
			if err != nil {
				return nil
			}
			return index
		}
	}
	return index
}

func (r *reader) readIndex(ctx context.Context) error {
	r.bytes = 0
	for rec, err := range table.Records(ctx, r.index.conn, r.tp.Topic, r.index.key, r.next) {
		if err != nil {
			return fmt.Errorf("read %v at offset %d: %w", r.tp, r.next, err)
		}
		if rec.Offset >= r.end {
			break
		}
		headers := headersOf(rec.Headers, excerptBytes)
		r.add(recordRow{
			Offset: rec.Offset, Time: rec.Timestamp, Key: excerptOf(rec.Key, excerptBytes), Value: excerptOf(rec.Value, excerptBytes),
			Headers: headers, MoreHeaders: len(rec.Headers) - len(headers),
		})
		if r.next, r.bytes = rec.Offset+1, r.bytes+len(rec.Key)+len(rec.Value); r.done() || r.bytes >= readBytes {
			return nil
		}
	}
	r.next = r.end
	return nil
}
