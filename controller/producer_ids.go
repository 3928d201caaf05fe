package controller

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

const (
	producerIDBlockSize = 1000
	// maxProducerIDSkip leaves room for millions of controllers.
	maxProducerIDSkip = 1 << 40
)

// OpReserveProducerIDs reserves ids that were never handed out before, and never will be again.
var OpReserveProducerIDs = declare("ProducerIDs", Traits{Idempotent: true, Harmless: true}, (*activeController).reserveProducerIDs).timedAs("reserveProducerIDs")

// reserveProducerIDs commits the block before anyone hears of it, so a crash can only waste ids.
func (ac *activeController) reserveProducerIDs(none) (metadata.ProducerIDBlock, condition, error) {
	first := ac.cluster.nextProducerID
	if first < 0 || first > math.MaxInt64-producerIDBlockSize {
		return metadata.ProducerIDBlock{}, nil, fmt.Errorf("%w: all producer ids are used up", rillog.ErrUnknownServer)
	}
	// The metadata may be an older copy, whose next ids are in use. A partition would take
	// such a producer's first batches for retries, and acknowledge them without storing them.
	if ac.skipsProducerIDs {
		first += rand.Int64N(min(maxProducerIDSkip, (math.MaxInt64-producerIDBlockSize-first)/2+1))
	}
	block := metadata.NewProducerIDBlock(ac.host.Self.ID, first, producerIDBlockSize)
	if err := ac.put(metadata.ProducerIDsKey, metadata.Encode(block)); err != nil {
		return metadata.ProducerIDBlock{}, nil, err
	}
	ac.skipsProducerIDs = false
	return block, nil, nil
}
