package log

import "context"

// Hooks connect a log to state that is derived from it. They must be quick,
// and may call only the methods of the Log that take no context.
// It is wiring, and may change.
type Hooks struct {
	// Synced is called after each commit that the log took part in, good or bad.
	Synced func()
	// Summarize returns a digest of the records below end. The log stores it
	// now and then, and always before it deletes or compacts records.
	Summarize func() (summary []byte, end int64)
	// SummarizeBelow returns what is still known of the records below the log's start, or nil.
	// A cut stores it in place of a summary that is lost with the records cut.
	SummarizeBelow func(start int64) []byte
	// Aborted tells the index by key whether to leave out b, a batch of a transaction. It fails while
	// that is open. Unlike the others it may take time, and read the log. Without it all are indexed.
	Aborted func(ctx context.Context, b []byte) (bool, error)
}
