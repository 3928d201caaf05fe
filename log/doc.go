// Package log stores append-only logs of records, in segment files of Kafka's
// format. It is the broker's storage, and works alone as a write-ahead log.
//
// A [Store] is a directory of logs that share one journal, so concurrent appends
// to any number of them share one sync. A record is never lost once
// [Log.Append] has returned, and damage is reported as [rillog.ErrCorrupt],
// never served.
//
// What only a broker needs says that it is wiring, and may change: the state that a replica
// keeps with its log, the scrub, and the parts of verify, repair, backup and restore.
//
// A context ends any wait for a sync. It does not interrupt a single read or
// write system call. A change whose context ends after it began still completes,
// and is reported as [rillog.ErrOutcomeUnknown].
package log
