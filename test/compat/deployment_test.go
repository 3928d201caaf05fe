package compat_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/security"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/coordinator/raft"
	"github.com/rillog/rillog/coordinator/watch"
	"github.com/rillog/rillog/internal/shutdown"
	"github.com/rillog/rillog/internal/simnet"
)

// The ways in which a deployment's files were left.
const (
	backedUp = "backup"
	killed   = "killed"
	closed   = "closed"
)

type backend int

const (
	embedded backend = iota
	sharedWatch
	onRaft
)

// layout is a way to run Rillog.
type layout struct {
	name    string
	backend backend
	size    int32
	// endings come about in this order, after a backup.
	endings []string
	// backupsFrom is the first release whose set has a backup, if any has.
	backupsFrom int
	// snapshotted has commits enough for a Raft snapshot, and keeps its offsets in the coordinator.
	snapshotted bool
}

var (
	single       = layout{name: "lone", backend: embedded, size: 1, endings: []string{killed, closed}, backupsFrom: 1}
	singleOnRaft = layout{name: "aged-raft", backend: onRaft, size: 1, endings: []string{closed}, backupsFrom: 2, snapshotted: true}
	layouts      = []layout{
		single, singleOnRaft,
		{name: "watch", backend: sharedWatch, size: 3, endings: []string{killed, closed}},
		{name: "raft", backend: onRaft, size: 3, endings: []string{killed, closed}, backupsFrom: 2},
	}
)

func (l layout) endingsIn(release int) []string {
	if l.backupsFrom == 0 || release < l.backupsFrom {
		return l.endings
	}
	return append([]string{backedUp}, l.endings...)
}

var brokerLogin = rillog.Login{Mechanism: rillog.Plain, User: "broker", Password: password}

// generatedIDs are what the writer did not choose, kept beside the directories.
type generatedIDs struct {
	EventsID string
	// Idempotent wrote to the topic payments, and Pending has a transaction open.
	Idempotent, Pending producerIdentity
	// The rest is there from v2 on.
	MemberEpoch int32
	Token       tokenFacts
}

type producerIdentity struct {
	ID    int64
	Epoch int16
}

const idsFile = "facts.json"

// deployment runs a layout's brokers on real files and a simulated network.
type deployment struct {
	*testing.T
	layout
	root          string
	generatedIDs  generatedIDs
	topicDefaults map[string]string

	// The rest is set while the deployment is open.
	net        *simnet.Network
	clientHost *simnet.Host
	brokers    []*broker.Broker
	tree       *watch.Coordinator
	conn       rillog.Conn
	admin      *admin.Client
	// closeLast clients are closed after the brokers, so that they finish nothing.
	closeLast []closer
	// workers end with those clients.
	workers sync.WaitGroup
}

type closer interface{ Close(context.Context) error }

func (s *deployment) dir(kind string, id int32) string { return filepath.Join(s.root, name(kind, id)) }

func name(kind string, id int32) string { return fmt.Sprint(kind, "-", id) }

func (s *deployment) saveIDs(dir string) {
	data, err := json.Marshal(s.generatedIDs)
	require.NoError(s, err)
	require.NoError(s, os.WriteFile(filepath.Join(dir, idsFile), data, 0o600))
}

func (s *deployment) loadIDs() {
	data, err := os.ReadFile(filepath.Join(s.root, idsFile))
	require.NoError(s, err)
	require.NoError(s, json.Unmarshal(data, &s.generatedIDs))
}

func (s *deployment) open() {
	s.Cleanup(s.close)
	s.net = simnet.New()
	s.clientHost = s.net.Boot("client")
	if s.backend == sharedWatch {
		var err error
		s.tree, err = watch.Open(s.Context(), watch.Config{Dir: s.dir("watch", 1), FS: unsynced{}})
		require.NoError(s, err)
	}
	for id := int32(1); id <= s.size; id++ {
		s.brokers = append(s.brokers, s.openBroker(id))
	}
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	for _, b := range s.brokers {
		require.NoError(s, b.Ready(ctx))
	}
	s.conn, s.admin = s.brokers[0], admin.New(s.brokers[0])
	s.awaitReplicas()
}

func (s *deployment) openBroker(id int32) *broker.Broker {
	host := s.net.Boot(name("broker", id))
	ctx := s.Context()
	cfg := broker.Config{
		Dir: s.dir("broker", id), FS: unsynced{}, ID: id, Dial: host.Dial, CompactionCheckInterval: time.Second, TopicDefaults: s.topicDefaults,
		Groups:       broker.Groups{OffsetsPartitions: 2, OffsetsInCoordinator: s.snapshotted},
		Transactions: broker.Transactions{StatePartitions: 2},
		Security: security.Config{
			Mechanisms: []rillog.Mechanism{rillog.Plain, rillog.ScramSHA256, rillog.ScramSHA512}, ACLs: true,
			Login: brokerLogin, Tokens: security.Tokens{Secret: password},
		},
	}
	var err error
	switch s.backend {
	case sharedWatch:
		cfg.Coordinator, err = s.tree.Share()
	case onRaft:
		node := raft.Config{Dir: s.dir("raft", id), ID: id, Dial: host.Dial, Peers: map[int32]string{}}
		for peer := int32(1); peer <= s.size; peer++ {
			node.Peers[peer] = name("broker", peer) + ":9093"
		}
		node.Listener, err = host.Listen(node.Peers[id])
		require.NoError(s, err)
		cfg.Coordinator, err = raft.Open(ctx, node)
	}
	require.NoError(s, err)
	cfg.Listener, err = host.Listen(name("broker", id) + ":9092")
	require.NoError(s, err)
	b, err := broker.Open(ctx, cfg)
	require.NoError(s, err)
	return b
}

// awaitReplicas waits until every partition has a leader, and a replica in sync on each broker.
func (s *deployment) awaitReplicas() {
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		topics, err := s.admin.ListTopics(s.Context())
		require.NoError(c, err)
		for _, topic := range topics {
			info, err := s.admin.DescribeTopic(s.Context(), topic)
			require.NoError(c, err)
			for _, p := range info.Partitions {
				require.Positive(c, p.Leader, topic)
				require.Len(c, p.ISR, int(s.size), topic)
			}
		}
	}, time.Minute, 200*time.Millisecond)
}

func (s *deployment) close() {
	ctx := context.WithoutCancel(s.Context())
	for _, b := range slices.Backward(s.brokers) {
		assert.NoError(s, b.Close(ctx)) //nolint:testifylint // the rest must be closed too
	}
	if s.tree != nil {
		assert.NoError(s, s.tree.Close(ctx)) //nolint:testifylint // likewise
	}
	for _, client := range s.closeLast {
		_ = client.Close(shutdown.Expired(ctx)) // its broker is gone
	}
	s.workers.Wait()
	s.brokers, s.tree, s.closeLast = nil, nil, nil
}

// verify looks for damage in every file, also those that opening and reading would not touch.
func (s *deployment) verify() {
	for id := int32(1); id <= s.size; id++ {
		damage, err := broker.Verify(s.Context(), s.dir("broker", id))
		require.NoError(s, err)
		require.Empty(s, damage)
		if s.backend == onRaft {
			damage, err = raft.Verify(s.Context(), s.dir("raft", id))
			require.NoError(s, err)
			require.Empty(s, damage)
		}
	}
}
