package producer_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/vfs/simdisk"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/producer"
)

// topic is the one that a rig starts with. It has one partition.
const topic = "t"

// rig is a real broker on a simulated disk and clock, behind a dialer that can
// tamper with requests. Like a remote broker, it survives a restart.
type rig struct {
	wire.Owner
	t    *testing.T
	cfg  broker.Config
	disk *simdisk.Disk

	mu       sync.Mutex
	broker   *broker.Broker
	faults   map[kmsg.Key]fault
	requests [][]batch.Batch // the headers in each Produce
}

// fault stands in for Link.Send. Pass hands the request to the broker.
type fault func(req kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error)

func simulate(t *testing.T, test func(*testing.T, *rig)) { simulateWith(t, broker.Config{}, test) }

func simulateWith(t *testing.T, cfg broker.Config, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		cfg.Dir = "/data"
		r := &rig{t: t, cfg: cfg, disk: simdisk.New(1), faults: map[kmsg.Key]fault{}}
		r.start()
		t.Cleanup(func() { assert.NoError(t, r.broker.Close(context.WithoutCancel(t.Context()))) })
		r.create(topic, 1, nil)
		test(t, r)
	})
}

func (r *rig) start() {
	r.cfg.FS = r.disk
	b, err := broker.Open(r.t.Context(), r.cfg)
	require.NoError(r.t, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broker = b
}

func (r *rig) restart() {
	require.NoError(r.t, r.broker.Close(r.t.Context()))
	r.start()
}

func (r *rig) create(name string, partitions int, settings map[string]string) {
	require.NoError(r.t, r.broker.Controller().CreateTopic(r.t.Context(), controller.Topic{Name: name, Partitions: partitions, Settings: settings}))
}

func (r *rig) producer(cfg producer.Config) *producer.Producer {
	return open(r.t, wire.NewConn(r), cfg)
}

// warm returns a producer that has written one record to topic.
func (r *rig) warm(cfg producer.Config) *producer.Producer {
	p := r.producer(cfg)
	send(r.t, p, record(topic, "first"))
	return p
}

func (r *rig) values() []string { return values(r.t, r.broker, topic, 0) }

// inject replaces the fault for a kind of request. Nil removes it.
func (r *rig) inject(key kmsg.Key, f fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[key] = f
}

// produced returns the Produce requests since the last call, once nothing more can happen without time passing.
func (r *rig) produced() [][]batch.Batch {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = nil
	return requests
}

func (r *rig) dialer() rillog.Dialer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broker.Dialer()
}

func (r *rig) Seeds() []rillog.Node  { return r.dialer().Seeds() }
func (r *rig) Done() <-chan struct{} { return nil }

func (r *rig) Dial(ctx context.Context, node rillog.Node, clientID string) (rillog.Link, error) {
	link, err := r.dialer().Dial(ctx, node, clientID)
	if err != nil {
		return nil, asRemote(err)
	}
	return &riggedLink{link, r}, nil
}

func asRemote(err error) error {
	if errors.Is(err, rillog.ErrClosed) {
		return rillog.ErrNetwork
	}
	return err
}

type riggedLink struct {
	rillog.Link
	rig *rig
}

func (l *riggedLink) Send(ctx context.Context, req kmsg.Request) (rillog.Reply, error) {
	l.rig.mu.Lock()
	f := l.rig.faults[kmsg.Key(req.Key())]
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		var headers []batch.Batch
		for _, t := range produce.Topics {
			for _, p := range t.Partitions {
				headers = append(headers, append(batch.Batch{}, p.Records[:batch.HeaderSize]...))
			}
		}
		l.rig.requests = append(l.rig.requests, headers)
	}
	l.rig.mu.Unlock()

	pass := func() (rillog.Reply, error) {
		reply, err := l.Link.Send(ctx, req)
		return func(ctx context.Context) (kmsg.Response, error) {
			resp, err := reply(ctx)
			return resp, asRemote(err)
		}, asRemote(err)
	}
	if f == nil {
		return pass()
	}
	return f(req, pass)
}

// inTurn applies each fault to one request, and then lets requests through. A nil fault does so too.
func inTurn(faults ...fault) fault {
	turns := make(chan fault, len(faults))
	for _, f := range faults {
		turns <- f
	}
	close(turns)
	return func(req kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
		if f := <-turns; f != nil {
			return f(req, pass)
		}
		return pass()
	}
}

// unreachable fails a request before it is sent.
func unreachable(kmsg.Request, func() (rillog.Reply, error)) (rillog.Reply, error) {
	return nil, rillog.ErrNetwork
}

// loseRequest loses a request after it was sent.
func loseRequest(kmsg.Request, func() (rillog.Reply, error)) (rillog.Reply, error) {
	return func(context.Context) (kmsg.Response, error) { return nil, rillog.ErrNetwork }, nil
}

// loseReply lets a request take effect, and loses the answer.
func loseReply(_ kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
	reply, err := pass()
	return func(ctx context.Context) (kmsg.Response, error) {
		_, _ = reply(ctx)
		return nil, rillog.ErrNetwork
	}, err
}

// held delays the answer that f gives, or with a nil f the broker's, until gate closes.
func held(gate <-chan struct{}, f fault) fault {
	return func(req kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
		reply, err := inTurn(f)(req, pass)
		return func(ctx context.Context) (kmsg.Response, error) {
			resp, err := reply(ctx)
			select {
			case <-gate:
				return resp, err
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}, err
	}
}

// answer answers every batch of a Produce in the broker's place, with offset 0 or an error.
func answer(err error) fault {
	return func(req kmsg.Request, _ func() (rillog.Reply, error)) (rillog.Reply, error) {
		resp := kmsg.NewPtrProduceResponse()
		for _, t := range req.(*kmsg.ProduceRequest).Topics {
			answers := kmsg.ProduceResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				a := kmsg.ProduceResponseTopicPartition{Partition: p.Partition}
				a.ErrorCode, a.ErrorMessage = errcode.Encode(err)
				answers.Partitions = append(answers.Partitions, a)
			}
			resp.Topics = append(resp.Topics, answers)
		}
		return func(context.Context) (kmsg.Response, error) { return resp, nil }, nil
	}
}

// edited changes the broker's answer.
func edited[R kmsg.Response](edit func(R)) fault {
	return func(_ kmsg.Request, pass func() (rillog.Reply, error)) (rillog.Reply, error) {
		reply, err := pass()
		return func(ctx context.Context) (kmsg.Response, error) {
			resp, err := reply(ctx)
			if err == nil {
				edit(resp.(R))
			}
			return resp, err
		}, err
	}
}

// large is the size of a record that is sent without waiting for earlier requests.
const large = 260 << 10

// pipeline sends n large records, a request each for as long as the producer allows.
func pipeline(t *testing.T, p *producer.Producer, n int) *outcomes {
	t.Helper()
	got := new(outcomes)
	for i := range n {
		got.send(t, p, record(topic, padded(i, large)))
		synctest.Wait()
	}
	return got
}
