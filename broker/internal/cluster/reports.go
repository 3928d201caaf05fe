package cluster

import (
	"context"

	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// Reports is the controller for package replica, which lies below package
// controller and so cannot name its operations.
type Reports struct{ Controller controller.Caller }

// AlterISR calls controller.OpAlterISR.
func (r Reports) AlterISR(ctx context.Context, from partition.BrokerSession, proposals []partition.Proposal) ([]partition.ProposalResult, error) {
	return controller.OpAlterISR.Call(ctx, r.Controller, report(from, proposals))
}

// ReportLoss calls controller.OpReportLoss.
func (r Reports) ReportLoss(ctx context.Context, from partition.BrokerSession, replicas []partition.Ref) ([]partition.LossResult, error) {
	return controller.OpReportLoss.Call(ctx, r.Controller, report(from, replicas))
}

// SetBrokerStatus calls controller.OpSetBrokerStatus.
func (r Reports) SetBrokerStatus(ctx context.Context, from partition.BrokerSession, s metadata.BrokerStatus) error {
	_, err := controller.OpSetBrokerStatus.Call(ctx, r.Controller, report(from, s))
	return err
}

func report[B any](from partition.BrokerSession, body B) controller.Report[B] {
	return controller.Report[B]{From: from, Body: body}
}
