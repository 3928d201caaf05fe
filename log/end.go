package log

import "slices"

// End is a replica's answer when the controller looks for the best log,
// because no replica is known to be complete.
type End struct {
	// LastEpoch is the leader epoch of the last batch, or -1.
	LastEpoch int32 `json:"LastEpoch"`
	End       int64 `json:"End"`
	// Epochs has the latest SurveyedEpochs in which the log has records, oldest first.
	Epochs []EpochStart `json:"Epochs,omitempty"`
	// Damaged says that the log cannot be served as it is. Its end is as far as it ever reached.
	Damaged bool `json:"Damaged"`
	// Closed says that the log is not open. Unless it is also damaged that may pass, and its end is not known.
	Closed bool `json:"Closed"`
}

// SurveyedEpochs bounds the history in a LogEnd.
const SurveyedEpochs = 64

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
