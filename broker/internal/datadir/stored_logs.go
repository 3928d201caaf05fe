package datadir

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/log"
)

// StoredLogs answers for a store's logs, open or not, without I/O.
type StoredLogs struct{ Store *log.Store }

// Has reports whether the store has the log of that partition, under that topic id.
func (s StoredLogs) Has(tp rillog.TopicPartition, id rillog.TopicID) bool {
	return s.Store.Owner(tp.String()) == id.String()
}

// HasAny is Has, under any topic id.
func (s StoredLogs) HasAny(tp rillog.TopicPartition) bool {
	return s.Store.Owner(tp.String()) != ""
}

// LastEpoch is the leader epoch of the log's last batch, or -1.
func (s StoredLogs) LastEpoch(tp rillog.TopicPartition, id rillog.TopicID) int32 {
	if !s.Has(tp, id) {
		return -1
	}
	return s.Store.SyncedEnd(tp.String()).LastEpoch
}
