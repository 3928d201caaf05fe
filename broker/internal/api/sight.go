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

// absent is the answer about something that the image lacks.
func absent(image *metadata.Image, unknown error) error {
	if !joined(image) {
		return errNotJoined
	}
	return unknown
}

// sight is the cluster as one caller can use it.
type sight struct {
	*metadata.Image
	// brokers leaves out, for a caller over TCP, those without a listener.
	brokers    []metadata.Broker
	controller int32
}

func (a Admin) sightOf(from wire.Caller) sight {
	image := a.View.Image()
	s := sight{image, image.Brokers, image.ControllerID}
	if from.Host != "" {
		s.brokers = slices.DeleteFunc(slices.Clone(s.brokers), func(b metadata.Broker) bool { return b.Port == 0 })
	}
	// Every broker forwards, so this one stands in for a controller that cannot be dialled.
	if !s.reaches(s.controller) && s.reaches(a.BrokerID) {
		s.controller = a.BrokerID
	}
	return s
}

func (s sight) reaches(id int32) bool {
	return slices.ContainsFunc(s.brokers, func(b metadata.Broker) bool { return b.ID == id })
}

func (s sight) leader(p partition.State) int32 {
	if !s.reaches(p.Leader) {
		return metadata.NoBroker
	}
	return p.Leader
}

func (s sight) offline(p partition.State) []int32 {
	var ids []int32
	for _, id := range p.Replicas {
		if !s.reaches(id) {
			ids = append(ids, id)
		}
	}
	return ids
}
