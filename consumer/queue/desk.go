package queue

import (
	"slices"
	"time"
)

// desk is what the scheduler keeps for a tenure. Only its goroutine touches it.
type desk struct {
	*tenure
	book *book // nil until the state is loaded

	// A started job is first in claimed, while its attempt is being recorded,
	// then in cleared, until a worker is free, and then in runs.
	claimed, cleared []*entry
	runs             map[*entry]time.Time // when to give the handler up
	copying          int

	// writeBegan is zero unless a snapshot is being written.
	writeBegan time.Time
	// stalled says that the write is so slow that other partitions may have its workers.
	stalled bool
	// wakeAt has the times at which jobs that retry in place are due, in order.
	wakeAt             []int64
	wantsRoom          bool
	isQuiet, isSettled bool
}

func (d *desk) admit(entries []*entry) {
	for _, e := range entries {
		if d.book.admit(e); e.retryAt > 0 {
			d.wake(e.retryAt)
		}
	}
	d.wantsRoom = true
}

func (d *desk) wake(at int64) {
	i, _ := slices.BinarySearch(d.wakeAt, at)
	d.wakeAt = slices.Insert(d.wakeAt, i, at)
}

func (d *desk) claim(e *entry) {
	d.book.start(e)
	d.claimed = append(d.claimed, e)
}

func (d *desk) busy() bool { return !d.writeBegan.IsZero() }

// taking reports whether the desk can start jobs now.
func (d *desk) taking() bool { return d.book != nil && !d.busy() && d.reading.Err() == nil }

// promised reports whether the desk has started jobs whose handlers are yet to run.
func (d *desk) promised() bool { return len(d.claimed)+len(d.cleared) > 0 }

// recordedAll reports whether all that has happened is durable.
func (d *desk) recordedAll() bool {
	return d.book == nil || !d.book.dirty && !d.busy() && d.copying == 0
}
