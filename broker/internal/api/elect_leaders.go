package api

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

// The kinds of election.
const preferredElection, uncleanElection = 0, 1

// electLeaders covers every partition that needs it if the request's topics are null.
func (a Admin) electLeaders(ctx context.Context, _ wire.Caller, req *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	election := controller.Election{Unclean: req.ElectionType == uncleanElection, All: req.Topics == nil}
	var named []rillog.TopicPartition
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named = append(named, rillog.TopicPartition{Topic: t.Topic, Partition: p})
		}
	}
	for tp := range eachOnce(named, func(tp rillog.TopicPartition) rillog.TopicPartition { return tp }) {
		election.Partitions = append(election.Partitions, tp)
	}

	var outcomes []controller.PartitionResult
	var err error
	switch req.ElectionType {
	case preferredElection, uncleanElection:
	case kafka.ChosenLeaderElection:
		election.Leader, err = a.chosenLeader(req)
	default:
		err = fmt.Errorf("%w: unknown kind of election %d", rillog.ErrInvalidRequest, req.ElectionType)
	}
	if err == nil {
		outcomes, err = controller.OpElectLeaders.Call(ctx, a.Controller, election)
	}
	if err != nil { // version 0 has no error of its own
		outcomes = nil
		for _, tp := range election.Partitions {
			outcomes = append(outcomes, controller.ResultOf(tp, err))
		}
	}

	resp := kmsg.NewPtrElectLeadersResponse()
	resp.Version, resp.ErrorCode = req.Version, errcode.Of(err)
	for _, run := range outcomesByTopic(outcomes) {
		out := kmsg.ElectLeadersResponseTopic{Topic: run[0].Topic}
		for _, o := range run {
			out.Partitions = append(out.Partitions, kmsg.ElectLeadersResponseTopicPartition{Partition: o.Partition, ErrorCode: o.Code, ErrorMessage: messageOf(o)})
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (a Admin) chosenLeader(req *kmsg.ElectLeadersRequest) (leader *int32, err error) {
	req.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == kafka.ChosenLeaderTag && len(field) == 4 {
			leader = new(int32(binary.BigEndian.Uint32(field)))
		}
	})
	switch image := a.View.Image(); {
	case leader == nil || req.Topics == nil:
		return nil, fmt.Errorf("%w: the election must name a leader and its partitions", rillog.ErrInvalidRequest)
	case !joined(image):
		return nil, errNotJoined
	default:
		return leader, image.Level.Require(metadata.Level2, "choosing a leader")
	}
}

func messageOf(o controller.PartitionResult) *string {
	if o.Code == 0 {
		return nil
	}
	return &o.Message
}

// outcomesByTopic keeps the order in which topics first appear.
func outcomesByTopic(outcomes []controller.PartitionResult) [][]controller.PartitionResult {
	var runs [][]controller.PartitionResult
	index := map[string]int{}
	for _, o := range outcomes {
		i, seen := index[o.Topic]
		if !seen {
			i, index[o.Topic], runs = len(runs), len(runs), append(runs, nil)
		}
		runs[i] = append(runs[i], o)
	}
	return runs
}
