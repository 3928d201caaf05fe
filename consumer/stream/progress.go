package stream

import (
	"context"
	"fmt"

	"github.com/rillog/rillog"
)

// progress follows the inputs that the function is given, for OnRewind and OnCommit. It sees
// a rewind in the offsets, so an abort, an unknown commit and a lost partition are all alike to it.
type progress struct {
	cfg     Config
	inputs  map[rillog.TopicPartition]*inputProgress
	current *inputProgress
}

type inputProgress struct {
	partition rillog.TopicPartition
	// next is the offset after the last input.
	next          int64
	inTransaction bool
}

// switchTo reports whether the partition is another than the last input's.
func (p *progress) switchTo(partition rillog.TopicPartition) bool {
	if p.current != nil && p.current.partition == partition {
		return false
	}
	if p.current = p.inputs[partition]; p.current == nil {
		p.current = &inputProgress{partition: partition}
		p.inputs[partition] = p.current
	}
	return true
}

func (p *progress) advance(ctx context.Context, offset int64) error {
	in := p.current
	if offset < in.next && p.cfg.OnRewind != nil {
		if err := p.cfg.OnRewind(ctx, in.partition, offset); err != nil {
			return fmt.Errorf("OnRewind of %v to offset %d: %w", in.partition, offset, err)
		}
	}
	in.next, in.inTransaction = offset+1, true
	return nil
}

func (p *progress) endTransaction(committed bool) {
	if p.cfg.OnCommit == nil {
		return
	}
	offsets := map[rillog.TopicPartition]int64{}
	for partition, in := range p.inputs {
		if in.inTransaction {
			offsets[partition], in.inTransaction = in.next, false
		}
	}
	if committed {
		p.cfg.OnCommit(offsets)
	}
}
