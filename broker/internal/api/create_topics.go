package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

func (a Admin) createTopics(ctx context.Context, _ wire.Caller, req *kmsg.CreateTopicsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrCreateTopicsResponse()
	resp.Version = req.Version
	for asked, err := range eachOnce(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		out := kmsg.NewCreateTopicsResponseTopic()
		out.Topic = asked.Topic
		if err == nil {
			err = a.createTopic(ctx, asked, req.ValidateOnly, &out)
		}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}

func (a Admin) createTopic(ctx context.Context, asked kmsg.CreateTopicsRequestTopic, validateOnly bool, out *kmsg.CreateTopicsResponseTopic) error {
	spec := controller.NewTopic{Name: asked.Topic, Partitions: asked.NumPartitions, ReplicationFactor: int32(asked.ReplicationFactor),
		Settings: map[string]string{}, ValidateOnly: validateOnly}
	for _, c := range asked.Configs {
		if c.Value == nil {
			return fmt.Errorf("%w: setting %q has no value", rillog.ErrInvalidConfig, c.Name)
		}
		spec.Settings[c.Name] = *c.Value
	}
	var err error
	if spec.Assignment, err = orderedAssignment(asked.ReplicaAssignment); err != nil {
		return err
	}
	t, err := controller.OpCreateTopic.Call(ctx, a.Controller, spec)
	if err != nil {
		return err
	}
	out.TopicID, out.NumPartitions, out.ReplicationFactor = t.ID, int32(len(t.Partitions)), int16(len(t.Partitions[0].Replicas))
	for _, c := range a.topicSettings(t) {
		out.Configs = append(out.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
	return nil
}

// orderedAssignment returns nil if there is none.
func orderedAssignment(given []kmsg.CreateTopicsRequestTopicReplicaAssignment) ([][]int32, error) {
	if len(given) == 0 {
		return nil, nil
	}
	assignment := make([][]int32, len(given))
	for _, p := range given {
		if p.Partition < 0 || int(p.Partition) >= len(given) || assignment[p.Partition] != nil {
			return nil, fmt.Errorf("%w: partitions must be numbered from 0 to %d, each once", rillog.ErrInvalidReplicaAssignment, len(given)-1)
		}
		assignment[p.Partition] = append([]int32{}, p.Replicas...)
	}
	return assignment, nil
}
