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

func (rec *recovery) nextAction(self int32) recoveryAction {
	role := rec.role
	switch {
	case len(role.Replicas) <= 1:
		return actionServe
	case rec.lossReported && role.PartitionEpoch < rec.lossReportedAt:
		return actionWait
	case !rec.mayHaveLostRecords && !rec.damaged && !rec.offline:
		return actionServe
	case !rec.mayHaveLostRecords && !rec.offline && partition.OnlyCopy(role, self):
		return actionServe // what is left of the only copy is better than none
	case !rec.lossReported:
		return actionReportLoss
	case rec.damaged && role.Leader != self && role.Leader != metadata.NoBroker:
		return actionReplace
	case rec.offline || rec.damaged && role.Leader != self:
		return actionWait
	}
	return actionServe
}

// done reports whether a replica that serves needs no more watching.
func (rec *recovery) done() bool {
	return !rec.mayHaveLostRecords && !rec.damaged && !rec.offline && !rec.unapplied && !rec.lossReported
}
