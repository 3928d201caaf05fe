package main

import (
	"slices"
	"strings"
)

// headline picks a row for the short table: the first whose title and peer begin so. That has the smallest values.
type headline struct{ work, title, peer string }

var headlines = []headline{
	{"One goroutine sends, and waits for each sync", "1 durable sender of events", ""},
	{"64 goroutines do", "64 durable senders of events", ""},
	{"The same, while three groups read", "64 durable senders, while three groups follow", ""},
	{"64 send to three replicas", "64 durable senders, three replicas", ""},
	{"Send in bulk, durably", "Durable bulk", ""},
	{"Commit small transactions", "16 goroutines, each committing", ""},
	{"Read a topic", "Reading", ""},
	{"Read one record by its offset", "One record at a random offset", ""},
	{"Get a record to an idle reader", "From a send to its reader", ""},
	{"Enqueue and work jobs", queueRateTitle, "JetStream"},
	{"The same", queueRateTitle, "River on PostgreSQL"},
	{"Read a key of a table", "Table: Get", ""},
	{"Append to a table on a condition", "Table: conditional Append", ""},
	{"Count by key, exactly once", "Exactly-once count", ""},
	{"Open 1 GB after a kill", "Open with 1000 MB stored, after a kill", ""},
	{"Write again after the leader is killed", "SIGKILL of the leader to the next", ""},
	{"Write again after the leader freezes", "SIGSTOP of the leader to the next", ""},
	{"Consume in bulk with a Kafka client", "Over TCP: bulk consume", ""},
}

const summaryHeader = "| Work | Rillog | Against | Times as fast |"

func renderSummary(rows []row) string {
	lines := []string{summaryHeader, "|---|--:|---|--:|"}
	for _, h := range headlines {
		i := slices.IndexFunc(rows, func(r row) bool { return strings.HasPrefix(r.title, h.title) && strings.HasPrefix(r.peer, h.peer) })
		if i >= 0 {
			r := rows[i]
			lines = append(lines, tableLine(h.work, show(median(r.ours), r.unit), r.peer, show(r.gain(median(r.ratios())), "")))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
