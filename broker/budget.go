package broker

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/kafka"
)

const (
	defaultMinFree = 512 << 20
	// gaugeBytes is the most that is written between two looks at the disk.
	gaugeBytes = 4 << 20
	// overdraft is how far past the budget consumers may commit, and transactions end.
	overdraft = 64 << 20
)

// budget refuses appends, and nothing else: what was accepted must still reach
// its segment, and compaction needs room to make room.
type budget struct {
	limit, minFree int64
	logger         *slog.Logger
	used           func() int64
	space          func() (free, total int64, ok bool)

	// allowance is what may be written before the next look.
	allowance atomic.Int64
	// refused is the size of the last write that was refused, until one is taken.
	refused atomic.Int64
}

// gauge is one look at the disk. Without a limit used is 0, and free is -1 if it is not known.
type gauge struct {
	used, limit, free, floor int64
}

func (b *budget) gauge() gauge {
	g := gauge{limit: b.limit, free: -1}
	if b.limit > 0 {
		g.used = b.used()
	}
	if free, total, ok := b.space(); ok {
		if g.free, g.floor = free, b.minFree; g.floor == 0 {
			g.floor = min(defaultMinFree, total/20)
		}
	}
	return g
}

// room is what may be written within the budget, and above the floor.
func (g gauge) room(essential bool) (inBudget, onDisk int64) {
	inBudget, onDisk = math.MaxInt64, math.MaxInt64
	if essential {
		g.used, g.floor = max(0, g.used-overdraft), g.floor/2
	}
	if g.limit > 0 {
		inBudget = g.limit - g.used
	}
	if g.free >= 0 {
		onDisk = g.free - g.floor
	}
	return inBudget, onDisk
}

func (b *budget) full(g gauge) bool {
	inBudget, onDisk := g.room(false)
	return min(inBudget, onDisk) < max(1, b.refused.Load())
}

// admit is a rescue.Gate. Writes that pass it at the same moment can overshoot by their own size.
func (b *budget) admit(name string, batches []byte) error {
	size := int64(len(batches))
	if b.allowance.Add(-size) >= 0 {
		return nil
	}
	topic := name[:max(0, strings.LastIndexByte(name, '-'))]
	essential := kafka.IsInternal(topic) || batch.Batch(batches).Control()
	g := b.gauge()
	inBudget, onDisk := g.room(essential)
	var err error
	switch {
	case size > inBudget:
		err = fmt.Errorf("%w: the broker's files take %d bytes, and disk.budget.bytes is %d", rillog.ErrDiskFull, g.used, g.limit)
	case size > onDisk:
		err = fmt.Errorf("%w: %d bytes are free, and disk.min.free.bytes is %d", rillog.ErrDiskFull, g.free, g.floor)
	default:
		inBudget, onDisk = g.room(false)
		// Half, since the journal and the indexes take their share.
		b.allowance.Store(min(gaugeBytes, (min(inBudget, onDisk)-size)/2))
		if last := b.refused.Load(); last > 0 && !b.full(g) && b.refused.CompareAndSwap(last, 0) {
			b.logger.Info("there is room for writes again")
		}
		return nil
	}
	if b.allowance.Store(0); b.refused.Swap(size) == 0 {
		b.logger.Warn("writes are refused until there is room", "error", err)
	}
	return err
}
