package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// manyFailover kills a broker that leads every partition, and is not the controller.
func (b *bench) manyFailover(ctx context.Context) ([]row, error) {
	d, err := b.compareWithKafka(ctx)
	if err != nil {
		return nil, err
	}
	s := specOf("", b.sizes[0], b.partitionsOr(1000)[0])
	return d.pair(ctx, s, d.manyFailoverRun, row{
		title: fmt.Sprintf("SIGKILL of the leader of %s, until each has taken a write", plural(s.Partitions, "partition")), unit: "ms", goal: atMost(0.1),
	})
}

func (d *kafkaComparison) manyFailoverRun(ctx context.Context, s spec) (figures []float64, err error) {
	err = d.inNewDir(s, func(s spec) (err error) {
		c := &clusterStore{nodes: map[int32]*child{}}
		defer func() { err = errors.Join(err, c.close(ctx)) }()
		var addrs []string
		controller := int32(1)
		if s.Kind == kindKafka {
			addrs, err = d.kafka.startCluster(ctx, s, c.nodes)
		} else if addrs, err = c.startNodes(ctx, s); err == nil {
			controller, err = c.leading(ctx)
		}
		if err != nil {
			return err
		}
		c.leader = controller%clusterSize + 1
		client, err := franzClient(addrs[controller-1], kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordDeliveryTimeout(waitTimeout), kgo.UnknownTopicRetries(-1))
		if err != nil {
			return err
		}
		defer client.Close()
		st := newFranzStore(addrs[controller-1], topic, s, client)
		if err := retry(ctx, func(ctx context.Context) error { return st.createLedBy(ctx, c.leader) }); err != nil {
			return err
		}
		took, err := d.timeManyFailover(ctx, c, st, newTally(s.Size))
		figures = []float64{took}
		return err
	})
	return figures, err
}

func (b *bench) timeManyFailover(ctx context.Context, c *clusterStore, st *franzStore, sent *tally) (float64, error) {
	writeToEach := func() error {
		p := sent.generator()
		defer p.commit()
		return st.sendAll(ctx, p.upTo(st.partitions))
	}
	for run, warm := startCountdown(b.duration), false; !warm; warm = run.over.Load() {
		if err := writeToEach(); err != nil {
			return 0, err
		}
	}
	start := time.Now()
	if err := errors.Join(c.killLeader(), writeToEach()); err != nil {
		return 0, err
	}
	return microsecondsSince(start) / 1000, sent.check(ctx, st)
}

// createLedBy creates the topic on all three brokers. The other two are next in line for half of the partitions each.
func (f *franzStore) createLedBy(ctx context.Context, leader int32) error {
	t := kmsg.NewCreateTopicsRequestTopic()
	t.Topic, t.NumPartitions, t.ReplicationFactor = f.topic, -1, -1
	t.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}}
	others := []int32{leader%clusterSize + 1, (leader+1)%clusterSize + 1}
	for p := range int32(f.partitions) {
		slices.Reverse(others)
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p, Replicas: append([]int32{leader}, others...)})
	}
	req := kmsg.NewCreateTopicsRequest()
	req.Topics = append(req.Topics, t)
	resp, err := req.RequestWith(ctx, f.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.Topics[0].ErrorCode); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return nil // created by a try that ran out of time
}

// startCluster launches three brokers, of which the first is also the only controller, and waits until they listen.
func (k *kafka) startCluster(ctx context.Context, s spec, nodes map[int32]*child) (addrs []string, err error) {
	place, err := freePorts()
	if err != nil {
		return nil, err
	}
	var brokers []*tcpBroker
	for id := int32(1); id <= clusterSize; id++ {
		own, dir := *k, filepath.Join(s.Dir, fmt.Sprint(id))
		addrs = append(addrs, loopback(place.Clients[id-1]))
		if id > 1 {
			own.settings = slices.Concat(k.settings, []string{"process.roles=broker", fmt.Sprint("node.id=", id), "listeners=PLAINTEXT://" + addrs[id-1]})
		}
		settings, err := own.format(ctx, dir, place)
		if err != nil {
			return nil, err
		}
		c := &child{cmd: k.command(ctx, "kafka.Kafka", settings)}
		if c.cmd.Stderr, err = os.Create(dir + ".log"); err != nil {
			return nil, err
		}
		if err := errors.Join(c.cmd.Start(), c.cmd.Stderr.(*os.File).Close()); err != nil {
			return nil, err
		}
		nodes[id], brokers = c, append(brokers, &tcpBroker{addr: addrs[id-1], pid: c.cmd.Process.Pid, launched: time.Now()})
	}
	for _, t := range brokers {
		if err := t.awaitListener(ctx); err != nil {
			said, _ := os.ReadFile(filepath.Join(s.Dir, fmt.Sprint(slices.Index(brokers, t)+1, ".log")))
			return nil, fmt.Errorf("%w\n%s", err, said)
		}
	}
	return addrs, nil
}
