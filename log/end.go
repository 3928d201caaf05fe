package log

import "slices"

// End is a replica's answer when the controller looks for the best log,
// because no replica is known to be complete.
// It is wiring, and may change.
type End struct {
	// LastEpoch is the leader epoch of the last batch, or -1.
	LastEpoch int32 `json:"LastEpoch"`
	End       int64 `json:"End"`
	// Epochs has the latest epochs, up to MaxEndEpochs, in which the log has records, oldest first.
	Epochs []EpochStart `json:"Epochs,omitempty"`
	// Damaged says that the log cannot be served as it is. Its end is as far as it ever reached.
	Damaged bool `json:"Damaged"`
	// Closed says that the log is not open. Unless it is also damaged that may pass, and its end is not known.
	Closed bool `json:"Closed"`
}

// MaxEndEpochs bounds the history in an End.
const MaxEndEpochs = 64

// EpochStart is the first offset that was written in a leader epoch.
type EpochStart struct {
	Epoch  int32 `json:"Epoch"`
	Offset int64 `json:"Offset"`
}

// Continues reports whether other is a prefix of l. One that ends before l's history begins counts as such.
func (l End) Continues(other End) bool {
	if other.End > l.End || other.LastEpoch > l.LastEpoch {
		return false
	}
	for _, e := range slices.Backward(l.Epochs) {
		if e.Offset < other.End {
			return other.LastEpoch < 0 || e.Epoch == other.LastEpoch
		}
	}
	return true
}

// SyncedEnd says how far a log that cannot be opened had been synced. It does not touch the disk.
// It is wiring, and may change.
func (s *Store) SyncedEnd(name string) End {
	l := s.find(name)
	if l == nil {
		return End{LastEpoch: -1}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(max(l.m.end(), l.m.syncedEnd))
}

// End says where the log ends, and in which epochs it came there.
func (l *Log) End() End {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.m.historyTo(l.m.end())
}

func (m *manifest) historyTo(end int64) End {
	h := End{LastEpoch: epochAt(m.epochs, end-1), End: end}
	written := epochIndex(m.epochs, end-1) + 1
	for _, e := range m.epochs[max(0, written-MaxEndEpochs):written] {
		h.Epochs = append(h.Epochs, EpochStart{Epoch: int32(e.epoch), Offset: e.offset})
	}
	return h
}
