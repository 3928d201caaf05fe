package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/coordinator/raft"
)

const clusterSize = 3

// nodeConfig is one node's place in a cluster. Nodes are numbered from 1.
type nodeConfig struct {
	ID int32
	// Clients and Peers hold the loopback ports of all nodes, in order.
	Clients, Peers [clusterSize]int
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// node is a running member of a cluster.
type node struct {
	status func() (report, error)
	close  func() error
}

// runNode reports once the node is ready, and then whenever it is asked.
func runNode(ctx context.Context, j job, asked <-chan struct{}, tell func(report) error) error {
	start := startRillogNode
	if j.Spec.Kind == kindJetStream {
		start = startJetStreamNode
	}
	n, err := start(ctx, j.Spec.Dir, j.Node)
	if err != nil {
		return err
	}
	for err = tell(report{}); err == nil && ctx.Err() == nil; {
		select {
		case <-asked:
			var r report
			if r, err = n.status(); err == nil {
				err = tell(r)
			}
		case <-ctx.Done():
		}
	}
	return errors.Join(err, n.close())
}

func startRillogNode(ctx context.Context, dir string, s nodeConfig) (n node, err error) {
	raftConfig := raft.Config{ID: s.ID, Dir: filepath.Join(dir, "raft"), Peers: map[int32]string{}}
	for i, port := range s.Peers {
		raftConfig.Peers[int32(i+1)] = loopback(port)
	}
	if raftConfig.Listener, err = net.Listen("tcp", raftConfig.Peers[s.ID]); err != nil {
		return n, err
	}
	cfg := broker.Config{ID: s.ID, Dir: filepath.Join(dir, "data")}
	if cfg.Listener, err = net.Listen("tcp", loopback(s.Clients[s.ID-1])); err != nil {
		return n, err
	}
	quorum, err := raft.Open(ctx, raftConfig)
	if err != nil {
		return n, err
	}
	cfg.Coordinator = quorum
	b, err := broker.Open(ctx, cfg)
	if err != nil {
		return n, err
	}
	n.status = func() (report, error) {
		stats, err := b.Controller().Stats(ctx)
		leader, term := quorum.Leader()
		return report{
			Leads:      stats.ActiveController == s.ID,
			RaftLeader: leader, RaftTerm: int64(term), Controller: stats.ActiveController, ControllerEpoch: int64(stats.Epoch),
		}, err
	}
	n.close = func() error { return b.Close(context.WithoutCancel(ctx)) }
	return n, b.Ready(ctx)
}

func startJetStreamNode(ctx context.Context, dir string, s nodeConfig) (node, error) {
	opts := &server.Options{
		ServerName: fmt.Sprint("n", s.ID), Host: "127.0.0.1", Port: s.Clients[s.ID-1], NoSigs: true, NoLog: true,
		Cluster:   server.ClusterOpts{Name: "bench", Host: "127.0.0.1", Port: s.Peers[s.ID-1]},
		JetStream: true, StoreDir: dir, SyncAlways: true,
	}
	for _, port := range s.Peers {
		opts.Routes = append(opts.Routes, &url.URL{Scheme: "nats", Host: loopback(port)})
	}
	srv, err := server.NewServer(opts)
	if err != nil {
		return node{}, err
	}
	srv.Start()
	n := node{
		status: func() (report, error) {
			return report{Leads: srv.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, streamName(0))}, nil
		},
		close: func() error { srv.Shutdown(); srv.WaitForShutdown(); return nil },
	}
	return n, retry(ctx, func(context.Context) error {
		if !srv.JetStreamIsCurrent() {
			return errors.New("JetStream has no leader")
		}
		return nil
	})
}
