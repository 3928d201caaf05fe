package api

import (
	"errors"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/group"
	"github.com/rillog/rillog/broker/internal/txn"
	"github.com/rillog/rillog/internal/errcode"
)

// Transactions serves producer ids and transactions.
type Transactions struct {
	Coordinator *txn.Coordinator
	Groups      *group.Coordinator
	// Data must have Coordinator as its Enlister.
	Data Data
}

// Routes lists the requests served.
func (t Transactions) Routes() []Route {
	return []Route{
		staged(0, 5, t.initProducerID),
		staged(0, 5, t.addPartitionsToTxn),
		staged(0, 4, t.addOffsetsToTxn),
		staged(0, 5, t.endTxn),
		staged(0, 2, t.writeTxnMarkers),
		staged(0, 5, t.txnOffsetCommit),
		direct(0, 0, t.describeProducers),
		staged(0, 0, t.describeTransactions),
		staged(0, 1, t.listTransactions),
	}
}

// fencedCode is errcode.Of, for a client that may be too old to know PRODUCER_FENCED.
func fencedCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, rillog.ErrProducerFenced) {
		return errcode.Of(rillog.ErrInvalidProducerEpoch)
	}
	return errcode.Of(err)
}

// outcomeAt picks from an answer that has an error for each item, or one for all.
func outcomeAt(i int, errs []error, err error) error {
	if err != nil {
		return err
	}
	return errs[i]
}
