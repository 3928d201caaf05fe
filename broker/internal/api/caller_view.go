package api

import (
	"fmt"
	"slices"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition"
)

// errNotJoined has the code on which every client asks again.
var errNotJoined = fmt.Errorf("%w: the broker has not joined its cluster yet", rillog.ErrLeaderNotAvailable)

// joined reports whether the image came from a controller. Until then, what it lacks may well exist.
func joined(image *metadata.Image) bool { return image.ControllerID != metadata.NoBroker }

// unknownOrNotJoined returns unknown for something that the image lacks, unless the broker has not joined yet.
func unknownOrNotJoined(image *metadata.Image, unknown error) error {
	if !joined(image) {
		return errNotJoined
	}
	return unknown
}

// callerView is the metadata as one caller sees it: only the brokers that it can dial.
type callerView struct {
	*metadata.Image
	// brokers leaves out, for a caller over TCP, those without a listener.
	brokers    []metadata.Broker
	controller int32
	// cache is nil for a caller that owns its responses.
	cache *partitionCache
}

func (a Admin) viewFor(from wire.Caller) callerView {
	image := a.View.Image()
	s := callerView{Image: image, brokers: image.Brokers, controller: image.ControllerID}
	if from.Host != "" {
		s.brokers = slices.DeleteFunc(slices.Clone(s.brokers), func(b metadata.Broker) bool { return b.Port == 0 })
		s.cache = a.cache
	}
	// Every broker forwards to the controller, so this one is named if the caller cannot dial that.
	if !s.canDial(s.controller) && s.canDial(a.BrokerID) {
		s.controller = a.BrokerID
	}
	return s
}

func (s callerView) canDial(id int32) bool {
	return slices.ContainsFunc(s.brokers, func(b metadata.Broker) bool { return b.ID == id })
}

func (s callerView) leader(p partition.State) int32 {
	if !s.canDial(p.Leader) {
		return metadata.NoBroker
	}
	return p.Leader
}

func (s callerView) offline(p partition.State) []int32 {
	var ids []int32
	for _, id := range p.Replicas {
		if !s.canDial(id) {
			ids = append(ids, id)
		}
	}
	return ids
}
