// Package wire carries Kafka's requests between a client and a broker: by a
// function call within a process, and as frames over TCP.
package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// newestSpoken is the highest version at which our clients fill in a request.
// Later ones move or replace fields, as ids replace names in Produce, so a newer
// broker must not tempt us above it.
func newestSpoken(req kmsg.Request) int16 {
	if v2, ok := firstOfTransactionsV2(req); ok && req.GetVersion() == v2 {
		return v2
	}
	if add, ok := req.(*kmsg.AddPartitionsToTxnRequest); ok && len(add.Transactions) > 0 {
		return 5 // the form that brokers send each other
	}
	switch kmsg.Key(req.Key()) {
	case kmsg.Fetch:
		return 13
	case kmsg.Metadata:
		return 12
	case kmsg.Produce:
		return 11
	case kmsg.JoinGroup:
		return 9
	case kmsg.OffsetCommit:
		return 8
	case kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.CreateTopics:
		return 7
	case kmsg.SyncGroup, kmsg.LeaveGroup, kmsg.DeleteTopics, kmsg.DescribeGroups, kmsg.InitProducerID:
		return 5
	case kmsg.FindCoordinator, kmsg.Heartbeat, kmsg.ListGroups, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.TxnOffsetCommit,
		kmsg.DescribeConfigs, kmsg.DescribeLogDirs, kmsg.OffsetForLeaderEpoch:
		return 4
	case kmsg.ApiVersions, kmsg.CreatePartitions, kmsg.AddPartitionsToTxn, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs:
		return 3
	case kmsg.DeleteGroups, kmsg.DeleteRecords, kmsg.AlterConfigs, kmsg.ElectLeaders, kmsg.WriteTxnMarkers, kmsg.SASLAuthenticate:
		return 2
	case kmsg.IncrementalAlterConfigs, kmsg.DescribeCluster, kmsg.ListTransactions, kmsg.SASLHandshake:
		return 1
	case kmsg.OffsetDelete, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments,
		kmsg.DescribeProducers, kmsg.DescribeTransactions, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials:
		return 0
	default:
		return req.MaxVersion()
	}
}

// firstOfTransactionsV2 is the version by which a request tells the broker that
// its client follows KIP-890. A link uses it only after UseTransactionsV2.
func firstOfTransactionsV2(req kmsg.Request) (version int16, ok bool) {
	switch kmsg.Key(req.Key()) {
	case kmsg.Produce:
		return 12, true
	case kmsg.EndTxn, kmsg.TxnOffsetCommit:
		return 5, true
	default:
		return 0, false
	}
}

// UseTransactionsV2 chooses the protocol of a Produce, EndTxn or TxnOffsetCommit. The default is the older.
func UseTransactionsV2(req kmsg.Request, use bool) {
	version, _ := firstOfTransactionsV2(req)
	if !use {
		version = 0
	}
	req.SetVersion(version)
}

// versioned is the far end of a link.
type versioned interface {
	Versions(key int16) (lowest, highest int16, ok bool)
}

// negotiate gives req the highest version that both ends know.
func negotiate(req kmsg.Request, broker versioned) error {
	lowest, highest, ok := broker.Versions(req.Key())
	if !ok {
		return fmt.Errorf("%w: the broker does not serve %s", rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()))
	}
	version := min(highest, newestSpoken(req))
	if version < lowest {
		return fmt.Errorf("%w: the broker needs %s version %d, and this client stops at %d",
			rillog.ErrUnsupportedVersion, kmsg.NameForKey(req.Key()), lowest, version)
	}
	req.SetVersion(version)
	return nil
}

// advertised is what a broker answered to ApiVersions.
type advertised map[int16]kmsg.ApiVersionsResponseApiKey

func advertisedIn(resp kmsg.Response) (advertised, error) {
	versions, ok := resp.(*kmsg.ApiVersionsResponse)
	if !ok {
		return nil, fmt.Errorf("%w: %T answers ApiVersions", errMalformed, resp)
	}
	if err := errcode.Decode(versions.ErrorCode, nil); err != nil {
		return nil, err
	}
	keys := make(advertised, len(versions.ApiKeys))
	for _, k := range versions.ApiKeys {
		keys[k.ApiKey] = k
	}
	return keys, nil
}

func (a advertised) Versions(key int16) (lowest, highest int16, ok bool) {
	k, ok := a[key]
	return k.MinVersion, k.MaxVersion, ok
}
