package auth

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// A client that may not describe a topic gets the same answers whether it exists or not.
func topicRules() []rule {
	return []rule{
		on(13, describeMetadata), on(0, describeTopicPartitions), on(7, createTopics), on(6, deleteTopics), on(3, createPartitions),
		on(4, describeSettings), on(2, alterSettings), on(1, alterSettingsIncrementally),
	}
}

func (c *call) needToCreate(name string) error {
	if c.mayOnCluster(create) {
		return nil
	}
	return c.need(create, topic, name)
}

func describeMetadata(c *call, req *kmsg.MetadataRequest) rillog.Reply {
	if c.unlimited {
		return c.forward()
	}
	c.from.AuthorizeCreate = func(name string) error {
		if err := c.need(describe, topic, name); err != nil {
			return err
		}
		return c.needToCreate(name)
	}
	// Topics that are asked for by name are refused before the handler tells the existing from the rest.
	byID, listing := map[[16]byte]bool{}, req.Topics == nil || len(req.Topics) == 0 && req.Version == 0
	var refused []kmsg.MetadataResponseTopic
	refuse := func(name *string, id [16]byte) {
		out := kmsg.NewMetadataResponseTopic()
		out.Topic, out.TopicID, out.ErrorCode = name, id, errcode.Of(rillog.ErrTopicAuthorizationFailed)
		refused = append(refused, out)
	}
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool {
		if t.TopicID != [16]byte{} {
			byID[t.TopicID] = true
		} else if t.Topic != nil && c.need(describe, topic, *t.Topic) != nil {
			refuse(t.Topic, t.TopicID)
			return true
		}
		return false
	})
	emptied := !listing && len(req.Topics) == 0 // which version 0 takes for all
	return editResponse(c.forward(), func(resp *kmsg.MetadataResponse) {
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool {
			hidden := t.TopicID != [16]byte{} && t.ErrorCode == 0 && !c.may(describe, topic, *t.Topic)
			if hidden && byID[t.TopicID] && req.Version >= 12 {
				refuse(nil, t.TopicID)
			} else if hidden && byID[t.TopicID] { // the name cannot be null yet
				refuse(new(""), t.TopicID)
			}
			return hidden || emptied
		})
		for i, t := range resp.Topics {
			if t.Topic != nil {
				resp.Topics[i].AuthorizedOperations = c.filterOperations(t.AuthorizedOperations, topic, *t.Topic)
			}
		}
		resp.Topics = append(resp.Topics, refused...)
		if req.IncludeClusterAuthorizedOperations {
			resp.AuthorizedOperations = c.filterClusterOperations(resp.AuthorizedOperations)
		}
	})
}

func (c *call) filterClusterOperations(operations int32) int32 {
	if !c.mayOnCluster(describe) {
		return 0
	}
	return c.filterOperations(operations, cluster, clusterName)
}

// describeTopicPartitions names the topics itself, since the cursor of a full listing could name a hidden one.
func describeTopicPartitions(c *call, req *kmsg.DescribeTopicPartitionsRequest) rillog.Reply {
	type asked = kmsg.DescribeTopicPartitionsRequestTopic
	if c.unlimited {
		return c.forward()
	}
	if len(req.Topics) == 0 {
		for _, t := range c.image.Topics() {
			if c.may(describe, topic, t.Name) {
				req.Topics = append(req.Topics, asked{Topic: t.Name})
			}
		}
	}
	if at := req.Cursor; at != nil {
		req.Topics = slices.DeleteFunc(req.Topics, func(t asked) bool { return t.Topic < at.Topic })
		if !c.may(describe, topic, at.Topic) || !slices.ContainsFunc(req.Topics, func(t asked) bool { return t.Topic == at.Topic }) {
			req.Cursor = nil
		}
	}
	if len(req.Topics) == 0 {
		return c.answer(req.ResponseKind())
	}
	reply := filterItems(c, &req.Topics, func(t asked) error { return c.need(describe, topic, t.Topic) },
		func(resp *kmsg.DescribeTopicPartitionsResponse, t asked, code int16) {
			out := kmsg.NewDescribeTopicPartitionsResponseTopic()
			out.Topic, out.ErrorCode = &t.Topic, code
			resp.Topics = append(resp.Topics, out)
		})
	return editResponse(reply, func(resp *kmsg.DescribeTopicPartitionsResponse) {
		for i, t := range resp.Topics {
			resp.Topics[i].AuthorizedOperations = c.filterOperations(t.AuthorizedOperations, topic, *t.Topic)
		}
	})
}

func createTopics(c *call, req *kmsg.CreateTopicsRequest) rillog.Reply {
	reply := filterItems(c, &req.Topics, func(t kmsg.CreateTopicsRequestTopic) error { return c.needToCreate(t.Topic) },
		func(resp *kmsg.CreateTopicsResponse, t kmsg.CreateTopicsRequestTopic, code int16) {
			out := kmsg.NewCreateTopicsResponseTopic()
			out.Topic, out.ErrorCode = t.Topic, code
			resp.Topics = append(resp.Topics, out)
		})
	return editResponse(reply, func(resp *kmsg.CreateTopicsResponse) {
		for i := range resp.Topics {
			if t := &resp.Topics[i]; t.ErrorCode == 0 && !c.may(describeConfigs, topic, t.Topic) {
				t.ConfigErrorCode, t.Configs, t.NumPartitions, t.ReplicationFactor = errcode.Of(rillog.ErrTopicAuthorizationFailed), nil, -1, -1
			}
		}
	})
}

func deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) rillog.Reply {
	const firstByID = 6
	if c.unlimited {
		return c.forward()
	}
	if req.Version < firstByID {
		return filterItems(c, &req.TopicNames, func(name string) error { return c.need(remove, topic, name) },
			func(resp *kmsg.DeleteTopicsResponse, name string, code int16) {
				resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: code})
			})
	}
	return filterItems(c, &req.Topics, func(t kmsg.DeleteTopicsRequestTopic) error {
		if t.TopicID == [16]byte{} && t.Topic != nil {
			return c.need(remove, topic, *t.Topic)
		}
		if known := c.image.TopicByID(t.TopicID); known != nil {
			return c.need(remove, topic, known.Name) // the handler refuses an id together with a name
		}
		return rillog.ErrUnknownTopicID
	}, func(resp *kmsg.DeleteTopicsResponse, t kmsg.DeleteTopicsRequestTopic, code int16) {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: code})
	})
}

func createPartitions(c *call, req *kmsg.CreatePartitionsRequest) rillog.Reply {
	return filterItems(c, &req.Topics, func(t kmsg.CreatePartitionsRequestTopic) error { return c.need(alter, topic, t.Topic) },
		func(resp *kmsg.CreatePartitionsResponse, t kmsg.CreatePartitionsRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: code})
		})
}

// needOnSettings counts all settings but a topic's as the cluster's.
func (c *call) needOnSettings(op operation, of kmsg.ConfigResourceType, name string) error {
	if of == kmsg.ConfigResourceTypeTopic {
		return c.need(op, topic, name)
	}
	return c.needOnCluster(op)
}

func describeSettings(c *call, req *kmsg.DescribeConfigsRequest) rillog.Reply {
	type asked = kmsg.DescribeConfigsRequestResource
	return filterItems(c, &req.Resources, func(r asked) error { return c.needOnSettings(describeConfigs, r.ResourceType, r.ResourceName) },
		func(resp *kmsg.DescribeConfigsResponse, r asked, code int16) {
			resp.Resources = append(resp.Resources, kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code})
		})
}

func alterSettings(c *call, req *kmsg.AlterConfigsRequest) rillog.Reply {
	type asked = kmsg.AlterConfigsRequestResource
	return filterItems(c, &req.Resources, func(r asked) error { return c.needOnSettings(alterConfigs, r.ResourceType, r.ResourceName) },
		func(resp *kmsg.AlterConfigsResponse, r asked, code int16) {
			resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code})
		})
}

func alterSettingsIncrementally(c *call, req *kmsg.IncrementalAlterConfigsRequest) rillog.Reply {
	type asked = kmsg.IncrementalAlterConfigsRequestResource
	return filterItems(c, &req.Resources, func(r asked) error { return c.needOnSettings(alterConfigs, r.ResourceType, r.ResourceName) },
		func(resp *kmsg.IncrementalAlterConfigsResponse, r asked, code int16) {
			resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code})
		})
}
