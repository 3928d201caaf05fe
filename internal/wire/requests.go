package wire

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newRequest returns nil for a kind that no broker of ours serves. It stands in
// for kmsg.RequestForKey, which links the codecs of every kind: half a megabyte.
func newRequest(key int16) kmsg.Request {
	if IsPrivate(key) {
		return &Private{Kind: key}
	}
	switch kmsg.Key(key) {
	case kmsg.AddOffsetsToTxn:
		return kmsg.NewPtrAddOffsetsToTxnRequest()
	case kmsg.AddPartitionsToTxn:
		return kmsg.NewPtrAddPartitionsToTxnRequest()
	case kmsg.AlterConfigs:
		return kmsg.NewPtrAlterConfigsRequest()
	case kmsg.AlterPartitionAssignments:
		return kmsg.NewPtrAlterPartitionAssignmentsRequest()
	case kmsg.AlterUserSCRAMCredentials:
		return kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	case kmsg.ApiVersions:
		return kmsg.NewPtrApiVersionsRequest()
	case kmsg.CreateACLs:
		return kmsg.NewPtrCreateACLsRequest()
	case kmsg.CreatePartitions:
		return kmsg.NewPtrCreatePartitionsRequest()
	case kmsg.CreateTopics:
		return kmsg.NewPtrCreateTopicsRequest()
	case kmsg.DeleteACLs:
		return kmsg.NewPtrDeleteACLsRequest()
	case kmsg.DeleteGroups:
		return kmsg.NewPtrDeleteGroupsRequest()
	case kmsg.DeleteRecords:
		return kmsg.NewPtrDeleteRecordsRequest()
	case kmsg.DeleteTopics:
		return kmsg.NewPtrDeleteTopicsRequest()
	case kmsg.DescribeACLs:
		return kmsg.NewPtrDescribeACLsRequest()
	case kmsg.DescribeCluster:
		return kmsg.NewPtrDescribeClusterRequest()
	case kmsg.DescribeConfigs:
		return kmsg.NewPtrDescribeConfigsRequest()
	case kmsg.DescribeGroups:
		return kmsg.NewPtrDescribeGroupsRequest()
	case kmsg.DescribeLogDirs:
		return kmsg.NewPtrDescribeLogDirsRequest()
	case kmsg.DescribeProducers:
		return kmsg.NewPtrDescribeProducersRequest()
	case kmsg.DescribeTopicPartitions:
		return kmsg.NewPtrDescribeTopicPartitionsRequest()
	case kmsg.DescribeTransactions:
		return kmsg.NewPtrDescribeTransactionsRequest()
	case kmsg.DescribeUserSCRAMCredentials:
		return kmsg.NewPtrDescribeUserSCRAMCredentialsRequest()
	case kmsg.ElectLeaders:
		return kmsg.NewPtrElectLeadersRequest()
	case kmsg.EndTxn:
		return kmsg.NewPtrEndTxnRequest()
	case kmsg.Fetch:
		return kmsg.NewPtrFetchRequest()
	case kmsg.FindCoordinator:
		return kmsg.NewPtrFindCoordinatorRequest()
	case kmsg.Heartbeat:
		return kmsg.NewPtrHeartbeatRequest()
	case kmsg.IncrementalAlterConfigs:
		return kmsg.NewPtrIncrementalAlterConfigsRequest()
	case kmsg.InitProducerID:
		return kmsg.NewPtrInitProducerIDRequest()
	case kmsg.JoinGroup:
		return kmsg.NewPtrJoinGroupRequest()
	case kmsg.LeaveGroup:
		return kmsg.NewPtrLeaveGroupRequest()
	case kmsg.ListGroups:
		return kmsg.NewPtrListGroupsRequest()
	case kmsg.ListOffsets:
		return kmsg.NewPtrListOffsetsRequest()
	case kmsg.ListPartitionReassignments:
		return kmsg.NewPtrListPartitionReassignmentsRequest()
	case kmsg.ListTransactions:
		return kmsg.NewPtrListTransactionsRequest()
	case kmsg.Metadata:
		return kmsg.NewPtrMetadataRequest()
	case kmsg.OffsetCommit:
		return kmsg.NewPtrOffsetCommitRequest()
	case kmsg.OffsetDelete:
		return kmsg.NewPtrOffsetDeleteRequest()
	case kmsg.OffsetFetch:
		return kmsg.NewPtrOffsetFetchRequest()
	case kmsg.OffsetForLeaderEpoch:
		return kmsg.NewPtrOffsetForLeaderEpochRequest()
	case kmsg.Produce:
		return kmsg.NewPtrProduceRequest()
	case kmsg.SASLAuthenticate:
		return kmsg.NewPtrSASLAuthenticateRequest()
	case kmsg.SASLHandshake:
		return kmsg.NewPtrSASLHandshakeRequest()
	case kmsg.SyncGroup:
		return kmsg.NewPtrSyncGroupRequest()
	case kmsg.TxnOffsetCommit:
		return kmsg.NewPtrTxnOffsetCommitRequest()
	case kmsg.WriteTxnMarkers:
		return kmsg.NewPtrWriteTxnMarkersRequest()
	default:
		return nil
	}
}
