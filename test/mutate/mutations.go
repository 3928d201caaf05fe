package main

const jobsDir = "broker/internal/jobs/"

// Anchors are as short as they can be, so that they outlast changes to the code around them.
var mutations = []mutation{
	// Storage
	{
		name: "sync-before-ack", rule: "A commit of the journal is synced before its writes are acknowledged.",
		needs: "blackouts,power-all", seeds: []int{66, 12},
		edits: []edit{ // each commit syncs only the one before it
			{"log/overwrite.go", "return true, f.Sync()", "return true, nil"},
			{"log/overwrite.go", "if _, err := f.WriteAt(p, at);", "if err := f.Sync(); err != nil {\nreturn true, err\n}\nif _, err := f.WriteAt(p, at);"},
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

	// Shared commits
	{
		name: "hold-for-manifest", rule: "A batch reaches its file only after the manifest with its epoch and segment is durable.",
		dir: "log", test: "TestWritesThatShareACommitKeepTheirOrderThroughAFaultAtEveryCall",
		edits: []edit{{"log/manifest_commit.go", "l.holdUntil(r)", "_ = r"}},
	},
	{
		name: "hold-for-barrier", rule: "A batch reaches its file only after what its barrier covers is durable.",
		dir: "log", test: "TestWritesThatShareACommitKeepTheirOrderThroughAFaultAtEveryCall",
		edits: []edit{{"log/write.go", "l.holdUntil(after.round)", ""}},
	},
	{
		name: "hold-direct-write", rule: "A batch that goes straight to its segment waits for what it follows.",
		dir: "log", test: "TestWritesThatShareACommitKeepTheirOrderThroughAFaultAtEveryCall",
		edits: []edit{{"log/write.go", " && (!l.goesDirect(w) || !l.held())", ""}},
	},
	{
		name: "hold-checkpoint", rule: "A checkpoint stores no batch without what it follows.",
		dir: "log", test: "TestACheckpointStoresNoWriteWithoutWhatItFollows",
		edits: []edit{{"log/write.go", "func (l *Log) flushTail() error {", "func (l *Log) flushTail() error {\nl.holds = nil"}},
	},
	{
		name: "barrier-alone", rule: "Only an append that this journal alone commits has a barrier.",
		dir: "partition", test: "TestOnlyAPartitionThatIsAloneInTheJournalWritesAheadOfABarrier",
		edits: []edit{{"partition/ordering.go", "!role.alone() || role.LeaderEpoch", "role.LeaderEpoch"}},
	},
	{
		name: "barrier-followers", rule: "A write that others can see before its sync waits for its barrier.",
		dir: "partition", test: "TestOnlyAPartitionThatIsAloneInTheJournalWritesAheadOfABarrier",
		edits: []edit{{"partition/ordering.go", "return after.Wait(ctx)", "return nil"}},
	},
	{
		name: "barrier-new-replica", rule: "A partition syncs what it wrote after barriers before it gets a follower.",
		dir: "partition", test: "TestAPartitionGetsNoFollowerAheadOfItsBarriers",
		edits: []edit{{"partition/ordering.go", "return p.log.Sync(ctx)", "return nil"}},
	},
	{
		name: "records-after-joining", rule: "A transaction's records are not stored before their partition has joined it.",
		dir: "broker/internal/txn/integration", test: "TestNothingOfATransactionReachesASegmentBeforeItsState",
		edits: []edit{{"broker/internal/api/produce.go", ", After: w.after", ""}},
	},
	{
		name: "markers-after-decision", rule: "A transaction's markers are not stored before its decision.",
		dir: "broker/internal/txn/integration", test: "TestNothingOfATransactionReachesASegmentBeforeItsState",
		edits: []edit{{"broker/internal/txn/shared_commits.go", "d.After, d.LeaderEpoch = after,", "d.LeaderEpoch ="}},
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
		name: "stale-generation", rule: "A classic group refuses a member's commit from an earlier generation.",
		needs: "classic-protocol,late-commits", seeds: []int{11},
		edits: []edit{{"broker/internal/group/offsets.go", "g.verify(c)", "g.identify(c.Identity)"}},
	},
	{
		name: "stale-epoch", rule: "A group on the consumer protocol refuses a commit from an earlier epoch for a partition that has moved since.",
		needs: "consumer-protocol,late-commits", seeds: []int{8, 22},
		edits: []edit{{"broker/internal/group/consumer_heartbeat.go", "case !stale:", "case !stale || true:"}},
	},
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
		edits: []edit{{"broker/internal/txn/machine.go", "m.startMarking(t, e.partitions)", ""}},
	},

	// Streams
	{
		name: "store-rollback", rule: "A store's changes are undone when their transaction aborts.",
		needs: "totals", seeds: []int{12},
		edits: []edit{{"consumer/stream/store_partition.go", "p.set(u.entry, u.oldData, u.wasPresent)", "_ = u"}},
	},
	{
		name: "store-reload", rule: "A store is loaded again if its changelog has grown without it.",
		needs: "totals", seeds: []int{99},
		edits: []edit{{"consumer/stream/state.go", "case barrier == part.end:", "case part.end != unloaded:"}},
	},

	// Tables
	{
		name: "version-check", rule: "An append is written only if its key is at the version expected.",
		needs: "tables", seeds: []int{3},
		edits: []edit{{"partition/table.go", "c.Version == s.version ||", "c.Version != 0 ||"}},
	},
	{
		name: "absent-check", rule: "An append that expects no record is refused if its key has one.",
		needs: "tables", seeds: []int{3},
		edits: []edit{{"partition/table.go", "c.Version == 0 && !s.hasValue", "c.Version == 0"}},
	},
	{
		name: "retry-before-condition", rule: "A retry is known for one before its condition is looked at.",
		needs: "tables", seeds: []int{3},
		edits: []edit{{"partition/append.go", "earlier == nil && (cfg.Table", "(cfg.Table"}},
	},
	{
		name: "leader-confirmation", rule: "A leader answers a read by key only once its ISR has confirmed that it still leads.",
		dir: "consumer/table", test: "TestAReplacedLeaderAnswersNoReadAndNoConflict",
		edits: []edit{{"partition/table_read.go", "p.tracker.confirmed(read.probe)", "true"}},
	},
	{
		name: "committed-read", rule: "A read by key is answered only once what it saw is committed.",
		dir: "consumer/table", test: "TestAReadAndAConflictWaitForTheSyncOfWhatTheySaw",
		edits: []edit{{"partition/table_read.go", "Appended{Next: end}", "Appended{}"}},
	},

	// The queue
	{
		name: "lease-fence", rule: "An outcome counts only while its lease lasts, so one that is sent again does nothing.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{
			{jobsDir + "outcomes.go", "l := s.leases[o.Lease]", "l := s.granted[o.Lease]"},
			{jobsDir + "sessions.go", "leases map[int64]*lease\n", "leases, granted map[int64]*lease\n"},
			{jobsDir + "sessions.go", "&session{id: id,", "&session{id: id, granted: map[int64]*lease{},"},
			{jobsDir + "leases.go", "m.countLease(l, +1)", "m.countLease(l, +1)\ns.granted[token] = l"},
		},
	},
	{
		name: "queue-confirmation", rule: "A queue answers from memory only once its ISR has confirmed that it still leads.",
		dir: "consumer/queue", test: "TestAReplacedLeaderAnswersNothingFromMemory",
		edits: []edit{{jobsDir + "confirm.go", "if !d.unconfirmed {", "if true {"}},
	},
	{
		name: "session-fence", rule: "A worker whose session has ended cannot end the jobs that it had.",
		needs: "jobs", seeds: []int{125},
		edits: []edit{
			{jobsDir + "outcomes.go", "l := s.leases[o.Lease]", "l := s.leases[o.Lease]\nif l == nil {\nl = s.taken[o.Lease]\ndelete(s.taken, o.Lease)\n}"},
			{jobsDir + "sessions.go", "leases map[int64]*lease\n", "leases, taken map[int64]*lease\n"},
			{jobsDir + "sessions.go", "&session{id: id,", "&session{id: id, taken: map[int64]*lease{},"},
			{jobsDir + "sessions.go", "j := m.takeBack(", "s.taken[l.token] = l\nj := m.takeBack("},
			{jobsDir + "sessions.go", "d.add(unset(sessionSetting, s.name()))\n\treturn", "if keep {\ns.expired, s.Run, s.deadline = false, 0, m.now.Mono.Add(30*time.Second)\n} else {\nd.add(unset(sessionSetting, s.name()))\n}\nreturn"},
			{jobsDir + "sessions.go", "if s.expired && len(s.leases) > 0", "keep := s.expired && len(s.leases) > 0\nif false"},
		},
	},
	{
		name: "unique-key", rule: "A job is refused while another has its unique key.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{{jobsDir + "enqueue.go", `noJob); id != ""`, "noJob); false"}},
	},
	{
		name: "enqueue-receipt", rule: "An enqueue that is sent again is answered from its receipt.",
		needs: "jobs", seeds: []int{8},
		edits: []edit{{jobsDir + "enqueue.go", "receipt.Serial < req.Serial", "receipt.Serial <= req.Serial"}},
	},
	{
		name: "committed-round", rule: "A forwarder does not send again a round of follow-ups that was committed.",
		needs: "jobs", seeds: []int{12},
		edits: []edit{{jobsDir + "forwarder.go", "last == open", "last == open && false"}},
	},
	{
		name: "aborted-round", rule: "A forwarder sends again a round of follow-ups that was not committed.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{{jobsDir + "forwarder.go", "last == open", "last == open || true"}},
	},
	{
		name: "key-order", rule: "A job waits until the one before it of its key has ended.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{{jobsDir + "table.go", "!t.claim(e) {", "!t.claim(e) && false {"}},
	},
	{
		name: "running-limit", rule: "No more jobs run at once than Limits.Running.",
		needs: "jobs", seeds: []int{1},
		edits: []edit{{jobsDir + "leases.go", "limits.Running-len(m.leases)", "limits.Running+1-len(m.leases)"}},
	},
	{
		name: "rate-limit", rule: "No more jobs start in a second than Limits.PerSecond.",
		needs: "jobs", seeds: []int{13},
		edits: []edit{{jobsDir + "leases.go", "float64(perSecond - spare)", "float64(2 * perSecond)"}},
	},
}
