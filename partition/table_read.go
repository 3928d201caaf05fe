package partition

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition/topicconfig"
)

// A read looks at the log's end, and is answered once what it saw is committed and the ISR has confirmed the
// leader. Looking only below the high watermark would miss a record that compaction had just replaced.

var errConverting = fmt.Errorf("%w: the topic is being converted to a table; table.Open finishes that", rillog.ErrOffsetNotAvailable)

// TableRead is a read that has begun. It is wiring, and may change.
type TableRead struct {
	epoch, partitions int32
	// probe is the number that the followers must send back.
	probe int64
}

// HasTopicID tells this partition from one of an earlier or later topic of the same name.
func (p *Replica) HasTopicID(id []byte) bool { return bytes.Equal(id, p.topicID[:]) }

// BeginRead asks the followers whether this broker still leads, and does not wait.
func (p *Replica) BeginRead(leaderEpoch int32) (TableRead, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch err := p.checkLeader(leaderEpoch); {
	case err != nil:
		return TableRead{}, err
	case p.role.Config.Table == topicconfig.NoTable:
		return TableRead{}, ErrNotTable
	case p.role.Config.Table == topicconfig.Converting:
		return TableRead{}, errConverting
	}
	return TableRead{epoch: p.role.LeaderEpoch, partitions: p.role.Config.TablePartitions, probe: p.probeFollowers()}, nil
}

// Latest returns a key's last record, if it has one, which may be a tombstone. It is linearizable.
func (p *Replica) Latest(ctx context.Context, read TableRead, key []byte) ([]log.KeyedRecord, error) {
	if err := p.checkKey(key, read.partitions); err != nil {
		return nil, err
	}
	last, found, err := p.log.Latest(ctx, key)
	if !found {
		return nil, p.finishRead(ctx, read, nil, err)
	}
	records := []log.KeyedRecord{last}
	return records, p.finishRead(ctx, read, records, err)
}

// History returns a key's records from an offset on, as [log.Log.History] does. It is linearizable.
func (p *Replica) History(ctx context.Context, read TableRead, key []byte, from int64, maxBytes int) (_ []log.KeyedRecord, more bool, _ error) {
	if err := p.checkKey(key, read.partitions); err != nil {
		return nil, false, err
	}
	records, more, err := p.log.History(ctx, key, from, maxBytes)
	return records, more, p.finishRead(ctx, read, records, err)
}

func (p *Replica) finishRead(ctx context.Context, read TableRead, records []log.KeyedRecord, err error) error {
	if err != nil {
		// A change of role may have overtaken the lookup.
		if _, _, _, roleErr := p.asLeader(read.epoch); roleErr != nil {
			return roleErr
		}
		return p.checkDamage(err)
	}
	var end int64
	if len(records) > 0 {
		end = records[len(records)-1].Offset + 1
	}
	return p.awaitRead(ctx, read, end)
}

// awaitRead waits until the records below end are committed, and the read's probe is confirmed.
func (p *Replica) awaitRead(ctx context.Context, read TableRead, end int64) error {
	return p.await(ctx, read.epoch, time.Time{}, func() (bool, error) {
		if err := p.checkMinISR(rillog.ErrNotEnoughReplicas); err != nil {
			return false, err
		}
		committed, err := p.mayAcknowledge(Appended{Next: end})
		return committed && (p.tracker == nil || p.tracker.confirmed(read.probe)), err
	})
}

// KeyCheck is how far a topic's records were found fit for a table. It is wiring, and may change.
type KeyCheck struct {
	// Next is where to go on from, and End where the log ends.
	Next, End int64
	// Table is the setting in force here, since before End was read.
	Table topicconfig.TableMode
}

// keyCheckBytes is about how much of the log one CheckKeys reads.
const keyCheckBytes = 16 << 20

// CheckKeys reads on from an offset, and fails with rillog.ErrInvalidRecord at a record that a
// table of so many partitions would refuse for its key. It leaves out aborted records, and stops at an open transaction.
func (p *Replica) CheckKeys(ctx context.Context, from int64, partitions int32) (KeyCheck, error) {
	offsets, cfg, _, err := p.asLeader(AnyEpoch)
	if err != nil {
		return KeyCheck{}, err
	}
	view := p.stableView()
	c := KeyCheck{Next: min(max(from, view.Start), view.End), End: offsets.End, Table: cfg.Table}
	for size := 0; c.Next < view.readable && size < keyCheckBytes && cfg.Table != topicconfig.IsTable; {
		batches, aborted, err := p.readStable(ctx, view, c.Next, 1<<20)
		if errors.Is(err, rillog.ErrOffsetOutOfRange) || err == nil && len(batches) == 0 {
			break // the log's bounds have moved, and the next call goes by the new ones
		}
		if err != nil {
			return c, p.checkDamage(err)
		}
		for b := range batch.All(batches) {
			if _, gone := aborted.holding(b); !gone && !b.Control() {
				if err := p.checkKeys(ctx, b, c.Next, partitions); err != nil {
					return c, fmt.Errorf("%v, in the batch at offset %d: %w", p.name, b.BaseOffset(), err)
				}
			}
			c.Next = b.NextOffset()
		}
		size += len(batches)
	}
	return c, nil
}
