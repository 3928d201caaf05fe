package replica

import (
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/partition"
)

// trouble is what stands between a replica and the role that it was given.
type trouble struct {
	role partition.Role
	// unsure and damaged logs may lack committed records. An offline one could not be opened.
	unsure, damaged, offline bool
	// unapplied says that the disk kept the role from being carried out.
	unapplied bool
	// Once forfeited, the controller has not counted on this replica since the partition epoch forfeitedAt.
	forfeited   bool
	forfeitedAt int32
}

type remedy int

const (
	// serve takes the role as it is.
	serve remedy = iota
	// forfeit and wait neither lead nor follow, until the controller has been told, or has acted.
	forfeit
	wait
	// replace sets the log aside, and copies the leader's.
	replace
)

func (t *trouble) remedy(self int32) remedy {
	role := t.role
	switch {
	case len(role.Replicas) <= 1:
		return serve
	case t.forfeited && role.PartitionEpoch < t.forfeitedAt:
		return wait
	case !t.unsure && !t.damaged && !t.offline:
		return serve
	case !t.unsure && !t.offline && partition.OnlyCopy(role, self):
		return serve // what is left of the only copy is better than none
	case !t.forfeited:
		return forfeit
	case t.damaged && role.Leader != self && role.Leader != metadata.NoBroker:
		return replace
	case t.offline || t.damaged && role.Leader != self:
		return wait
	}
	return serve
}

// over reports whether a replica that serves needs no more watching.
func (t *trouble) over() bool {
	return !t.unsure && !t.damaged && !t.offline && !t.unapplied && !t.forfeited
}
