package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/statelog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

const (
	// MarkerTimeout is how long a leader waits for a marker to be committed.
	MarkerTimeout = 15 * time.Second
	// exchangeTimeout is longer, so that a marker is not sent again while its first copy is being served.
	exchangeTimeout = MarkerTimeout + 5*time.Second
	// addPartitionsTimeout bounds how long an AddPartitionsToTxn holds up its producer's connection.
	addPartitionsTimeout = 5 * time.Second
)

// outcomes holds what a broker answered for each partition.
type outcomes map[rillog.TopicPartition]error

// of gives failure, or else an error for a partition that the answer left out.
func (o outcomes) of(tp rillog.TopicPartition, failure error) error {
	if err, answered := o[tp]; answered {
		return err
	}
	return cmp.Or(failure, rillog.ErrOperationNotAttempted)
}

// deliver writes a marker to each partition's leader, once, and returns the partitions that still lack it.
func (c *Coordinator) deliver(ctx context.Context, d delivery) (left []rillog.TopicPartition, cause error) {
	image := c.host.View.Image()
	absent := func(tp rillog.TopicPartition) bool { _, ok := image.Partition(tp); return !ok }
	var refreshErr error
	if slices.ContainsFunc(d.partitions, absent) {
		// The topic may be one that this broker has yet to hear of, rather than deleted.
		wait, cancel := context.WithTimeout(ctx, controllerWait)
		refreshErr = statelog.RefreshView(wait, c.host.Controller, c.host.BrokerID)
		cancel()
		image = c.host.View.Image()
	}
	byLeader := map[int32][]rillog.TopicPartition{}
	for _, tp := range d.partitions {
		if p, ok := image.Partition(tp); ok {
			byLeader[p.Leader] = append(byLeader[p.Leader], tp)
		} else if refreshErr != nil {
			left, cause = append(left, tp), refreshErr
		} else if c.host.HasLog != nil && c.host.HasLog(tp) {
			// Without its marker, the transaction would stay open for good once the newer metadata is back.
			left, cause = append(left, tp), fmt.Errorf("%w: %v has a log here, so the metadata may be from an older copy", rillog.ErrUnknownTopicOrPartition, tp)
		}
	}
	var (
		leaders sync.WaitGroup
		mu      sync.Mutex
	)
	for leader, partitions := range byLeader {
		leaders.Go(func() {
			answers, failure := c.writeMarkers(ctx, leader, d.MarkerRequest, partitions)
			mu.Lock()
			defer mu.Unlock()
			for _, tp := range partitions {
				// A partition on which the producer has moved on no longer has this transaction open.
				if err := answers.of(tp, failure); err != nil && !errors.Is(err, rillog.ErrInvalidProducerEpoch) {
					left, cause = append(left, tp), err
				}
			}
		})
	}
	leaders.Wait()
	slices.SortFunc(left, kafka.ComparePartitions)
	return left, cause
}

func (c *Coordinator) writeMarkers(ctx context.Context, leader int32, end partition.MarkerRequest, partitions []rillog.TopicPartition) (outcomes, error) {
	marker := kmsg.WriteTxnMarkersRequestMarker{ProducerID: end.ProducerID, ProducerEpoch: end.ProducerEpoch, Committed: end.Commit, CoordinatorEpoch: end.CoordinatorEpoch}
	if end.Bumped {
		marker.TransactionVersion = bumpedVersion
	}
	for topic, numbers := range kafka.ByTopic(partitions) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: numbers})
	}
	req := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}
	resp, err := exchange[*kmsg.WriteTxnMarkersResponse](ctx, c.host.View, c.markers, leader, partitions, req)
	if err != nil {
		return nil, err
	}
	answers := outcomes{}
	for _, m := range resp.Markers {
		for _, topic := range m.Topics {
			for _, p := range topic.Partitions {
				answers[rillog.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = errcode.Decode(p.ErrorCode, nil)
			}
		}
	}
	return answers, nil
}

// AddPartitionsAtCoordinator is AddPartitions, at the transaction's coordinator wherever that is. It is for
// partitions that this broker leads, and returns an error, or nil, for each.
func (c *Coordinator) AddPartitionsAtCoordinator(ctx context.Context, req AddPartitions) []error {
	deadline := time.Now().Add(addPartitionsTimeout)
	if !req.Deadline.IsZero() && req.Deadline.Before(deadline) {
		deadline = req.Deadline
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	errs := make([]error, len(req.Partitions))
	for failures := 1; ; failures++ {
		answers, failure := c.askCoordinator(ctx, req)
		var retriable error
		for i, tp := range req.Partitions {
			// That includes an unknown partition, which the coordinator has yet to hear of.
			if errs[i] = answers.of(tp, failure); errcode.Retriable(errs[i]) {
				retriable = errs[i]
			}
		}
		if retriable == nil {
			return errs
		}
		if c.additions.Pause(ctx, failures) != nil {
			for i := range errs {
				errs[i] = fmt.Errorf("%w: %s", rillog.ErrCoordinatorNotAvailable, retriable.Error())
			}
			return errs
		}
	}
}

func (c *Coordinator) askCoordinator(ctx context.Context, req AddPartitions) (outcomes, error) {
	if err := checkID(req.TransactionalID); err != nil {
		return nil, err
	}
	statePartition, err := c.topic.Partition(req.TransactionalID)
	if err != nil {
		return nil, err
	}
	state, _ := c.host.View.Image().Partition(statePartition)
	if state.Leader == c.host.BrokerID {
		errs, err := c.addHere(ctx, req)
		if err != nil && ctx.Err() != nil {
			return nil, fmt.Errorf("%w: %s", rillog.ErrCoordinatorNotAvailable, err.Error())
		}
		answers := make(outcomes, len(errs))
		for i := 0; err == nil && i < len(errs); i++ {
			answers[req.Partitions[i]] = errs[i]
		}
		return answers, err
	}
	resp, err := exchange[*kmsg.AddPartitionsToTxnResponse](ctx, c.host.View, c.additions, state.Leader, []rillog.TopicPartition{statePartition},
		&kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{encodeAddPartitions(req)}})
	if err != nil {
		return nil, err
	}
	answers := outcomes{}
	for _, t := range resp.Transactions {
		for _, topic := range t.Topics {
			for _, p := range topic.Partitions {
				answers[rillog.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = errcode.Decode(p.ErrorCode, nil)
			}
		}
	}
	return answers, errcode.Decode(resp.ErrorCode, nil)
}

// exchange sends a request to the leader of some partitions. A dead broker may never
// answer, so it gives up as soon as the view shows that the broker leads none of them.
func exchange[R kmsg.Response](ctx context.Context, view *metadata.View, links *client.Client, leader int32, partitions []rillog.TopicPartition, req kmsg.Request) (resp R, err error) {
	broker, alive := view.Image().Broker(leader)
	if !alive {
		return resp, fmt.Errorf("%v: %w", partitions[0], rillog.ErrLeaderNotAvailable)
	}
	node := rillog.Node{ID: leader}
	if broker.Host != "" {
		node.Addr = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	attempt, cancel := context.WithTimeout(ctx, exchangeTimeout)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		awaitLeaderChange(attempt, view, broker, partitions)
		cancel()
	})

	var (
		reply rillog.Reply
		raw   kmsg.Response
	)
	link, err := links.Link(attempt, node)
	if err == nil {
		if reply, err = link.Send(attempt, req); err == nil {
			raw, err = reply(attempt)
		}
		if err != nil {
			links.Drop(node, link)
		}
	}
	if err != nil {
		return resp, fmt.Errorf("%w: broker %d: %s", rillog.ErrNetwork, leader, err.Error())
	}
	resp, ok := raw.(R)
	if !ok {
		return resp, fmt.Errorf("%w: broker %d answered %T with %T", rillog.ErrUnknownServer, leader, req, raw)
	}
	return resp, nil
}

func awaitLeaderChange(ctx context.Context, view *metadata.View, leader metadata.Broker, partitions []rillog.TopicPartition) {
	for {
		image, replaced := view.Watch()
		leads := func(tp rillog.TopicPartition) bool {
			p, ok := image.Partition(tp)
			return ok && p.Leader == leader.ID
		}
		if now, _ := image.Broker(leader.ID); now.Epoch != leader.Epoch || !slices.ContainsFunc(partitions, leads) {
			return
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return
		}
	}
}
