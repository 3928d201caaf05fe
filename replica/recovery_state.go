package replica

import (
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// recovery says why a replica cannot simply take the role that it was given.
type recovery struct {
	role partition.Role
	// A log that lost unsynced writes in a crash, or is damaged, may lack committed records. An offline one could not be opened.
	mayHaveLostRecords, damaged, offline bool
	// unapplied says that the disk kept the role from being carried out.
	unapplied bool
	// With lossReported, the controller has had this replica out of the ISR and ELR since the partition epoch lossReportedAt.
	lossReported   bool
	lossReportedAt int32
}

type recoveryAction int

const (
	// actionServe takes the role as it is.
	actionServe recoveryAction = iota
	// actionReportLoss and actionWait neither lead nor follow, until the controller has been told, or has acted.
	actionReportLoss
	actionWait
	// actionReplace sets the log aside, and copies the leader's.
	actionReplace
)

func (t *recovery) nextAction(self int32) recoveryAction {
	role := t.role
	switch {
	case len(role.Replicas) <= 1:
		return actionServe
	case t.lossReported && role.PartitionEpoch < t.lossReportedAt:
		return actionWait
	case !t.mayHaveLostRecords && !t.damaged && !t.offline:
		return actionServe
	case !t.mayHaveLostRecords && !t.offline && partition.OnlyCopy(role, self):
		return actionServe // what is left of the only copy is better than none
	case !t.lossReported:
		return actionReportLoss
	case t.damaged && role.Leader != self && role.Leader != metadata.NoBroker:
		return actionReplace
	case t.offline || t.damaged && role.Leader != self:
		return actionWait
	}
	return actionServe
}

// done reports whether a replica that serves needs no more watching.
func (t *recovery) done() bool {
	return !t.mayHaveLostRecords && !t.damaged && !t.offline && !t.unapplied && !t.lossReported
}
