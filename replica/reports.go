package replica

import (
	"context"

	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// Reports is the controller as replicas call it. It is wiring, and may change.
// Every call may be repeated, and one from a session that is over fails with
// ErrStaleBrokerEpoch. After any other error of a whole call, its outcome is unknown.
type Reports interface {
	// AlterISR commits a leader's proposals. The results line up with them.
	AlterISR(ctx context.Context, from partition.BrokerSession, proposals []partition.Proposal) ([]partition.ProposalResult, error)
	// ReportLoss says that these replicas may have lost committed records. Once it
	// returns they neither lead nor are in the ISR or the ELR.
	ReportLoss(ctx context.Context, from partition.BrokerSession, replicas []partition.Ref) ([]partition.LossResult, error)
	// SetBrokerStatus stores a status for the rest of the session. It returns once the
	// leaderships that can move have moved.
	SetBrokerStatus(ctx context.Context, from partition.BrokerSession, s metadata.BrokerStatus) error
}
