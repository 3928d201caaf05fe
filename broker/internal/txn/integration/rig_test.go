package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/batch"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
)

const topic, partitions = "out", 3

func cluster(brokers int, offsetsInCoordinator bool) brokertest.Config {
	return brokertest.Config{Brokers: brokers, Configure: func(_ int32, cfg *broker.Config) {
		cfg.Transactions.StatePartitions, cfg.Groups.OffsetsPartitions, cfg.Groups.OffsetsInCoordinator = 1, 1, offsetsInCoordinator
	}}
}

// rig speaks Kafka's requests to a cluster that has the topic, and retries what may be retried.
type rig struct {
	*brokertest.Cluster
	t     *testing.T
	links *client.Client
}

func newRig(t *testing.T, c *brokertest.Cluster) *rig {
	r := &rig{c, t, client.New(c.Conn().Dialer(), client.Options{RequestTimeout: 8 * time.Second, RetryTimeout: 2 * time.Minute})}
	t.Cleanup(r.links.Close)
	c.CreateTopic(admin.Topic{Name: topic, Partitions: partitions})
	for _, coordinator := range []client.Target{client.Group("g"), client.Transaction("id")} {
		require.NoError(t, r.links.Retry(t.Context(), func() error { _, err := r.links.Resolve(t.Context(), coordinator); return err }))
	}
	c.Settle()
	return r
}

// lone runs a test on one broker, with both protocols.
func lone(t *testing.T, test func(*testing.T, *rig, *instance)) {
	for name, bumps := range map[string]bool{"older": false, "bumping": true} {
		t.Run(name, func(t *testing.T) {
			brokertest.Run(t, cluster(1, false), func(t *testing.T, c *brokertest.Cluster) {
				r := newRig(t, c)
				test(t, r, r.start(bumps))
			})
		})
	}
}

func call[R kmsg.Response](r *rig, to client.Target, req kmsg.Request, code func(R) int16) (R, error) {
	return client.Call(context.Background(), r.links, to, req, func(resp R) error { return errcode.Decode(code(resp), nil) })
}

// instance is a transactional producer.
type instance struct {
	*rig
	bumps     bool
	id        int64
	epoch     int16
	sequences [partitions]int32
}

func (r *rig) start(bumps bool) *instance {
	resp, err := call(r, client.Transaction("id"),
		&kmsg.InitProducerIDRequest{TransactionalID: new("id"), TransactionTimeoutMillis: 300_000, ProducerID: -1, ProducerEpoch: -1},
		func(resp *kmsg.InitProducerIDResponse) int16 { return resp.ErrorCode })
	require.NoError(r.t, err)
	return &instance{rig: r, bumps: bumps, id: resp.ProducerID, epoch: resp.ProducerEpoch}
}

func (p *instance) send(partition int32, value string) error {
	if !p.bumps {
		_, err := call(p.rig, client.Transaction("id"), &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: "id", ProducerID: p.id, ProducerEpoch: p.epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{partition}}},
		}, func(resp *kmsg.AddPartitionsToTxnResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
		if err != nil {
			return err
		}
	}
	return p.produce(partition, value, -1)
}

func (p *instance) produce(partition int32, value string, acks int16) error {
	var builder batch.Builder
	batch.Add(&builder, time.Now().UnixMilli(), nil, []byte(value), nil)
	b, err := builder.Finish(batch.Producer{ID: p.id, Epoch: p.epoch, Sequence: p.sequences[partition]}, batch.None, nil)
	if err != nil {
		return err
	}
	b.SetTransactional()
	req := &kmsg.ProduceRequest{TransactionID: new("id"), Acks: acks, TimeoutMillis: 7000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: b}}}}}
	wire.UseTransactionsV2(req, p.bumps)
	if _, err = call(p.rig, client.Leader(topic, partition), req, func(resp *kmsg.ProduceResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode }); err == nil {
		p.sequences[partition]++
	}
	return err
}

func (p *instance) sendOffset(offset int64) error {
	if !p.bumps {
		_, err := call(p.rig, client.Transaction("id"), &kmsg.AddOffsetsToTxnRequest{TransactionalID: "id", ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g"},
			func(resp *kmsg.AddOffsetsToTxnResponse) int16 { return resp.ErrorCode })
		if err != nil {
			return err
		}
	}
	return p.commitOffset(offset)
}

func (p *instance) commitOffset(offset int64) error {
	req := &kmsg.TxnOffsetCommitRequest{TransactionalID: "id", Group: "g", ProducerID: p.id, ProducerEpoch: p.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}}
	wire.UseTransactionsV2(req, p.bumps)
	_, err := call(p.rig, client.Group("g"), req, func(resp *kmsg.TxnOffsetCommitResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
	return err
}

// write sends a value to every partition, and an offset.
func (p *instance) write(value string, offset int64) error {
	for partition := range int32(partitions) {
		if err := p.send(partition, value); err != nil {
			return err
		}
	}
	return p.sendOffset(offset)
}

func (p *instance) end(commit bool) error {
	req := &kmsg.EndTxnRequest{TransactionalID: "id", ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
	wire.UseTransactionsV2(req, p.bumps)
	resp, err := call(p.rig, client.Transaction("id"), req, func(resp *kmsg.EndTxnResponse) int16 { return resp.ErrorCode })
	if err == nil && p.bumps {
		p.id, p.epoch, p.sequences = resp.ProducerID, resp.ProducerEpoch, [partitions]int32{}
	}
	return err
}

// abortAt writes one marker, without the coordinator.
func (r *rig) abortAt(partition int32, id int64, epoch int16, coordinatorEpoch int32) error {
	_, err := call(r, client.Leader(topic, partition), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: id, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{partition}}},
	}}}, func(resp *kmsg.WriteTxnMarkersResponse) int16 {
		return resp.Markers[0].Topics[0].Partitions[0].ErrorCode
	})
	return err
}

func (r *rig) fetchOffset(stable bool) kmsg.OffsetFetchResponseTopicPartition {
	resp, err := call(r, client.Group("g"), &kmsg.OffsetFetchRequest{Group: "g", RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}},
		func(resp *kmsg.OffsetFetchResponse) int16 { return resp.ErrorCode })
	require.NoError(r.t, err)
	return resp.Topics[0].Partitions[0]
}

// read reports too whether the partition has no transaction open.
func (r *rig) read(topic string, partition int32) (values []string, stable bool) {
	p, err := r.Broker(r.Leader(topic, partition)).Partition(topic, partition)
	require.NoError(r.t, err)
	stable = p.LastStableOffset() == p.Offsets().End
	for e, err := range p.Read(r.t.Context(), 0) {
		require.NoError(r.t, err)
		values = append(values, string(e.Value))
	}
	return values, stable
}

// want checks the group's offset, and that every partition has just these values, without waiting.
func (r *rig) want(offset int64, values ...string) {
	r.t.Helper()
	for partition := range int32(partitions) {
		got, _ := r.read(topic, partition)
		require.Equal(r.t, values, got, "partition %d", partition)
	}
	require.Equal(r.t, offset, r.fetchOffset(false).Offset)
}

func (r *rig) awaitStable() {
	r.t.Helper()
	r.Await("every transaction to end", func() bool {
		for partition := range int32(partitions) {
			if _, stable := r.read(topic, partition); !stable {
				return false
			}
		}
		_, stable := r.read(kafka.OffsetsTopic, 0)
		return stable
	})
}

func plainCommit(offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Group: "g", Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}}}}
}

func (r *rig) commitPlain(offset int64) error {
	_, err := call(r, client.Group("g"), plainCommit(offset), func(resp *kmsg.OffsetCommitResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
	return err
}
