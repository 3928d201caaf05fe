package api

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/replica"
)

const (
	firstSessionFetch = 7
	firstZstdFetch    = 10
	firstRackFetch    = 11
	firstTopicIDFetch = 13
	firstLeaderFetch  = 16 // the version that names the current leader in an error
	readCommitted     = 1  // an isolation level
)

// fetch reads only when its Reply is called, so queued fetches hold no data.
func (d Data) fetch(_ context.Context, from wire.Caller, req *kmsg.FetchRequest) rillog.Reply {
	return func(ctx context.Context) (kmsg.Response, error) {
		resp := kmsg.NewPtrFetchResponse()
		resp.Version = req.Version
		set := d.fetchSet(from, req)
		var err error
		resp.SessionID, err = d.Sessions.Fetch(ctx, sessionRequest(from, req), &set)
		if errcode.IsAny(err, rillog.ErrFetchSessionNotFound, rillog.ErrInvalidFetchSessionEpoch) {
			resp.ErrorCode = errcode.Of(err)
			return resp, nil
		}
		if err != nil {
			return nil, err
		}
		d.fillFetch(resp, from, set.Parts)
		return resp, nil
	}
}

// fetchedTopic keeps the one of a topic's name and id that the request's version has.
func fetchedTopic(version int16, name string, id rillog.TopicID) replica.FetchPart {
	if version >= firstTopicIDFetch {
		return replica.FetchPart{TopicID: id}
	}
	return replica.FetchPart{TopicPartition: rillog.TopicPartition{Topic: name}}
}

func (d Data) fetchSet(from wire.Caller, req *kmsg.FetchRequest) replica.FetchSet {
	set := replica.FetchSet{
		MinBytes: int(req.MinBytes), MaxBytes: int(req.MaxBytes), MaxWait: time.Duration(req.MaxWaitMillis) * time.Millisecond,
		Stable: req.IsolationLevel == readCommitted, Allocator: from.Loans,
	}
	if req.Version >= firstRackFetch && req.Rack != "" && !d.LeaderOnly {
		set.Rack, set.Client = req.Rack, uint64(crc32.ChecksumIEEE([]byte(from.Host)))<<32|uint64(crc32.ChecksumIEEE([]byte(from.ClientID)))
	}
	if authorize := from.Authorize; authorize != nil {
		var last string
		var verdict error
		set.Authorize = func(topic string) error {
			if topic != last || topic == "" {
				last, verdict = topic, authorize(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, topic)
			}
			return verdict
		}
	}
	for _, topic := range req.Topics {
		part := fetchedTopic(req.Version, topic.Topic, topic.TopicID)
		set.Parts = slices.Grow(set.Parts, len(topic.Partitions))
		for _, p := range topic.Partitions {
			part.Partition, part.Offset, part.MaxBytes, part.LeaderEpoch = p.Partition, p.FetchOffset, int(p.PartitionMaxBytes), p.CurrentLeaderEpoch
			set.Parts = append(set.Parts, part)
		}
	}
	return set
}

func sessionRequest(from wire.Caller, req *kmsg.FetchRequest) replica.SessionRequest {
	if req.Version < firstSessionFetch {
		return replica.SessionRequest{Epoch: -1}
	}
	session := replica.SessionRequest{ID: req.SessionID, Epoch: req.SessionEpoch, Principal: from.Canonical, ByID: req.Version >= firstTopicIDFetch}
	for _, topic := range req.ForgottenTopics {
		part := fetchedTopic(req.Version, topic.Topic, topic.TopicID)
		for _, part.Partition = range topic.Partitions {
			session.Forgotten = append(session.Forgotten, part)
		}
	}
	return session
}

// fillFetch makes a topic of each run of its parts.
func (d Data) fillFetch(resp *kmsg.FetchResponse, from wire.Caller, parts []replica.FetchPart) {
	results, first := make([]kmsg.FetchResponseTopicPartition, len(parts)), 0
	for i := range parts {
		part, result := &parts[i], &results[i]
		if *result = d.fetchResult(resp.Version, part); result.ErrorCode != 0 && resp.Version >= firstLeaderFetch {
			d.nameFetchLeader(resp, from, part, result)
		}
		if i+1 == len(parts) || parts[i+1].Topic != part.Topic || parts[i+1].TopicID != part.TopicID {
			resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{Topic: part.Topic, TopicID: part.TopicID, Partitions: results[first : i+1 : i+1]})
			first = i + 1
		}
	}
}

func (d Data) nameFetchLeader(resp *kmsg.FetchResponse, from wire.Caller, part *replica.FetchPart, result *kmsg.FetchResponseTopicPartition) {
	b, epoch, ok := d.currentLeader(from, part.TopicPartition, part.TopicID, result.ErrorCode)
	if !ok {
		return
	}
	result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = b.ID, epoch
	if !slices.ContainsFunc(resp.Brokers, func(named kmsg.FetchResponseBroker) bool { return named.NodeID == b.ID }) {
		resp.Brokers = append(resp.Brokers, kmsg.FetchResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b)})
	}
}

func (d Data) fetchResult(version int16, part *replica.FetchPart) kmsg.FetchResponseTopicPartition {
	result := kmsg.NewFetchResponseTopicPartition()
	result.Partition = part.Partition
	result.HighWatermark, result.LastStableOffset, result.LogStartOffset = part.HighWatermark, part.LastStable, part.LogStart
	result.RecordBatches = []byte{} // librdkafka rejects null
	if part.Referred {
		result.PreferredReadReplica = part.PreferredReplica
	}
	err := d.explain(part.TopicPartition, part.Err)
	if version < firstZstdFetch && hasZstd(part.Batches) {
		err = rillog.ErrUnsupportedCompression
	}
	if errors.Is(err, rillog.ErrCorrupt) {
		// The reply has no room for a message, so this is the only place that names the file.
		d.Replicas.Config().Logger.Error("damage found", "partition", part.String(), "error", err)
	}
	if result.ErrorCode = errcode.Of(err); err == nil && len(part.Batches) > 0 {
		result.RecordBatches = part.Batches
		for _, a := range part.Aborted {
			result.AbortedTransactions = append(result.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.ProducerID, FirstOffset: a.First})
		}
	}
	return result
}
