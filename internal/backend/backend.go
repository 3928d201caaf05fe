// Package backend lets Rillog's own coordinators tell a broker what the
// Coordinator interface does not, without adding to their APIs.
package backend

import (
	"github.com/rillog/rillog/internal/rescue"
	"github.com/rillog/rillog/internal/wire"
)

// Traits describes one coordinator. The zero value is that of a user's own.
type Traits struct {
	// Name is "watch", "raft" or "zookeeper".
	Name string
	// AwaitsPeers says that Join may wait for other processes to start, so
	// broker.Open must not wait for Join.
	AwaitsPeers bool
	// Switchboard joins the brokers in this process that share the backend. It may be nil.
	Switchboard *wire.LocalNetwork
	// Files is set by a coordinator that is not a rescue.Tree, and has files of its own.
	Files rescue.Coordinator
	// TellData is set by a coordinator whose nodes form a cluster among themselves, before any broker joins.
	TellData func(BrokerData)
}

// IdentityFile is in the data directory of a broker that has been in a cluster.
const IdentityFile = "broker.properties"

// BrokerData is what a coordinator has been told of its broker's data directory.
type BrokerData int32

// A broker tells BrokerOpening as soon as it has the coordinator, and then one of the last two.
const (
	NoBroker BrokerData = iota
	BrokerOpening
	NoData
	HasData
)

// Tell passes data on, if the coordinator wants to know.
func (t Traits) Tell(data BrokerData) {
	if t.TellData != nil {
		t.TellData(data)
	}
}

// Seal gives its traits to the coordinator that embeds it. Embed it through an
// unexported alias.
type Seal struct{ t Traits }

// NewSeal wraps t.
func NewSeal(t Traits) Seal { return Seal{t} }

func (s Seal) traits() Traits { return s.t }

// Of opens the seal of a coordinator, if it has one.
func Of[C any](coordinator C) Traits {
	if sealed, ok := any(coordinator).(interface{ traits() Traits }); ok {
		return sealed.traits()
	}
	return Traits{}
}
