// Package interop tests Rillog against other Kafka clients and tools, and
// Rillog's clients against Apache Kafka. It is a module of its own, so that
// their dependencies stay out of users' builds.
//
// Run it with .ci/interop, which installs what the tests need. With
// -broker=kafka the tests face Apache Kafka in Rillog's place, which shows
// whether a failure is Rillog's or the test's.
package interop
