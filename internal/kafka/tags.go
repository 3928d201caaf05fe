package kafka

// UnknownProducerTag marks a partition of a Produce response whose leader does not know the producer.
// The error code there may only make Kafka's clients retry, while ours numbers its batches afresh.
const UnknownProducerTag = 10000
