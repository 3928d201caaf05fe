// Package replica holds the replicas on one broker. It gives them the roles that the
// controller assigns, copies them from and to other brokers, serves fetches, replaces
// those that are damaged, and runs their retention and compaction.
//
// An application that wires its own broker starts a [Manager] on its store, and hands it to package broker:
//
//	replicas, err := replica.Start(store, replica.Config{})
//
// [Start], [Config] and [Manager.Close] are for applications. All else serves
// package broker. It is wiring, and may change.
package replica
