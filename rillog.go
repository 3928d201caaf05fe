// Package rillog holds the words that all of Rillog shares: records, positions,
// connections and errors.
//
// Rillog is a job queue and a Kafka-style log that run inside a Go program. Its packages are:
//
//   - broker opens a data directory, broker/shared does so from several processes, and
//     broker/remote dials a cluster. Each gives a [Conn].
//   - producer writes and consumer reads. On them stand consumer/queue, a job
//     queue, consumer/stream, which processes each record exactly once, and
//     consumer/table, which reads by key and appends on a condition.
//   - controller/admin manages topics, groups and users. A broker's Controller has its methods.
//   - partition shows one replica on a broker in this process.
//   - coordinator/watch, coordinator/raft and coordinator/zookeeper join brokers into a cluster.
//   - broker/brokertest and consumer/queue/queuetest break brokers in tests.
//   - broker/metrics, broker/console and broker/tracing show what brokers and clients do.
//   - log is the storage alone, for use as a write-ahead log.
//
// # Conventions
//
// A zero field of a Config takes its default, which is the safe choice. A New takes
// no context and does no I/O; an Open's context limits only the opening.
//
// Close clients before their Conn. A Close may be given the context whose cancelling
// stopped the program: it then has 5 seconds to flush, commit and unlock. For another
// limit, give it a context of its own. With a deadline that has passed it waits for nothing.
//
// Test errors with errors.Is. A write that fails was not done, unless its error
// matches [ErrOutcomeUnknown].
//
// # Compatibility
//
// A program that follows a release's README, manual and examples keeps working in later
// releases. The changelog gives the upgrade step for each exception. Releases add fields,
// methods and kinds of error, so name the fields in a struct literal. Everything else may
// change, such as the texts of errors and whatever is described as wiring.
package rillog
