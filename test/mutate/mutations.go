package main

// Anchors are as short as they can be, so that they outlast changes to the code around them.
var mutations = []mutation{
	// Storage
	{
		name: "sync-before-ack", rule: "A commit of the journal is synced before its writes are acknowledged.",
		needs: "blackouts,power-all", seeds: []int{12},
		edits: []edit{ // each commit syncs only the one before it
			{"log/internal/journal/journal.go", "return f.Sync()", "return nil"},
			{"log/internal/journal/journal.go", "if _, err := f.WriteAt(frame, at);", "if err := f.Sync(); err != nil {\nreturn err\n}\nif _, err := f.WriteAt(frame, at);"},
		},
	},
	{
		name: "checkpoint-sync", rule: "A checkpoint syncs the segments before it frees the journal.",
		needs: "scrubs,blackouts,power-all", seeds: []int{35},
		edits: []edit{{"log/checkpoint.go", "s.syncFiles(paths)", "s.syncFiles(paths[:0])"}},
	},
	{
		name: "journal-generation", rule: "Replay skips the entries from before a log was cut.",
		needs: "depose,kill-all", seeds: []int{2},
		edits: []edit{{"log/recovery.go", " && l.m.generation == e.generation", ""}},
	},
	{
		name: "read-checksum", rule: "A batch that is read from a segment must match its checksum.",
		needs: "flip", seeds: []int{12},
		edits: []edit{{"log/view.go", "err := b.Verify(); err != nil", "err := error(nil); err != nil"}},
	},
	{
		name: "compaction-aborts", rule: "An aborted record does not replace an earlier one of its key.",
		needs: "transactions", seeds: []int{20, 7},
		edits: []edit{{"log/compact.go", "err != nil || aborted || b.Control()", "err != nil || aborted && false || b.Control()"}},
	},

	// Replication
	{
		name: "epoch-truncation", rule: "A follower cuts its log where its epochs part from the leader's, and not by length.",
		needs: "depose", seeds: []int{1},
		edits: []edit{{"partition/lead.go", "epoch != at.LastEpoch || end < at.End {", "o.End < at.End {"}},
	},
	{
		name: "ack-after-isr", rule: "The high watermark waits for every follower in the ISR.",
		needs: "depose", seeds: []int{1},
		edits: []edit{{"partition/isr.go", "f.inSync || f.proposed || f.joining", "f.proposed || f.joining"}},
	},
	{
		name: "follower-sync", rule: "A follower reports what it has synced, and not what it has fetched.",
		needs: "blackouts,power-mid-sync", seeds: []int{35},
		edits: []edit{
			{"partition/follow.go", "role.Config.Durable() && o.Durable < o.End {", "role.Config.Durable() && o.Durable < o.End {\np.host.store.StartSync()\n} else if false {"},
			{"partition/follow.go", "Synced: o.Durable", "Synced: o.End"},
		},
	},
	{
		name: "min-isr", rule: "Nothing is committed while the ISR is below min.insync.replicas.",
		needs: "cut-followers", seeds: []int{26},
		edits: []edit{{"partition/isr.go", "return members >= t.minISR", "return members >= 1"}},
	},
	{
		name: "isr-catch-up", rule: "A follower joins the ISR only once it holds all that is committed.",
		seeds: []int{1},
		edits: []edit{{"partition/isr_review.go", "f.synced >= max(watermark, t.epochStart)", "f.synced >= 0"}},
	},
	{
		name: "new-leader-watermark", rule: "A new leader gives out no end offset until its high watermark has caught up.",
		needs: "depose", seeds: []int{1},
		edits: []edit{{"partition/watermark.go", "o.HighWatermark < p.trustedFrom", "false"}},
	},

	// The controller
	{
		name: "controller-fencing", rule: "A broker refuses the requests of a controller that has been replaced.",
		needs: "usurp", seeds: []int{25},
		edits: []edit{{"broker/internal/cluster/fence.go", "s.ControllerEpoch < f.last.ControllerEpoch", "false"}},
	},
	{
		name: "clean-election", rule: "Only a member of the ISR or the ELR is elected.",
		needs: "straggler", seeds: []int{16},
		edits: []edit{{"controller/election.go", "keep(s.ELR, in.active)", "keep(s.Replicas, in.active)"}},
	},
	{
		name: "emptied-disk", rule: "A broker that returns with a new disk leaves every ISR and ELR.",
		needs: "empty-disk,straggler", seeds: []int{48, 28},
		edits: []edit{{"controller/brokers.go", "!outdated(p.state, id)", "true"}},
	},

	// Producers
	{
		name: "deduplication", rule: "A batch that is sent again is not written again.",
		seeds: []int{0},
		edits: []edit{{"partition/producers.go", "return new(s), nil", "return nil, nil"}},
	},
	{
		name: "sequence-order", rule: "A batch is refused unless its sequence number comes next.",
		needs: "depose", seeds: []int{10, 1},
		edits: []edit{
			{"partition/producers.go", "from.Sequence != want", "false"},
			// The producer all but never leaves a gap: it sends nothing to a new leader while the old one may answer.
			{"producer/partition.go", "(!part.pipelining || part.inFlightOn != part.leader)", "false"},
		},
	},
	{
		name: "unknown-outcome", rule: "A write that may have been made is never reported as not done.",
		seeds: []int{4},
		edits: []edit{{"producer/outcome.go", "max(b.writeState, a.writeState)", "notWritten"}},
	},

	// Groups
	{
		name: "stable-offsets", rule: "A partition's next owner waits for the offsets in an open transaction.",
		needs: "streams,maroon", seeds: []int{253, 225, 10},
		edits: []edit{{"broker/internal/group/offsets.go", "stable && len(g.pending[tp]) > 0", "false"}},
	},

	// Transactions
	{
		name: "last-stable-offset", rule: "A read-committed fetch ends before the oldest open transaction.",
		needs: "transactions", seeds: []int{1},
		edits: []edit{{"partition/read.go", "r.To = offsets.readable", "r.To = offsets.HighWatermark"}},
	},
	{
		name: "resume-markers", rule: "A new coordinator writes the markers of the transactions that were decided.",
		needs: "transactions,streams", seeds: []int{1}, stalls: true,
		edits: []edit{{"broker/internal/txn/machine.go", "m.startMarking(t)", ""}},
	},

	// The queue
	{
		name: "unfinished-jobs", rule: "A partition's next owner runs the jobs that were started and did not end.",
		needs: "jobs", seeds: []int{1}, stalls: true, // the run waits for the job that was lost
		edits: []edit{{"consumer/queue/book.go", "s.marks = append(s.marks, e.mark)", "if !e.running {\ns.marks = append(s.marks, e.mark)\n}"}},
	},
	{
		name: "key-order", rule: "A job waits until the one before it of its key has ended.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{{"consumer/queue/book.go", " && !e.blocked", ""}},
	},
}
