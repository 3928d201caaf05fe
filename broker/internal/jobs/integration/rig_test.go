// Package integration_test runs a queue's leader against brokers.
package integration_test

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/internal/jobs"
	"github.com/rillog/rillog/consumer/queue/protocol"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/log"
	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
	"github.com/rillog/rillog/producer"
	"github.com/rillog/rillog/replica"
)

const queue = "q"

var inboxTopic, stateTopic, logTopic = kafka.QueueInbox(queue), kafka.QueueState(queue), kafka.QueueLog(queue)

// rig is a queue's leader whose controller is the test. Its clients reach the broker that has the
// queue's topics or, while it lacks an election, a former leader that has only some of their records.
type rig struct {
	t               *testing.T
	ctx             context.Context
	current, former *broker.Broker
	view            *metadata.View
	replicas        *replica.Manager
	service         *jobs.Service
	epoch           int32

	mu sync.Mutex
	// lagging, unless empty, is the topic whose election the leader has yet to hear of.
	lagging string
	// undelivered is what the view lacks until the controller is asked after one of its topics.
	undelivered  map[string]*metadata.Topic
	noController bool
	logged       bytes.Buffer
}

func simulated(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, ctx: context.WithoutCancel(t.Context()), view: metadata.NewView()}
		r.current, r.former = r.openBroker(), r.openBroker()
		store, err := log.Open(r.ctx, "/data", log.StoreConfig{FS: simdisk.New(1)})
		require.NoError(t, err)
		r.closeLater(store.Close)
		r.replicas, err = replica.Start(store, replica.Config{})
		require.NoError(t, err)
		r.closeLater(r.replicas.Close)
		require.NoError(t, r.replicas.Attach(replica.Broker{ID: 1, View: r.view}))
		r.view.Joined(1)
		r.view.Synced(1)
		r.learn(map[string]*metadata.Topic{logTopic: topicOf(logTopic, 1)})
		r.create(inboxTopic, 1)
		test(t, r)
	})
}

func (r *rig) closeLater(closeIt func(context.Context) error) {
	r.t.Cleanup(func() { assert.NoError(r.t, closeIt(r.ctx)) })
}

func (r *rig) openBroker() *broker.Broker {
	b, err := broker.Open(r.ctx, broker.Config{
		Dir: "/data", FS: simdisk.New(1), Groups: broker.Groups{OffsetsPartitions: 1}, Transactions: broker.Transactions{StatePartitions: 1},
	})
	require.NoError(r.t, err)
	r.closeLater(b.Close)
	return b
}

func topicOf(name string, partitions int) *metadata.Topic {
	t := &metadata.Topic{Name: name, Partitions: make([]partition.State, partitions)}
	copy(t.ID[:], name)
	return t
}

func (r *rig) learn(topics map[string]*metadata.Topic) {
	r.view.Apply(1, metadata.Delta{Brokers: []metadata.Broker{{ID: 1}}, Level: metadata.Level2, Topics: topics})
}

func (r *rig) create(name string, partitions int) {
	for _, b := range []*broker.Broker{r.current, r.former} {
		require.NoError(r.t, admin.New(b).CreateTopic(r.ctx, admin.Topic{Name: name, Partitions: partitions}))
	}
	r.learn(map[string]*metadata.Topic{name: topicOf(name, partitions)})
}

func (r *rig) send(to *broker.Broker, rec rillog.Record, times int) {
	p, err := producer.New(to, producer.Config{})
	require.NoError(r.t, err)
	for range times {
		_, err := p.Send(r.ctx, rec)
		require.NoError(r.t, err)
	}
	require.NoError(r.t, p.Close(r.ctx))
}

// lead starts the queue's next leader, which has yet to hear of an election in the lagging topic, and lets it settle.
func (r *rig) lead(lagging string) {
	if r.service != nil {
		require.NoError(r.t, r.service.Close(r.ctx))
	}
	r.change(func() { r.lagging = lagging })
	r.service = jobs.New(r.ctx, jobs.Host{
		Logger: slog.New(slog.NewTextHandler(r, nil)), View: r.view, Replicas: r.replicas, Controller: r,
		Dialer: dialer{r.current.Dialer(), r}, Disk: roomyDisk{}, MaxTransactionTimeout: time.Minute,
	})
	r.closeLater(r.service.Close)
	r.epoch++
	config, err := topicconfig.Parse(nil)
	require.NoError(r.t, err)
	require.NoError(r.t, r.replicas.Assign(r.ctx, []partition.Role{{
		TopicPartition: rillog.TopicPartition{Topic: logTopic}, TopicID: r.view.Image().Topic(logTopic).ID, Config: config,
		Leader: 1, LeaderEpoch: r.epoch, PartitionEpoch: r.epoch, MinISR: 1, Replicas: []int32{1}, ISR: []int32{1},
	}})[0])
	time.Sleep(time.Second)
}

func (r *rig) call(req protocol.Request) *protocol.Response {
	req.Queue = queue
	resp, err := r.service.Call(r.ctx, &req, nil)(r.ctx)
	require.NoError(r.t, err)
	return resp
}

func (r *rig) stats() protocol.Stats { return r.call(protocol.Request{Op: protocol.OpStats}).Stats }

func (r *rig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *rig) Write(line []byte) (n int, err error) {
	r.change(func() { n, err = r.logged.Write(line) })
	return n, err
}

func (r *rig) log() (text string) {
	r.change(func() { text = r.logged.String() })
	return text
}

// Call implements controller.Caller. Only OpAwaitTopic brings news.
func (r *rig) Call(ctx context.Context, req controller.Request) error {
	var absent bool
	if r.change(func() { absent = r.noController }); absent {
		<-ctx.Done()
		return ctx.Err()
	}
	if await, ok := req.(*controller.Call[controller.BrokerAndTopic, struct{}]); ok {
		r.change(func() {
			if await.Args.Topic == r.lagging {
				r.lagging = ""
			}
			if r.undelivered[await.Args.Topic] != nil {
				r.learn(r.undelivered)
			}
		})
	}
	return nil
}

type dialer struct {
	rillog.Dialer
	rig *rig
}

func (d dialer) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	to := d.rig.current
	d.rig.change(func() {
		if d.rig.lagging != "" {
			to = d.rig.former
		}
	})
	link, err := to.Dialer().Dial(ctx, node, clientID)
	if err != nil {
		return nil, err
	}
	return untrimmed{link}, nil
}

// untrimmed keeps the jobs that were taken in the inbox, as they are until the next trim.
type untrimmed struct{ rillog.Link }

func (l untrimmed) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	if req.Key() == kmsg.DeleteRecords.Int16() {
		return nil, rillog.ErrPolicyViolation
	}
	return l.Link.Send(ctx, req)
}

type roomyDisk struct{}

func (roomyDisk) Full() bool       { return false }
func (roomyDisk) ReserveLow() bool { return false }
