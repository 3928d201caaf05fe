package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
)

// Metadata is one answer of a broker, with newer knowledge of its topics where the client has that.
// It is shared, and must not be changed.
type Metadata struct {
	ClusterID  string
	Controller int32 // -1 for none
	Brokers    []rillog.Node
	// Topics has an entry for each topic that was asked for, with Err set if there is no such topic.
	Topics map[string]*Topic
}

// Topic is a topic as a broker described it.
type Topic struct {
	Name string
	// ID changes when the topic is deleted and created again. Old brokers leave it zero.
	ID       rillog.TopicID
	Internal bool
	// Err is why the broker did not describe the topic. If it is nil there are partitions.
	Err error
	// Partitions are indexed by their number.
	Partitions []Partition
}

// Partition says where a partition lives.
type Partition struct {
	Leader        rillog.Node // its ID is -1 when there is none
	LeaderEpoch   int32
	Replicas, ISR []int32
}

// Leader finds the leader of a partition. Where that does not exist, the error is Final.
func (t *Topic) Leader(partition int32) (rillog.Node, error) {
	switch {
	case errors.Is(t.Err, rillog.ErrUnknownTopicOrPartition):
		return rillog.Node{}, Final(t.Err)
	case t.Err != nil:
		return rillog.Node{}, t.Err
	case partition < 0 || int(partition) >= len(t.Partitions):
		return rillog.Node{}, Final(fmt.Errorf("%w: topic %q has partitions 0 to %d, not %d",
			rillog.ErrUnknownTopicOrPartition, t.Name, len(t.Partitions)-1, partition))
	case t.Partitions[partition].Leader.ID < 0:
		return rillog.Node{}, fmt.Errorf("topic %q, partition %d: %w", t.Name, partition, rillog.ErrLeaderNotAvailable)
	}
	return t.Partitions[partition].Leader, nil
}

// Topic describes a topic, from the cache if it can, with retries. A topic
// that does not exist is ErrUnknownTopicOrPartition at once.
func (c *Client) Topic(ctx context.Context, name string) (*Topic, error) {
	var topic *Topic
	err := c.Retry(ctx, func() error {
		if topic = c.Cached(name); topic != nil {
			return nil
		}
		fresh, err := c.Refresh(ctx, []string{name}, false)
		if err != nil {
			return err
		}
		if topic = fresh.Topics[name]; errors.Is(topic.Err, rillog.ErrUnknownTopicOrPartition) {
			return Final(topic.Err)
		}
		return topic.Err
	})
	if err != nil {
		return nil, err
	}
	return topic, nil
}

// Refresh asks a broker about these topics, or with none about the brokers
// alone, and updates the cache. It makes one attempt: wrap it in Retry. With
// create, the broker may create missing topics; Apache Kafka does so in the
// background, and calls them unknown meanwhile.
func (c *Client) Refresh(ctx context.Context, topics []string, create bool) (*Metadata, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = create
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	for i, name := range topics {
		req.Topics[i].Topic = &name
	}
	m, err := c.describe(ctx, req, topics)
	if err == nil && len(m.Brokers) > 1 && slices.ContainsFunc(topics, func(name string) bool { return m.Topics[name].missing() }) {
		// The broker may lag, and the answer has made the client turn to another.
		if second, err := c.describe(ctx, req, topics); err == nil {
			return second, nil
		}
	}
	return m, err
}

// RefreshAll is Refresh for every topic of the cluster.
func (c *Client) RefreshAll(ctx context.Context) (*Metadata, error) {
	return c.describe(ctx, kmsg.NewPtrMetadataRequest(), nil)
}

func (c *Client) describe(ctx context.Context, req *kmsg.MetadataRequest, asked []string) (*Metadata, error) {
	if err := c.acquire(ctx, c.cache.refreshing); err != nil {
		return nil, err
	}
	defer func() { <-c.cache.refreshing }()
	from, err := c.cache.anyNode()
	if err != nil {
		return nil, err
	}
	m, _, err := c.describeAt(ctx, from, req, asked)
	return m, err
}

// describeAt needs cache.refreshing. It reports whether the broker's own answer was out of date.
func (c *Client) describeAt(ctx context.Context, from rillog.Node, req *kmsg.MetadataRequest, asked []string) (m *Metadata, stale bool, err error) {
	resp, err := doLookup(ctx, c, from, req, func(resp *kmsg.MetadataResponse) error {
		if resp.ErrorCode == 0 && len(resp.Brokers) == 0 {
			return fmt.Errorf("%w: it has not heard from a controller", rillog.ErrBrokerNotAvailable)
		}
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		return nil, false, fmt.Errorf("get metadata: %w", err)
	}
	m = readMetadata(resp)
	for _, name := range asked {
		if m.Topics[name] == nil {
			m.Topics[name] = missing(name)
		}
	}
	return m, c.cache.update(m, from, req.Topics == nil, c.opts.MetadataMaxAge), nil
}

func readMetadata(resp *kmsg.MetadataResponse) *Metadata {
	m := &Metadata{Controller: resp.ControllerID, Topics: make(map[string]*Topic, len(resp.Topics))}
	if resp.ClusterID != nil {
		m.ClusterID = *resp.ClusterID
	}
	nodes := make(map[int32]rillog.Node, len(resp.Brokers))
	for _, b := range resp.Brokers {
		nodes[b.NodeID] = NodeAt(b.NodeID, b.Host, b.Port)
		m.Brokers = append(m.Brokers, nodes[b.NodeID])
	}
	// Kafka shuffles the brokers, and Any should stay with one that works.
	slices.SortFunc(m.Brokers, func(a, b rillog.Node) int { return cmp.Compare(a.ID, b.ID) })
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		topic := &Topic{Name: *t.Topic, ID: t.TopicID, Internal: t.IsInternal}
		var err error
		if topic.Partitions, err = readPartitions(t, nodes); err != nil {
			topic.Err = fmt.Errorf("topic %q: %w", topic.Name, err)
		}
		m.Topics[topic.Name] = topic
	}
	return m
}

func readPartitions(t kmsg.MetadataResponseTopic, nodes map[int32]rillog.Node) ([]Partition, error) {
	if err := errcode.Decode(t.ErrorCode, nil); err != nil {
		return nil, err
	}
	if len(t.Partitions) == 0 {
		return nil, rillog.ErrLeaderNotAvailable
	}
	partitions := make([]Partition, len(t.Partitions))
	for i := range partitions {
		partitions[i] = Partition{Leader: rillog.Node{ID: -1}, LeaderEpoch: -1}
	}
	for _, p := range t.Partitions { // in any order
		if p.Partition < 0 || int(p.Partition) >= len(partitions) {
			return nil, fmt.Errorf("%w: the broker lists partition %d among %d", rillog.ErrUnknownServer, p.Partition, len(partitions))
		}
		node, ok := nodes[p.Leader]
		if !ok {
			node = rillog.Node{ID: -1}
		}
		partitions[p.Partition] = Partition{Leader: node, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR}
	}
	return partitions, nil
}

// NodeAt is the broker that a response describes. One without a listener has no address.
func NodeAt(id int32, host string, port int32) rillog.Node {
	if host == "" || port <= 0 {
		return rillog.Node{ID: id}
	}
	return rillog.Node{ID: id, Addr: net.JoinHostPort(host, strconv.Itoa(int(port)))}
}
