package metrics

// family is one metric. A name that ends in _total is a counter's.
type family struct {
	name, help string
	labels     []string
}

func families() []family {
	topic, request, event, queue := []string{"topic"}, []string{"request"}, []string{"event"}, []string{"queue"}
	return []family{
		{"healthy", "1 unless the broker is closed, refused by its cluster, or its disk has failed, stalled or lost files.", nil},
		{"ready", "1 while the broker is in its cluster and its replicas have their roles.", nil},
		{"problem", "1 while something of this kind keeps the broker from serving in full.", []string{"kind"}},
		{"uptime_seconds", "Time since the broker opened.", nil},
		{"collection_failed", "1 if this scrape lacks some of a source's series.", []string{"source"}},
		{"omitted", "Topics, groups, queues or series of lag left out by the collector's limits.", []string{"kind"}},

		{"records_in_total", "Records that producers wrote.", nil},
		{"bytes_in_total", "Bytes of batches that producers wrote.", nil},
		{"records_out_total", "Records that consumers fetched.", nil},
		{"bytes_out_total", "Bytes of batches that consumers fetched.", nil},
		{"refused_batches_total", "Produced batches that were answered with an error.", nil},
		{"request_duration_seconds", "Time from a request's arrival to its answer, waiting included.", request},
		{"request_failures_total", "Requests that got no response.", request},

		{"replicas", "Replicas on this broker.", nil},
		{"leaders", "Partitions that this broker leads.", nil},
		{"offline_replicas", "Replicas on this broker that could not be opened.", nil},
		{"offline_partitions", "Partitions of the cluster without a leader, as this broker last heard.", nil},
		{"under_replicated_partitions", "Partitions led here with a replica out of sync.", nil},
		{"under_min_isr_partitions", "Partitions led here with too few replicas in sync to commit.", nil},
		{"isr_shrinks_total", "Replicas that left an ISR led here.", nil},
		{"isr_expansions_total", "Replicas that joined an ISR led here.", nil},

		{"log_bytes", "Size of the segments on this broker.", nil},
		{"disk_used_bytes", "Bytes that count against the disk budget.", nil},
		{"disk_budget_bytes", "The disk budget, or 0 if there is none.", nil},
		{"disk_free_bytes", "Room on the file system, or -1 if it is not known.", nil},
		{"disk_full", "1 while writes are refused for lack of room.", nil},
		{"scrub_passes_total", "Passes of the background check.", nil},
		{"scrub_bytes_total", "Bytes that the background check has read.", nil},
		{"damaged", "Partitions and files that failed their last check.", nil},
		{"disk_written_bytes_total", "Bytes written to segments, indexes and the journal.", nil},
		{"sync_duration_seconds", "Time that a sync of a file or directory took.", nil},

		{"topic_records_in_total", "Records that producers wrote to a topic on this broker.", topic},
		{"topic_bytes_in_total", "Bytes of batches that producers wrote to a topic on this broker.", topic},
		{"topic_records_out_total", "Records that consumers fetched from a topic on this broker.", topic},
		{"topic_bytes_out_total", "Bytes of batches that consumers fetched from a topic on this broker.", topic},
		{"topic_log_bytes", "Size of a topic's segments on this broker.", topic},

		{"group_members", "Members of a group that this broker coordinates.", []string{"group"}},
		{"group_info", "1 for the protocol that a group runs on: classic or consumer.", []string{"group", "type"}},
		{"group_lag", "Offsets between a group's commits and the ends of a topic's partitions.", []string{"group", "topic"}},

		{"queue_jobs", "Jobs of a queue that this broker leads.", []string{"queue", "state"}},
		{"queue_oldest_age_seconds", "The longest that a job has been due without ending.", queue},
		{"queue_follow_ups", "Follow-ups that have yet to reach other queues and topics.", queue},
		{"queue_processes", "Calls of Work that serve a queue.", queue},
		{"queue_paused", "1 while the whole queue is paused.", queue},
		{"queue_enqueued_total", "Jobs that were added.", queue},
		{"queue_runs_total", "Runs of jobs that have ended.", []string{"queue", "outcome"}},
		{"queue_dead_letters_total", "Jobs and follow-ups that went to the dead letters.", queue},
		{"queue_wait_seconds", "Time from when a job came due to the start of a run.", queue},
		{"queue_run_seconds", "Time from the start of a run to its outcome.", queue},

		{"controller_active", "1 on the broker that is the controller.", nil},
		{"controller_epoch", "1 for the cluster's first controller, and one higher for each after it.", nil},
		{"controller_brokers", "Live brokers.", nil},
		{"controller_topics", "Topics of the cluster.", nil},
		{"controller_partitions", "Partitions of the cluster.", nil},
		{"controller_offline_partitions", "Partitions without a leader.", nil},
		{"controller_under_replicated_partitions", "Partitions with a replica out of sync.", nil},
		{"controller_under_min_isr_partitions", "Partitions with too few replicas in sync to commit.", nil},
		{"controller_preferred_leader_imbalance", "Partitions that another than their first replica leads.", nil},
		{"controller_reassigning_partitions", "Partitions that are moving.", nil},
		{"controller_topics_to_delete", "Topics that await the deletion of their replicas.", nil},
		{"controller_replicas_to_delete", "Replicas that await deletion.", nil},
		{"controller_topics_ineligible_to_delete", "Topics whose deletion waits for a broker or a retry.", nil},
		{"controller_replicas_ineligible_to_delete", "Replicas whose deletion waits for a broker or a retry.", nil},
		{"controller_leader_elections_total", "Leaders elected in this controller's epoch.", nil},
		{"controller_unclean_elections_total", "Elections of a replica that may lack committed records, in this epoch.", nil},
		{"controller_isr_shrinks_total", "Changes that took a replica out of an ISR, in this epoch.", nil},
		{"controller_isr_expansions_total", "Changes that added a replica to an ISR, in this epoch.", nil},
		{"controller_queued_events", "Events that wait for the controller.", nil},
		{"controller_events_total", "Events that the controller has handled.", event},
		{"controller_event_queue_seconds_total", "Time that those events waited.", event},
		{"controller_event_handling_seconds_total", "Time that those events took.", event},
	}
}
