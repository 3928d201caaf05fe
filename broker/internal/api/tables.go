package api

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/table/protocol"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
)

// tableTimeout ends a request's wait before its client's patience does, so that those behind it on the connection are answered.
const tableTimeout = 20 * time.Second

// Tables serves reads by key and conditional appends.
type Tables struct{ Data Data }

// Routes lists the requests served.
func (t Tables) Routes() []Route {
	return []Route{{key: wire.KeyTable, handle: t.handle}, {key: wire.KeyTableQuery, handle: t.handle}}
}

// tableWait is the part of a request that may wait.
type tableWait func(context.Context, *protocol.Response) error

func (t Tables) handle(ctx context.Context, from wire.Caller, raw kmsg.Request) rillog.Reply {
	private, ok := raw.(*wire.Private)
	if !ok {
		return refuse(fmt.Errorf("%w: %T for key %d", rillog.ErrInvalidRequest, raw, raw.Key()))
	}
	req := new(protocol.Request)
	if protocol.Decode(private.Body, req) != nil || (req.Op == protocol.OpAppend) != (private.Kind == wire.KeyTable) {
		return answer(&wire.PrivateReply{Kind: private.Kind, Err: protocol.ErrMalformed})
	}
	deadline := time.Now().Add(tableTimeout)
	if req.Brief {
		deadline = time.Now().Add(protocol.BriefWait)
	}
	wait, refusal := t.begin(ctx, from, req)
	return func(ctx context.Context) (kmsg.Response, error) {
		resp, err := new(protocol.Response), refusal
		if err == nil {
			// One that has spent its time behind others is still answered, if it need not wait.
			ctx, cancel := context.WithTimeout(ctx, max(time.Until(deadline), time.Millisecond))
			defer cancel()
			err = wait(ctx, resp)
		}
		if err != nil {
			*resp = protocol.Response{NotTable: errors.Is(err, partition.ErrNotTable)}
		}
		size := 0
		for i := range resp.Records {
			size += 24 + len(resp.Records[i].Value)
		}
		// As over TCP, so that a caller in this process does not take this broker's closing for that of its own.
		err = errcode.Decode(errcode.Encode(t.Data.explain(rillog.TopicPartition{Topic: req.Topic, Partition: req.Partition}, err)))
		return &wire.PrivateReply{Kind: private.Kind, Err: err, Body: protocol.Encode(resp, size)}, nil
	}
}

// begin does the part of a request whose order matters, or that the requests behind it can share.
func (t Tables) begin(ctx context.Context, from wire.Caller, req *protocol.Request) (tableWait, error) {
	if from.Authorize != nil {
		right := kmsg.ACLOperationRead
		switch req.Op {
		case protocol.OpDescribe:
			right = kmsg.ACLOperationDescribe
		case protocol.OpAppend:
			right = kmsg.ACLOperationWrite
		}
		if err := from.Authorize(right, kmsg.ACLResourceTypeTopic, req.Topic); err != nil {
			return nil, err
		}
	}
	if req.Op == protocol.OpDescribe {
		topic, err := knownTopic(t.Data.View.Image(), req.Topic)
		return func(_ context.Context, resp *protocol.Response) error {
			resp.Setting, resp.Partitions = strings.ToLower(topic.Settings[kafka.TableSetting]), int32(len(topic.Partitions))
			return nil
		}, err
	}
	p, err := t.Data.Replicas.Partition(rillog.TopicPartition{Topic: req.Topic, Partition: req.Partition})
	switch {
	case err != nil:
		return nil, err
	case len(req.TopicID) > 0 && !p.HasTopicID(req.TopicID):
		return nil, rillog.ErrInconsistentTopicID
	case req.Op == protocol.OpGet || req.Op == protocol.OpHistory:
		return readTable(p, req)
	case req.Op == protocol.OpAppend && req.Attempt > 0 && req.LeaderEpoch >= 0:
		return appendToTable(ctx, p, req)
	case req.Op == protocol.OpCheck && req.Partitions > 0:
		return func(ctx context.Context, resp *protocol.Response) error {
			c, err := p.CheckKeys(ctx, req.From, req.Partitions)
			resp.Offset, resp.End, resp.Setting = c.Next, c.End, string(c.Table)
			return err
		}, nil
	}
	return nil, protocol.ErrMalformed
}

// readTable looks the key up only when the response is next to be written, so that few are in memory.
func readTable(p *partition.Replica, req *protocol.Request) (tableWait, error) {
	read, err := p.BeginRead(partition.AnyEpoch)
	return func(ctx context.Context, resp *protocol.Response) (err error) {
		var found []log.KeyedRecord
		if req.Op == protocol.OpGet {
			found, err = p.Latest(ctx, read, req.Key)
		} else {
			found, resp.More, err = p.History(ctx, read, req.Key, req.From, protocol.PageBytes)
		}
		resp.Records = make([]protocol.Record, len(found))
		for i, r := range found {
			resp.Records[i] = protocol.Record{Offset: r.Offset, Timestamp: r.Timestamp, LogAppendTime: r.LogAppendTime, Value: r.Value}
			for _, h := range r.Headers {
				resp.Records[i].Headers = append(resp.Records[i].Headers, protocol.Header(h))
			}
		}
		return err
	}, err
}

func appendToTable(ctx context.Context, p *partition.Replica, req *protocol.Request) (tableWait, error) {
	conditions := make([]partition.Condition, len(req.Conditions))
	for i, c := range req.Conditions {
		conditions[i] = partition.Condition(c)
	}
	ctx, cancel := context.WithTimeout(ctx, tableTimeout) // the index may have to be built
	defer cancel()
	appended, err := p.Append(ctx, partition.AppendRequest{
		Batch: req.Batch, LeaderEpoch: req.LeaderEpoch, Conditions: conditions, Attempt: req.Attempt, InDoubt: req.InDoubt,
	})
	if conflict, ok := errors.AsType[*partition.ConflictError](err); ok {
		return func(ctx context.Context, resp *protocol.Response) error {
			resp.Conflicts = conflict.Failed
			return p.AwaitConflict(ctx, conflict)
		}, nil
	}
	if err != nil {
		return nil, err
	}
	p.StartCommit()
	return func(ctx context.Context, resp *protocol.Response) error {
		resp.Offset = appended.First
		return p.Await(ctx, appended)
	}, nil
}
