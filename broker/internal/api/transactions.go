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
	// Data must have Coordinator as its TxnCoordinators.
	Data Data
}

// Routes lists the requests served.
func (t Transactions) Routes() []Route {
	return []Route{
		async(t.initProducerID),
		async(t.addPartitionsToTxn),
		async(t.addOffsetsToTxn),
		async(t.endTxn),
		async(t.writeTxnMarkers),
		async(t.txnOffsetCommit),
		Direct(t.describeProducers),
		async(t.describeTransactions),
		async(t.listTransactions),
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
