// Package metadata describes a cluster: the image that the controller gives to
// each broker, and the keys and values that it stores in the coordinator.
//
// It is wiring between a broker's parts, and may change.
package metadata
