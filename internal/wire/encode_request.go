package wire

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// request returns the pieces of a request and their total size. They are valid until reset.
func (e *encoder) request(format *kmsg.RequestFormatter, id int32, req kmsg.Request) (pieces net.Buffers, size int64) {
	if produce, ok := req.(*kmsg.ProduceRequest); ok && worthSplicing(produce) {
		req = splicedProduce{produce, e}
	}
	e.buf = format.AppendRequest(e.buf, req, id)
	return e.finish()
}

// worthSplicing reports whether req has a large batch, and nothing that splicedProduce cannot encode.
func worthSplicing(req *kmsg.ProduceRequest) bool {
	large, plain := false, req.Version >= 3 && req.Version <= 13 && req.UnknownTags.Len() == 0
	for _, t := range req.Topics {
		plain = plain && t.UnknownTags.Len() == 0
		for _, p := range t.Partitions {
			large, plain = large || len(p.Records) >= minSpliced, plain && p.Records != nil && p.UnknownTags.Len() == 0
		}
	}
	return large && plain
}

// splicedProduce gives the same bytes as kmsg, but leaves its large batches to the encoder as splices.
type splicedProduce struct {
	*kmsg.ProduceRequest
	encoder *encoder
}

func (req splicedProduce) AppendTo(header []byte) []byte {
	e := req.encoder
	e.buf, e.flexible = header, req.IsFlexible()
	if id := req.TransactionID; id == nil {
		e.stringLength(-1)
	} else {
		e.stringLength(len(*id))
		e.buf = append(e.buf, *id...)
	}
	e.int16(req.Acks)
	e.int32(req.TimeoutMillis)
	e.length(len(req.Topics))
	for _, t := range req.Topics {
		e.topic(t.Topic, t.TopicID, req.Version)
		e.length(len(t.Partitions))
		for _, p := range t.Partitions {
			e.int32(p.Partition)
			e.length(len(p.Records))
			e.data(p.Records)
			e.noTags()
		}
		e.noTags()
	}
	e.noTags()
	return e.buf
}
