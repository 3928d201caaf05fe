package metadata

import "time"

// Stats is what the active controller counts. The public controller.Stats explains the fields.
type Stats struct {
	ActiveController int32 `json:"ActiveController"`
	Epoch            int32 `json:"Epoch"`
	Brokers          int   `json:"Brokers"`

	Topics                    int `json:"Topics"`
	Partitions                int `json:"Partitions"`
	OfflinePartitions         int `json:"OfflinePartitions"`
	UnderReplicatedPartitions int `json:"UnderReplicatedPartitions"`
	UnderMinISRPartitions     int `json:"UnderMinISRPartitions"`
	PreferredLeaderImbalance  int `json:"PreferredLeaderImbalance"`
	ReassigningPartitions     int `json:"ReassigningPartitions"`
	TopicsToDelete            int `json:"TopicsToDelete"`
	ReplicasToDelete          int `json:"ReplicasToDelete"`
	IneligibleTopics          int `json:"IneligibleTopics"`
	IneligibleReplicas        int `json:"IneligibleReplicas"`

	LeaderElections  int64 `json:"LeaderElections"`
	UncleanElections int64 `json:"UncleanElections"`
	ISRShrinks       int64 `json:"ISRShrinks"`
	ISRExpansions    int64 `json:"ISRExpansions"`

	QueuedEvents int          `json:"QueuedEvents"`
	Events       []EventStats `json:"Events"`
}

// EventStats times one kind of event.
type EventStats struct {
	Name            string        `json:"Name"`
	Count           int64         `json:"Count"`
	QueueTime       time.Duration `json:"QueueTime"`
	MaxQueueTime    time.Duration `json:"MaxQueueTime"`
	HandlingTime    time.Duration `json:"HandlingTime"`
	MaxHandlingTime time.Duration `json:"MaxHandlingTime"`
}
