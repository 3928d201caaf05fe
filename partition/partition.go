package partition

import (
	"slices"
	"sync/atomic"
)

// Partition is this broker's replica of a partition, as an application may use it.
// It stays valid when a damaged replica is replaced. Once the replica is moved away
// or its topic deleted, calls fail with [ErrRemoved], and the getters keep their last
// answers. It is safe for concurrent use.
type Partition struct{ current atomic.Pointer[binding] }

func (p *Partition) replica() *Replica { return p.current.Load().replica }

// Size is the number of bytes in the partition's segments.
func (p *Partition) Size() int64 { return p.replica().Size() }

// Offsets returns the partition's bounds at one moment.
func (p *Partition) Offsets() Offsets { return p.replica().Offsets() }

// LastStableOffset ends the records that read-committed consumers see. It is the high
// watermark, or the start of the oldest transaction without a committed marker.
func (p *Partition) LastStableOffset() int64 { return p.replica().LastStableOffset() }

// ReplicaEnds gives the end offset of each assigned replica, by broker id. A
// leader knows what each follower last told it, and a follower only its own.
// What is not known is -1.
func (p *Partition) ReplicaEnds() map[int32]int64 { return p.replica().ReplicaEnds() }

// Leader is the id of the broker that leads the partition, or -1.
func (p *Partition) Leader() int32 { return p.replica().Role().Leader }

// LeaderEpoch rises with each change of leader, and each restart of one.
func (p *Partition) LeaderEpoch() int32 { return p.replica().Role().LeaderEpoch }

// Replicas lists the brokers that the partition is assigned to.
func (p *Partition) Replicas() []int32 { return slices.Clone(p.replica().Role().Replicas) }

// ISR lists the replicas that are in sync.
func (p *Partition) ISR() []int32 { return slices.Clone(p.replica().Role().ISR) }

// MinISR is how many replicas must be in sync for a record to be committed.
func (p *Partition) MinISR() int { return int(p.replica().Role().MinISR) }

// OutOfSync lists the replicas that are assigned, but not in sync.
func (p *Partition) OutOfSync() []int32 {
	role := p.replica().Role()
	return slices.DeleteFunc(slices.Clone(role.Replicas), func(id int32) bool { return slices.Contains(role.ISR, id) })
}
