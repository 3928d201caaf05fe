package broker_test

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue/protocol"
	tableprotocol "github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
)

// populate makes a request name one of everything: each list has an item, and each name is "x".
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("x")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				populate(v.Field(i))
			}
		}
	}
}

func sample(key, version int16, topicID [16]byte) kmsg.Request {
	req := requestFor(key)
	populate(reflect.ValueOf(req).Elem())
	req.SetVersion(version)
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		req.Acks, req.TransactionID, req.Topics[0].TopicID = -1, nil, topicID
	case *kmsg.ApiVersionsRequest:
		req.ClusterID, req.NodeID = nil, -1
	case *kmsg.FetchRequest:
		req.Topics[0].TopicID = topicID
	case *wire.Private:
		if key == wire.KeyQueue || key == wire.KeyQueueQuery {
			req.Kind, req.Body = key, protocol.Append(nil, &protocol.Request{Queue: "x", Op: protocol.OpStats})
		}
		if op, ok := map[int16]tableprotocol.Op{wire.KeyTable: tableprotocol.OpAppend, wire.KeyTableQuery: tableprotocol.OpGet}[key]; ok {
			req.Kind, req.Body = key, tableprotocol.Encode(&tableprotocol.Request{Topic: "x", Op: op, Attempt: 1}, 0)
		}
	case *kmsg.DescribeConfigsRequest:
		req.Resources[0].ResourceType = kmsg.ConfigResourceTypeTopic
	}
	return req
}

// codesIn collects a response's error codes, at any depth.
func codesIn(resp kmsg.Response) (codes []int16) {
	if private, ok := resp.(*wire.PrivateReply); ok {
		return []int16{errcode.Of(private.Err)}
	}
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		case reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
				codes = append(codes, int16(code.Int()))
			}
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	return slices.Compact(codes)
}

// walkRequests visits every advertised kind of request at each of its versions.
func walkRequests(t *testing.T, b *broker.Broker, visit func(name string, req kmsg.Request)) {
	createTopic(t, b, "x", nil)
	topics := answerTo[*kmsg.MetadataResponse](t, connectAs(t, b, "root"), &kmsg.MetadataRequest{Version: 12}).Topics
	keys := answerTo[*kmsg.ApiVersionsResponse](t, connect(t, b), &kmsg.ApiVersionsRequest{}).ApiKeys
	require.Greater(t, len(keys), 45)
	require.Len(t, keys, wire.KindCount, "every kind needs a route")
	for _, k := range keys {
		for version := k.MinVersion; version <= k.MaxVersion; version++ {
			visit(fmt.Sprintf("%s (key %d) version %d", kmsg.NameForKey(k.ApiKey), k.ApiKey, version), sample(k.ApiKey, version, topics[0].TopicID))
		}
	}
}

func TestBeforeALoginEveryOtherRequestEndsTheConnection(t *testing.T) {
	b := openSecured(t, withACLs())
	walkRequests(t, b, func(name string, req kmsg.Request) {
		c := connect(t, b)
		resp, err := c.ask(req)
		switch kmsg.Key(req.Key()) {
		case kmsg.ApiVersions:
			assert.NoError(t, err, name)
		case kmsg.SASLHandshake, kmsg.SASLAuthenticate:
			require.NoError(t, err, name)
			assert.NotEmpty(t, codesIn(resp), name)
			_, err = c.frame()
			fallthrough
		default:
			require.ErrorIs(t, err, io.EOF, name)
		}
		assert.NoError(t, c.Close())
	})
}

// refusalOf is Kafka's error for a sample from a user without rights, or nil if it needs none.
func refusalOf(req kmsg.Request) error {
	switch kmsg.Key(req.Key()) {
	case kmsg.ApiVersions, kmsg.DescribeCluster, kmsg.ListGroups, kmsg.ListTransactions:
		return nil
	case kmsg.RenewDelegationToken, kmsg.ExpireDelegationToken, kmsg.DescribeDelegationToken:
		return rillog.ErrTokensDisabled
	case kmsg.CreateDelegationToken:
		if req.GetVersion() < 3 { // which names no other owner
			return rillog.ErrTokensDisabled
		}
		return rillog.ErrTokenAuthorizationFailed
	case kmsg.ShareGroupHeartbeat:
		return rillog.ErrUnsupportedVersion
	case kmsg.SASLHandshake, kmsg.SASLAuthenticate:
		return rillog.ErrIllegalSASLState
	case kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.DeleteRecords, kmsg.CreatePartitions,
		kmsg.OffsetForLeaderEpoch, kmsg.DescribeConfigs, kmsg.DescribeProducers, kmsg.DescribeTopicPartitions, kmsg.Key(wire.KeyQueue), kmsg.Key(wire.KeyQueueQuery),
		kmsg.Key(wire.KeyTable), kmsg.Key(wire.KeyTableQuery):
		return rillog.ErrTopicAuthorizationFailed
	case kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.OffsetCommit, kmsg.OffsetFetch,
		kmsg.OffsetDelete, kmsg.DescribeGroups, kmsg.DeleteGroups, kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe:
		return rillog.ErrGroupAuthorizationFailed
	case kmsg.InitProducerID, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.DescribeTransactions:
		return rillog.ErrTransactionalIDAuthorizationFailed
	case kmsg.AddPartitionsToTxn:
		if req.GetVersion() < 4 {
			return rillog.ErrTransactionalIDAuthorizationFailed
		}
	}
	return rillog.ErrClusterAuthorizationFailed
}

func TestWithoutRightsEveryRequestThatNeedsOneIsRefused(t *testing.T) {
	b := openSecured(t, withACLs())
	c := connectAs(t, b, "alice")
	walkRequests(t, b, func(name string, req kmsg.Request) {
		resp := answerTo[kmsg.Response](t, c, req)
		if dirs, ok := resp.(*kmsg.DescribeLogDirsResponse); ok && dirs.Version < 3 { // which has no error
			assert.Empty(t, dirs.Dirs, name)
		} else if want := refusalOf(req); want != nil {
			assert.Equal(t, []int16{errcode.Of(want)}, codesIn(resp), name)
		} else {
			assert.Empty(t, codesIn(resp), name)
		}
	})
	topics, err := admin.New(b).ListTopics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"x"}, topics)
}

func TestOnlyBrokersControlReplicateAndWriteMarkers(t *testing.T) {
	for name, acls := range map[string]bool{"with ACLs": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			s := withACLs()
			if !acls {
				s.ACLs, s.SuperUsers = false, nil
			}
			b := openSecured(t, s)
			root, peer := connectAs(t, b, "root"), connectAs(t, b, "broker")
			commit := sample(kmsg.WriteTxnMarkers.Int16(), 1, [16]byte{}).(*kmsg.WriteTxnMarkersRequest)
			abort := sample(kmsg.WriteTxnMarkers.Int16(), 1, [16]byte{}).(*kmsg.WriteTxnMarkersRequest)
			commit.Markers[0].Committed, abort.Markers[0].Committed = true, false
			refused := errcode.Of(rillog.ErrClusterAuthorizationFailed)
			for _, req := range []kmsg.Request{
				requestFor(wire.KeyCommand), requestFor(wire.KeyControllerRequest), requestFor(wire.KeyReplicate), commit, abort, sample(kmsg.AddPartitionsToTxn.Int16(), 4, [16]byte{}),
			} {
				assert.Equal(t, []int16{refused}, codesIn(answerTo[kmsg.Response](t, root, req)), req.Key())
				assert.NotContains(t, codesIn(answerTo[kmsg.Response](t, peer, req)), refused, req.Key())
			}
		})
	}
}

func TestEachRequestNeedsJustTheRightsThatKafkaAsks(t *testing.T) {
	on := func(kind admin.ResourceType, name string) func(admin.Operation) admin.ACL {
		return func(op admin.Operation) admin.ACL {
			return admin.ACL{Principal: "User:alice", Resource: kind, Name: name, Operation: op}
		}
	}
	topic, group, txn, cluster := on(admin.OnTopic, "x"), on(admin.OnGroup, "x"), on(admin.OnTransactionalID, "x"), on(admin.OnCluster, "")
	read, write, describe, alter, remove := admin.OpRead, admin.OpWrite, admin.OpDescribe, admin.OpAlter, admin.OpDelete
	needs := map[kmsg.Key][]admin.ACL{
		kmsg.Produce: {topic(write)}, kmsg.Fetch: {topic(read)}, kmsg.ListOffsets: {topic(describe)}, kmsg.Metadata: {topic(describe)},
		kmsg.CreateTopics: {topic(admin.OpCreate)}, kmsg.DeleteRecords: {topic(remove)}, kmsg.CreatePartitions: {topic(alter)},
		kmsg.OffsetForLeaderEpoch: {topic(describe)}, kmsg.DescribeConfigs: {topic(admin.OpDescribeConfigs)}, kmsg.DescribeProducers: {topic(read)},
		kmsg.DescribeTopicPartitions: {topic(describe)}, kmsg.DeleteTopics: {topic(remove)},
		kmsg.FindCoordinator: {group(describe)}, kmsg.JoinGroup: {group(read)}, kmsg.SyncGroup: {group(read)}, kmsg.Heartbeat: {group(read)},
		kmsg.LeaveGroup: {group(read)}, kmsg.OffsetCommit: {group(read), topic(read)}, kmsg.OffsetFetch: {group(describe), topic(describe)},
		kmsg.OffsetDelete: {group(remove), topic(read)}, kmsg.DescribeGroups: {group(describe)}, kmsg.DeleteGroups: {group(remove)},
		kmsg.ConsumerGroupHeartbeat: {group(read), topic(describe)}, kmsg.ConsumerGroupDescribe: {group(describe)},
		kmsg.InitProducerID: {txn(write)}, kmsg.AddPartitionsToTxn: {txn(write), topic(write)}, kmsg.AddOffsetsToTxn: {txn(write), group(read)},
		kmsg.EndTxn: {txn(write)}, kmsg.TxnOffsetCommit: {txn(write), group(read), topic(read)}, kmsg.DescribeTransactions: {txn(describe)},
		kmsg.AlterConfigs: {cluster(admin.OpAlterConfigs)}, kmsg.IncrementalAlterConfigs: {cluster(admin.OpAlterConfigs)},
		kmsg.DescribeLogDirs: {cluster(describe)}, kmsg.ElectLeaders: {cluster(alter)}, kmsg.AlterPartitionAssignments: {cluster(alter)},
		kmsg.ListPartitionReassignments: {cluster(describe)}, kmsg.DescribeACLs: {cluster(describe)}, kmsg.CreateACLs: {cluster(alter)},
		kmsg.DeleteACLs: {cluster(alter)}, kmsg.DescribeUserSCRAMCredentials: {cluster(describe)}, kmsg.AlterUserSCRAMCredentials: {cluster(alter)},
		kmsg.DescribeClientQuotas: {cluster(admin.OpDescribeConfigs)}, kmsg.AlterClientQuotas: {cluster(admin.OpAlterConfigs)},
		kmsg.Key(wire.KeyBackup): {cluster(admin.OpClusterAction)},
	}
	b := openSecured(t, withACLs())
	c, operator := connectAs(t, b, "alice"), admin.New(b)
	// This creates the topic of transactions, for which TxnOffsetCommit would wait in vain.
	find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "x"}
	require.Zero(t, answerTo[*kmsg.FindCoordinatorResponse](t, connectAs(t, b, "root"), find).ErrorCode)
	refusedWith := func(key, version int16, acls ...admin.ACL) bool {
		_, err := operator.DeleteACLs(t.Context(), admin.ACL{Pattern: admin.Matching})
		require.NoError(t, err)
		require.NoError(t, operator.CreateACLs(t.Context(), acls...))
		return slices.ContainsFunc(codesIn(answerTo[kmsg.Response](t, c, sample(key, version, [16]byte{}))), func(code int16) bool {
			return code >= errcode.Of(rillog.ErrTopicAuthorizationFailed) && code <= errcode.Of(rillog.ErrClusterAuthorizationFailed) || code == errcode.Of(rillog.ErrTransactionalIDAuthorizationFailed)
		})
	}
	everything := []admin.ACL{topic(admin.OpAll), group(admin.OpAll), txn(admin.OpAll), cluster(admin.OpAll)}
	for _, k := range answerTo[*kmsg.ApiVersionsResponse](t, c, &kmsg.ApiVersionsRequest{}).ApiKeys {
		key, version := kmsg.Key(k.ApiKey), min(max(3, k.MinVersion), k.MaxVersion)
		if key == kmsg.Metadata {
			version = k.MaxVersion // which can decline to create the topic
		}
		if needs[key] == nil {
			continue
		}
		assert.False(t, refusedWith(k.ApiKey, version, needs[key]...), "%s with its rights", key.Name())
		for _, denial := range needs[key] {
			// Kafka lets a right on the cluster stand in for these.
			others := everything
			if denial.Permission = admin.Deny; key == kmsg.CreateTopics || key == kmsg.OffsetForLeaderEpoch {
				others = everything[:3]
			}
			assert.True(t, refusedWith(k.ApiKey, version, append(slices.Clone(others), denial)...), "%s without %v", key.Name(), denial)
		}
	}
}
