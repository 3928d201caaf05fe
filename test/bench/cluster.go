package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/controller/admin"
)

// clusterStore is a client in this process of three nodes in child processes.
type clusterStore struct {
	store
	nodes map[int32]*child
	// leader leads the first partition or stream.
	leader int32
}

func openCluster(ctx context.Context, s spec) (store, error) {
	c := &clusterStore{nodes: map[int32]*child{}}
	if err := c.start(ctx, s); err != nil {
		return nil, errors.Join(err, c.close(ctx))
	}
	return c, nil
}

func (c *clusterStore) startNodes(ctx context.Context, s spec) (addrs []string, err error) {
	place, err := freePorts()
	if err != nil {
		return nil, err
	}
	for place.ID = 1; place.ID <= clusterSize; place.ID++ {
		own := s
		own.Dir = filepath.Join(s.Dir, fmt.Sprint(place.ID))
		started, err := startChild(ctx, job{Task: taskNode, Spec: own, Node: place})
		if err != nil {
			return nil, err
		}
		c.nodes[place.ID], addrs = started, append(addrs, loopback(place.Clients[place.ID-1]))
	}
	for _, n := range c.nodes {
		if _, err := n.next(); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

func (c *clusterStore) start(ctx context.Context, s spec) error {
	switch addrs, err := c.startNodes(ctx, s); {
	case err != nil:
		return err
	case s.Jobs != "":
		return c.joinQueue(ctx, addrs, s)
	case s.Kind == kindJetStream:
		return c.joinJetStream(ctx, addrs, s)
	default:
		return c.joinRillog(ctx, addrs, s)
	}
}

func freePorts() (s nodeConfig, err error) {
	for _, ports := range [][]int{s.Clients[:], s.Peers[:]} {
		for i := range ports {
			l, listenErr := net.Listen("tcp", loopback(0))
			if listenErr != nil {
				return s, listenErr
			}
			// Each is held until all are chosen, so that they differ.
			defer func() { err = errors.Join(err, l.Close()) }()
			ports[i] = l.Addr().(*net.TCPAddr).Port
		}
	}
	return s, nil
}

// leading finds the node that says that it leads.
func (c *clusterStore) leading(ctx context.Context) (found int32, err error) {
	err = retry(ctx, func(context.Context) error {
		for id, n := range c.nodes {
			if r, err := n.ask(); err != nil || r.Leads {
				found = id
				return err
			}
		}
		return errors.New("no node leads")
	})
	return found, err
}

func (c *clusterStore) joinRillog(ctx context.Context, addrs []string, s spec) (err error) {
	if c.leader, err = c.leading(ctx); err != nil {
		return err
	}
	if !s.OnController {
		c.leader = c.leader%clusterSize + 1
	}
	t := admin.Topic{Name: topic, Assignment: make([][]int32, s.Partitions)}
	for p := range t.Assignment {
		for r := range int32(clusterSize) {
			t.Assignment[p] = append(t.Assignment[p], (c.leader-1+int32(p)+r)%clusterSize+1)
		}
	}
	conn, err := remote.Dial(ctx, remote.Config{Brokers: addrs})
	if err != nil {
		return err
	}
	if err := admin.New(conn).CreateTopic(ctx, t); err != nil {
		return errors.Join(err, conn.Close(ctx))
	}
	s.Exists = true
	client, err := onConn(ctx, conn, s)
	if err == nil {
		c.store = client
	}
	return err
}

func (c *clusterStore) joinJetStream(ctx context.Context, addrs []string, s spec) error {
	conn, err := nats.Connect(strings.Join(addrs, ","))
	if err != nil {
		return err
	}
	client := &jetStreamStore{conn: conn}
	c.store = client
	if client.js, err = jetstream.New(conn); err != nil {
		return err
	}
	for i := range s.Partitions {
		client.streams = append(client.streams, streamName(i))
		// The servers refuse until all three know each other.
		if err := retry(ctx, func(ctx context.Context) error {
			_, err := client.js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName(i), Storage: jetstream.FileStorage, Retention: s.retention(), Replicas: clusterSize})
			return err
		}); err != nil {
			return err
		}
	}
	if c.leader, err = c.leading(ctx); err != nil {
		return err
	}
	// A client of the leader saves a hop. It turns to the others at once when that dies.
	conn.Close()
	addrs[0], addrs[c.leader-1] = addrs[c.leader-1], addrs[0]
	if conn, err = nats.Connect(strings.Join(addrs, ","), nats.DontRandomize(), nats.ReconnectWait(retryPause), nats.ReconnectJitter(0, 0)); err != nil {
		return err
	}
	client.conn = conn
	client.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(waitTimeout))
	return err
}

func (c *clusterStore) joinQueue(ctx context.Context, addrs []string, s spec) error {
	if s.Kind == kindJetStream {
		if err := c.joinJetStream(ctx, addrs, s); err != nil {
			return err
		}
		q, err := c.store.(*jetStreamStore).queue(ctx)
		c.store = q
		return err
	}
	conn, err := remote.Dial(ctx, remote.Config{Brokers: addrs})
	if err != nil {
		return err
	}
	q, err := queueOnConn(ctx, conn, topic, s)
	if err != nil {
		return errors.Join(err, conn.Close(ctx))
	}
	c.store = q
	return nil
}

func (c *clusterStore) killLeader() error {
	defer delete(c.nodes, c.leader)
	return c.nodes[c.leader].kill()
}

// close kills the nodes, whose data is about to be removed.
func (c *clusterStore) close(ctx context.Context) (err error) {
	if c.store != nil {
		err = c.store.close(ctx)
	}
	for _, n := range c.nodes {
		err = errors.Join(err, n.discard())
	}
	return err
}

const (
	retryPause = 10 * time.Millisecond
	// tryLimit ends one try of a request that a forming or failing cluster may drop.
	tryLimit = 3 * time.Second
)

// retry repeats try until it succeeds or waitTimeout ends.
func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		once, cancel := context.WithTimeout(ctx, tryLimit)
		err := try(once)
		if cancel(); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(retryPause)
	}
}
