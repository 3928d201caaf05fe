// Package metadata describes a cluster: the image that the controller gives to
// each broker, the view that holds it with the broker's membership, and the keys
// and values that the controller stores in the coordinator.
//
// It is wiring between a broker's parts, and may change.
package metadata
