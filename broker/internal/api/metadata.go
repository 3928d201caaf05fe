package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

// maxAutoCreations bounds the work of one request. A client that names more new
// topics is told to ask again.
const maxAutoCreations = 100

// autoCreateWait is short, since the connection's other requests wait too, and the client asks again.
const autoCreateWait = 5 * time.Second

func (a Admin) metadata(ctx context.Context, from wire.Caller, req *kmsg.MetadataRequest) rillog.Reply {
	all, ready := req.Topics == nil || len(req.Topics) == 0 && req.Version == 0, joined(a.View.Image())
	if all && !ready { // the reply has no error of its own, and an empty one would say that there are no topics
		return refuse(errNotJoined)
	}
	var refs []controller.TopicRef
	for t := range eachOnce(req.Topics, metadataRef) {
		refs = append(refs, metadataRef(t))
	}
	var refusals map[string]error
	// Before version 4 a request cannot decline.
	if ready && a.AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4) {
		refusals = a.autoCreate(ctx, from, refs)
	}

	view := a.viewFor(from)
	resp := kmsg.NewPtrMetadataResponse()
	resp.Version, resp.ControllerID = req.Version, view.controller
	if view.ClusterID != "" {
		resp.ClusterID = new(view.ClusterID)
	}
	for _, b := range view.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
	}
	if all {
		for _, t := range view.Topics() {
			resp.Topics = append(resp.Topics, view.topicMetadata(t, req.Version))
		}
	}
	for _, ref := range refs {
		resp.Topics = append(resp.Topics, view.askedMetadata(ref, refusals[ref.Name], req.Version))
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations
	}
	if req.IncludeTopicAuthorizedOperations {
		for i := range resp.Topics {
			resp.Topics[i].AuthorizedOperations = topicOperations
		}
	}
	return answer(resp)
}

// metadataRef prefers the id, as Kafka does.
func metadataRef(t kmsg.MetadataRequestTopic) controller.TopicRef {
	if t.TopicID != [16]byte{} {
		return controller.TopicRef{ID: t.TopicID}
	}
	return topicRef(t.Topic, t.TopicID)
}

// autoCreate returns, for each topic that it did not create, what to tell the client.
func (a Admin) autoCreate(ctx context.Context, from wire.Caller, refs []controller.TopicRef) map[string]error {
	refusals, tried := map[string]error{}, 0
	ctx, cancel := context.WithTimeout(ctx, autoCreateWait)
	defer cancel()
	for _, ref := range refs {
		if a.View.Image().Topic(ref.Name) != nil || kafka.CheckTopicName(ref.Name) != nil {
			continue
		}
		if from.AuthorizeCreate != nil {
			if refusals[ref.Name] = from.AuthorizeCreate(ref.Name); refusals[ref.Name] != nil {
				continue
			}
		}
		var err error
		switch tried++; {
		case tried > maxAutoCreations:
			err = rillog.ErrLeaderNotAvailable
		case ref.Name == kafka.OffsetsTopic:
			_, err = controller.OpEnsureInternalTopic.Call(ctx, a.Controller, ref.Name)
		default:
			_, err = controller.OpCreateTopic.Call(ctx, a.Controller, controller.NewTopic{Name: ref.Name, Partitions: controller.Default, ReplicationFactor: controller.Default})
		}
		// This is the code on which every client asks again.
		if errors.Is(err, rillog.ErrTopicExists) || errcode.Retriable(err) && !errors.Is(err, rillog.ErrStorage) || errors.Is(err, rillog.ErrOutcomeUnknown) ||
			errors.Is(err, rillog.ErrClosed) || ctx.Err() != nil {
			err = rillog.ErrLeaderNotAvailable
		}
		refusals[ref.Name] = err
	}
	return refusals
}

func (s callerView) askedMetadata(ref controller.TopicRef, refusal error, version int16) kmsg.MetadataResponseTopic {
	missing := kmsg.NewMetadataResponseTopic()
	if ref.ID != (rillog.TopicID{}) {
		if t := s.TopicByID(ref.ID); t != nil {
			return s.topicMetadata(t, version)
		}
		missing.TopicID, missing.ErrorCode = ref.ID, errcode.Of(unknownOrNotJoined(s.Image, rillog.ErrUnknownTopicID))
		if version < 12 { // the name cannot be null yet
			missing.Topic = new("")
		}
		return missing
	}
	t, err := knownTopic(s.Image, ref.Name)
	if err == nil {
		return s.topicMetadata(t, version)
	}
	if refusal != nil {
		err = refusal
	}
	missing.Topic, missing.ErrorCode, missing.IsInternal = new(ref.Name), errcode.Of(err), kafka.IsInternal(ref.Name)
	return missing
}

func (s callerView) topicMetadata(t *metadata.Topic, version int16) kmsg.MetadataResponseTopic {
	out := kmsg.NewMetadataResponseTopic()
	out.Topic, out.TopicID, out.IsInternal = new(t.Name), t.ID, kafka.IsInternal(t.Name)
	out.Partitions = s.cache.describe(s, t, version)
	return out
}

func rackOf(b metadata.Broker) *string {
	if b.Rack == "" {
		return nil
	}
	return new(b.Rack)
}
