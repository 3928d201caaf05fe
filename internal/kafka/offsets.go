package kafka

// The timestamps that Kafka gives a meaning.
const (
	LookupEnd             = -1
	LookupStart           = -2
	LookupLatestTimestamp = -3
)
