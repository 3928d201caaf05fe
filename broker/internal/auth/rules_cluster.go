package auth

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/quota"
	"github.com/rillog/rillog/internal/wire"
)

func clusterRules() []rule {
	return []rule{
		open[*kmsg.ApiVersionsRequest](5), open[*kmsg.SASLHandshakeRequest](1), open[*kmsg.SASLAuthenticateRequest](2),
		on(2, func(c *call, req *kmsg.DescribeClusterRequest) rillog.Reply {
			return editResponse(c.forward(), func(resp *kmsg.DescribeClusterResponse) {
				if req.IncludeClusterAuthorizedOperations {
					resp.ClusterAuthorizedOperations = c.filterClusterOperations(resp.ClusterAuthorizedOperations)
				}
			})
		}),
		onCluster(1, describeConfigs, func(_ *kmsg.ListConfigResourcesRequest, code int16) kmsg.Response {
			return &kmsg.ListConfigResourcesResponse{ErrorCode: code}
		}),
		onCluster(5, describe, func(_ *kmsg.DescribeLogDirsRequest, code int16) kmsg.Response {
			return &kmsg.DescribeLogDirsResponse{ErrorCode: code}
		}),
		onCluster(2, alter, refuseElections),
		onCluster(1, alter, func(_ *kmsg.AlterPartitionAssignmentsRequest, code int16) kmsg.Response {
			return &kmsg.AlterPartitionAssignmentsResponse{ErrorCode: code}
		}),
		onCluster(0, describe, func(_ *kmsg.ListPartitionReassignmentsRequest, code int16) kmsg.Response {
			return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: code}
		}),
		onCluster(3, describe, func(_ *kmsg.DescribeACLsRequest, code int16) kmsg.Response {
			return &kmsg.DescribeACLsResponse{ErrorCode: code}
		}),
		onCluster(3, alter, func(req *kmsg.CreateACLsRequest, code int16) kmsg.Response {
			return &kmsg.CreateACLsResponse{Results: slices.Repeat([]kmsg.CreateACLsResponseResult{{ErrorCode: code}}, len(req.Creations))}
		}),
		onCluster(3, alter, func(req *kmsg.DeleteACLsRequest, code int16) kmsg.Response {
			return &kmsg.DeleteACLsResponse{Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{{ErrorCode: code}}, len(req.Filters))}
		}),
		onCluster(0, describe, func(_ *kmsg.DescribeUserSCRAMCredentialsRequest, code int16) kmsg.Response {
			return &kmsg.DescribeUserSCRAMCredentialsResponse{ErrorCode: code}
		}),
		onCluster(0, alter, func(req *kmsg.AlterUserSCRAMCredentialsRequest, code int16) kmsg.Response {
			return &kmsg.AlterUserSCRAMCredentialsResponse{Results: mapSlice(slices.Sorted(maps.Keys(editsByUser(req))), func(name string) kmsg.AlterUserSCRAMCredentialsResponseResult {
				return kmsg.AlterUserSCRAMCredentialsResponseResult{User: name, ErrorCode: code}
			})}
		}),
		onCluster(1, describeConfigs, func(_ *kmsg.DescribeClientQuotasRequest, code int16) kmsg.Response {
			return &kmsg.DescribeClientQuotasResponse{ErrorCode: code}
		}),
		onCluster(1, alterConfigs, func(req *kmsg.AlterClientQuotasRequest, code int16) kmsg.Response {
			return &kmsg.AlterClientQuotasResponse{Entries: mapSlice(req.Entries, func(e kmsg.AlterClientQuotasRequestEntry) kmsg.AlterClientQuotasResponseEntry {
				return quota.AnswerTo(e, rillog.ErrorForCode(code))
			})}
		}),
		byHandler(wire.KeyQueue), byHandler(wire.KeyQueueQuery), byHandler(wire.KeyTable), byHandler(wire.KeyTableQuery),
		// A backup reads every record, as this right does in Kafka.
		private(wire.KeyBackup, func(c *call) error { return c.needOnCluster(clusterAction) }),
	}
}

// brokerRules refuses the kinds that only brokers may send.
func brokerRules() (rules []rule) {
	for k := range wire.Kinds() {
		if k.Is(wire.BrokersOnly) {
			r := private(k.Key(), (*call).needPeer)
			_, r.highest = k.Served()
			rules = append(rules, r)
		}
	}
	return rules
}

// open needs no right.
func open[Q kmsg.Request](highest int16) rule {
	return on(highest, func(c *call, _ Q) rillog.Reply { return c.forward() })
}

func onCluster[Q kmsg.Request](highest int16, op operation, refusal func(req Q, code int16) kmsg.Response) rule {
	return on(highest, func(c *call, req Q) rillog.Reply {
		return c.forwardUnless(c.needOnCluster(op), func(code int16) kmsg.Response { return refusal(req, code) })
	})
}

func private(key int16, check func(*call) error) rule {
	return rule{key: key, authorize: func(c *call, _ kmsg.Request) rillog.Reply {
		err := check(c)
		return c.forwardUnless(err, func(int16) kmsg.Response { return &wire.PrivateReply{Kind: key, Err: err} })
	}}
}

// byHandler is for a private request whose handler decodes it, and so alone knows which rights it needs.
func byHandler(key int16) rule {
	return private(key, func(c *call) error {
		c.from.Authorize = c.need
		return nil
	})
}

// refuseElections repeats the code, since version 0 has no error of its own.
func refuseElections(req *kmsg.ElectLeadersRequest, code int16) kmsg.Response {
	return &kmsg.ElectLeadersResponse{ErrorCode: code, Topics: mapSlice(req.Topics, func(t kmsg.ElectLeadersRequestTopic) kmsg.ElectLeadersResponseTopic {
		return kmsg.ElectLeadersResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.ElectLeadersResponseTopicPartition {
			return kmsg.ElectLeadersResponseTopicPartition{Partition: p, ErrorCode: code}
		})}
	})}
}
