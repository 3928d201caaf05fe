package controller

import (
	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
)

// Host is the broker that an Engine is attached to. It is wiring, and may change.
type Host struct {
	// Self is this broker. Its Epoch is ignored.
	Self metadata.Broker
	// Protocol is that of the listener, as in coordinator.Member.
	Protocol string
	// ClusterID is that of the cluster the directory belongs to, or empty for a new directory.
	ClusterID string
	// View is where the engine publishes the membership, and this broker's own Peer the images.
	View *metadata.View
	// Reach finds a broker's Peer, this broker's too. After an error it is asked again.
	Reach func(metadata.Broker) (Peer, error)
	// NeedsListeners says that brokers reach each other only over the network. One
	// without a listener must then stay alone, and the others leave it out.
	NeedsListeners bool
	// ExistingData is nil unless the data directory has been part of a cluster.
	ExistingData *ExistingData
	// LastEpoch, if set, gives the leader epoch of the last batch in this broker's log, or -1. It does no I/O.
	LastEpoch func(rillog.TopicPartition, rillog.TopicID) int32
}

// ExistingData keeps a broker that has data from starting a new cluster, which
// would know none of its logs. It is wiring, and may change.
type ExistingData struct {
	// Refusal is the error for being elected by a coordinator that holds no cluster.
	Refusal error
	// Closed is then stored, so that brokers without data do not start a cluster
	// there either. A migration of the real cluster replaces it.
	Closed metadata.ClusterID
}
