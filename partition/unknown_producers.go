package partition

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
)

// Kafka's clients go on with their sequence numbers in a topic that was deleted and made again, and
// some die of ErrUnknownProducerID. Yet a batch that is taken at first sight may have overtaken an earlier
// one, which could then never be written. Clients retry their oldest batch first, so it is taken when it comes again.

// firstOffers holds, by producer, the batches that were refused because they came first and did not begin at 0.
type firstOffers map[int64]firstOffer

type firstOffer struct {
	epoch       int16
	leaderEpoch int32
	// sequences rises. No lower one has come since each of them did.
	sequences []int32
}

// admitUnknown follows a refusal with ErrUnknownProducerID. It returns nil to overrule
// that, or puts a kind that every client retries in front of it. It needs mu.
func (p *Replica) admitUnknown(b batch.Batch, refusal error) error {
	// Only a log that has all its records shows that the batch was never written.
	if b.Transactional() || p.offsets().Start > 0 {
		return refusal
	}
	from := b.Producer()
	offer := p.firstOffers[from.ID]
	if offer.epoch != from.Epoch || offer.leaderEpoch != p.role.LeaderEpoch || len(offer.sequences) > rememberedBatches {
		offer = firstOffer{epoch: from.Epoch, leaderEpoch: p.role.LeaderEpoch}
	}
	i, again := slices.BinarySearch(offer.sequences, from.Sequence)
	if again {
		delete(p.firstOffers, from.ID)
		return nil
	}
	if p.firstOffers == nil || len(p.firstOffers) >= maxProducers {
		p.firstOffers = firstOffers{}
	}
	offer.sequences = append(offer.sequences[:i], from.Sequence)
	p.firstOffers[from.ID] = offer
	return fmt.Errorf("%w is only the code that makes a client retry: %w, or send its oldest batch again", rillog.ErrNotEnoughReplicas, refusal)
}
