package auth

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
)

func groupRules() []rule {
	return []rule{
		on(9, func(c *call, req *kmsg.JoinGroupRequest) rillog.Reply {
			return c.forwardUnless(c.need(read, group, req.Group), func(code int16) kmsg.Response {
				return &kmsg.JoinGroupResponse{ErrorCode: code, Generation: -1, Protocol: new("")}
			})
		}),
		on(5, func(c *call, req *kmsg.SyncGroupRequest) rillog.Reply {
			return c.forwardUnless(c.need(read, group, req.Group), func(code int16) kmsg.Response { return &kmsg.SyncGroupResponse{ErrorCode: code} })
		}),
		on(4, func(c *call, req *kmsg.HeartbeatRequest) rillog.Reply {
			return c.forwardUnless(c.need(read, group, req.Group), func(code int16) kmsg.Response { return &kmsg.HeartbeatResponse{ErrorCode: code} })
		}),
		on(5, func(c *call, req *kmsg.LeaveGroupRequest) rillog.Reply {
			return c.forwardUnless(c.need(read, group, req.Group), func(code int16) kmsg.Response { return &kmsg.LeaveGroupResponse{ErrorCode: code} })
		}),
		on(6, findCoordinator), on(10, offsetCommit), on(10, offsetFetch), on(0, offsetDelete),
		on(5, listGroups), on(6, describeGroups), on(3, deleteGroups), on(1, consumerGroupHeartbeat), on(1, consumerGroupDescribe),
		open[*kmsg.ShareGroupHeartbeatRequest](1),
	}
}

func findCoordinator(c *call, req *kmsg.FindCoordinatorRequest) rillog.Reply {
	const firstBatched = 4
	check := func(key string) error {
		switch req.CoordinatorType {
		case 0:
			return c.need(describe, group, key)
		case 1:
			return c.need(describe, txnID, key)
		default:
			return c.needOnCluster(clusterAction)
		}
	}
	if req.Version < firstBatched {
		return c.forwardUnless(check(req.CoordinatorKey), func(code int16) kmsg.Response {
			return &kmsg.FindCoordinatorResponse{ErrorCode: code, NodeID: -1, Port: -1}
		})
	}
	return filterItems(c, &req.CoordinatorKeys, check, func(resp *kmsg.FindCoordinatorResponse, key string, code int16) {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: code, NodeID: -1, Port: -1})
	})
}

func offsetCommit(c *call, req *kmsg.OffsetCommitRequest) rillog.Reply {
	requestErr := c.need(read, group, req.Group)
	if len(req.Topics) == 0 && requestErr != nil {
		return c.answer(req.ResponseKind())
	}
	return filterItems(c, &req.Topics, func(t kmsg.OffsetCommitRequestTopic) error {
		return cmp.Or(requestErr, c.needOnTopic(read, req.Version >= kafka.FirstOffsetCommitByID, t.Topic, t.TopicID))
	},
		func(resp *kmsg.OffsetCommitResponse, t kmsg.OffsetCommitRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
				Partitions: mapSlice(t.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) kmsg.OffsetCommitResponseTopicPartition {
					return kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
				})})
		})
}

func offsetFetch(c *call, req *kmsg.OffsetFetchRequest) rillog.Reply {
	if req.Version >= kafka.FirstBatchedOffsetFetch {
		return batchedOffsetFetch(c, req)
	}
	const firstWithOwnError = 2
	requestErr := c.need(describe, group, req.Group)
	if requestErr != nil && (req.Version >= firstWithOwnError || len(req.Topics) == 0) {
		return c.answer(&kmsg.OffsetFetchResponse{ErrorCode: errcode.Of(requestErr)})
	}
	if len(req.Topics) == 0 {
		return editResponse(c.forward(), func(resp *kmsg.OffsetFetchResponse) {
			resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return !c.may(describe, topic, t.Topic) })
		})
	}
	return filterItems(c, &req.Topics, func(t kmsg.OffsetFetchRequestTopic) error {
		return cmp.Or(requestErr, c.need(describe, topic, t.Topic))
	},
		func(resp *kmsg.OffsetFetchResponse, t kmsg.OffsetFetchRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.OffsetFetchResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p int32) kmsg.OffsetFetchResponseTopicPartition {
					return kmsg.OffsetFetchResponseTopicPartition{Partition: p, ErrorCode: code, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
				})})
		})
}

func batchedOffsetFetch(c *call, req *kmsg.OffsetFetchRequest) rillog.Reply {
	refused := map[string][]kmsg.OffsetFetchResponseGroupTopic{}
	for i, g := range req.Groups {
		if !c.may(describe, group, g.Group) {
			continue
		}
		// A list that is left empty asks for nothing, and only null for all.
		req.Groups[i].Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) bool {
			err := c.needOnTopic(describe, req.Version >= kafka.FirstOffsetFetchByID, t.Topic, t.TopicID)
			if err != nil {
				refused[g.Group] = append(refused[g.Group], kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID,
					Partitions: mapSlice(t.Partitions, func(p int32) kmsg.OffsetFetchResponseGroupTopicPartition {
						return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, ErrorCode: errcode.Of(err), Offset: -1, LeaderEpoch: -1, Metadata: new("")}
					})})
			}
			return err != nil
		})
	}
	reply := filterItems(c, &req.Groups, func(g kmsg.OffsetFetchRequestGroup) error { return c.need(describe, group, g.Group) },
		func(resp *kmsg.OffsetFetchResponse, g kmsg.OffsetFetchRequestGroup, code int16) {
			resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: code})
		})
	return editResponse(reply, func(resp *kmsg.OffsetFetchResponse) {
		for i, g := range resp.Groups {
			if g.ErrorCode == 0 { // the handler fills in names in every version
				visible := slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
					return t.Topic != "" && !c.may(describe, topic, t.Topic)
				})
				resp.Groups[i].Topics = append(visible, refused[g.Group]...)
			}
		}
	})
}

// needOnTopic is need for a request that may name a topic by id. The handler may know
// an id before this image does, so an unknown one must not pass.
func (c *call) needOnTopic(op operation, byID bool, name string, id rillog.TopicID) error {
	if !byID {
		return c.need(op, topic, name)
	}
	if known := c.image.TopicByID(id); known != nil {
		return c.need(op, topic, known.Name)
	}
	return rillog.ErrUnknownTopicID
}

func offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) rillog.Reply {
	if err := c.need(remove, group, req.Group); err != nil {
		return c.answer(&kmsg.OffsetDeleteResponse{ErrorCode: errcode.Of(err)})
	}
	return filterItems(c, &req.Topics, func(t kmsg.OffsetDeleteRequestTopic) error { return c.need(read, topic, t.Topic) },
		func(resp *kmsg.OffsetDeleteResponse, t kmsg.OffsetDeleteRequestTopic, code int16) {
			resp.Topics = append(resp.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic,
				Partitions: mapSlice(t.Partitions, func(p kmsg.OffsetDeleteRequestTopicPartition) kmsg.OffsetDeleteResponseTopicPartition {
					return kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code}
				})})
		})
}

func listGroups(c *call, _ *kmsg.ListGroupsRequest) rillog.Reply {
	if c.mayOnCluster(describe) {
		return c.forward()
	}
	return editResponse(c.forward(), func(resp *kmsg.ListGroupsResponse) {
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !c.may(describe, group, g.Group) })
	})
}

func describeGroups(c *call, req *kmsg.DescribeGroupsRequest) rillog.Reply {
	reply := filterItems(c, &req.Groups, func(id string) error { return c.need(describe, group, id) },
		func(resp *kmsg.DescribeGroupsResponse, id string, code int16) {
			out := kmsg.NewDescribeGroupsResponseGroup()
			out.Group, out.ErrorCode = id, code
			resp.Groups = append(resp.Groups, out)
		})
	return editResponse(reply, func(resp *kmsg.DescribeGroupsResponse) {
		for i, g := range resp.Groups {
			resp.Groups[i].AuthorizedOperations = c.filterOperations(g.AuthorizedOperations, group, g.Group)
		}
	})
}

func deleteGroups(c *call, req *kmsg.DeleteGroupsRequest) rillog.Reply {
	return filterItems(c, &req.Groups, func(id string) error { return c.need(remove, group, id) },
		func(resp *kmsg.DeleteGroupsResponse, id string, code int16) {
			resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code})
		})
}

func consumerGroupHeartbeat(c *call, req *kmsg.ConsumerGroupHeartbeatRequest) rillog.Reply {
	err := c.need(read, group, req.Group)
	for _, name := range req.SubscribedTopicNames {
		err = cmp.Or(err, c.need(describe, topic, name))
	}
	if !c.unlimited {
		c.from.MayDescribe = func(name string) bool { return c.may(describe, topic, name) }
	}
	return c.forwardUnless(err, func(code int16) kmsg.Response { return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: code} })
}

// consumerGroupDescribe refuses a whole group if its members have partitions of a topic that the caller may not see.
func consumerGroupDescribe(c *call, req *kmsg.ConsumerGroupDescribeRequest) rillog.Reply {
	refusal := func(id string, code int16) kmsg.ConsumerGroupDescribeResponseGroup {
		out := kmsg.NewConsumerGroupDescribeResponseGroup()
		out.Group, out.ErrorCode = id, code
		return out
	}
	hasHiddenTopic := func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions),
			func(t kmsg.AssignmentTopicPartition) bool { return c.need(describe, topic, t.Topic) != nil })
	}
	reply := filterItems(c, &req.Groups, func(id string) error { return c.need(describe, group, id) },
		func(resp *kmsg.ConsumerGroupDescribeResponse, id string, code int16) {
			resp.Groups = append(resp.Groups, refusal(id, code))
		})
	return editResponse(reply, func(resp *kmsg.ConsumerGroupDescribeResponse) {
		for i, g := range resp.Groups {
			resp.Groups[i].AuthorizedOperations = c.filterOperations(g.AuthorizedOperations, group, g.Group)
			if slices.ContainsFunc(g.Members, hasHiddenTopic) {
				resp.Groups[i] = refusal(g.Group, errcode.Of(rillog.ErrTopicAuthorizationFailed))
			}
		}
	})
}
