package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const countedKeys = 100_000

//go:embed Count.java
var countSource []byte

// counter counts the records of a topic by key into another, and says how long
// that took from the first record to the last. It returns once all is committed.
type counter func(ctx context.Context, conn rillog.Conn, input, output string, records uint64) (time.Duration, error)

// statefulStream counts one stored topic again and again, each side over TCP on its own broker.
func (b *bench) statefulStream(ctx context.Context) (rows []row, err error) {
	d, err := b.compareWithKafka(ctx)
	if err != nil {
		return nil, err
	}
	err = d.withBoth(ctx, func() (err error) {
		counters := map[string]counter{kindRillog: countWithRillog}
		if !d.alone {
			var stop func() error
			if counters[kindKafka], stop, err = d.startKafkaStreams(ctx); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, stop()) }()
		}
		for _, size := range b.sizes {
			for _, partitions := range b.partitionsOr(4) {
				more, err := d.compareCounts(ctx, specOf("", size, partitions), counters)
				if rows = append(rows, more...); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return rows, err
}

func (d *kafkaComparison) compareCounts(ctx context.Context, s spec, counters map[string]counter) (rows []row, err error) {
	jobs := map[string]*countJob{}
	for kind, count := range counters {
		conn, dialErr := remote.Dial(ctx, remote.Config{Brokers: []string{d.brokers[kind].addr}})
		if dialErr != nil {
			return nil, dialErr
		}
		j := &countJob{spec: s, broker: d.brokers[kind], conn: conn, count: count, input: "input-" + rand.Text(), records: recordsIn(d.storedMB, s.Size)}
		defer func() { err = errors.Join(err, j.deleteTopics(ctx, j.input), conn.Close(ctx)) }()
		if err := j.fill(ctx); err != nil {
			return nil, fmt.Errorf("fill %s: %w", kind, err)
		}
		if _, err := j.run(ctx); err != nil {
			return nil, fmt.Errorf("warm %s up: %w", kind, err)
		}
		jobs[kind] = j
	}
	rows, err = d.pair(ctx, s, func(ctx context.Context, s spec) ([]float64, error) { return jobs[s.Kind].run(ctx) },
		row{title: fmt.Sprintf("Exactly-once count of %d keys, %s", countedKeys, plural(s.Partitions, "partition")), unit: unitRate, goal: atLeast(2, 2)})
	for i := range rows {
		rows[i].peer = "Kafka Streams on Apache Kafka"
	}
	return rows, err
}

// countJob is one side's input, and its way to count that.
type countJob struct {
	spec
	broker  *tcpBroker
	conn    rillog.Conn
	count   counter
	input   string
	records uint64
	// want is how many records each key has.
	want map[string]int64
}

func (j *countJob) fill(ctx context.Context) error {
	if err := admin.New(j.conn).CreateTopic(ctx, admin.Topic{Name: j.input, Partitions: j.Partitions}); err != nil {
		return err
	}
	p, err := producer.New(j.conn, producer.Config{})
	if err != nil {
		return err
	}
	values := newTally(j.Size).generator()
	j.want = map[string]int64{}
	for i := uint64(0); i < j.records && err == nil; i++ {
		key := "key-" + strconv.FormatUint(scramble(i)%countedKeys, 10)
		j.want[key]++
		err = p.SendAsync(ctx, rillog.Record{Topic: j.input, Key: []byte(key), Value: values.next()}, nil)
	}
	return errors.Join(err, p.Close(ctx))
}

// run counts in a new group, and checks each key's last count.
func (j *countJob) run(ctx context.Context) (figures []float64, err error) {
	output := "counts-" + rand.Text()
	if err := admin.New(j.conn).CreateTopic(ctx, admin.Topic{Name: output, Partitions: j.Partitions}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, j.deleteTopics(ctx, output)) }()
	elapsed, err := j.count(ctx, j.conn, j.input, output, j.records)
	if err != nil {
		return nil, err
	}
	// A commit is answered before its markers are written.
	err = retry(ctx, func(context.Context) error { return j.check(ctx, output) })
	return []float64{float64(j.records) / elapsed.Seconds() / 1000}, err
}

func (j *countJob) check(ctx context.Context, output string) (err error) {
	c, err := consumer.New(j.conn, consumer.Config{Topics: []string{output}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	got := map[string]int64{}
	for rec, err := range consumer.NewTyped(c, consumer.String, consumer.Int64).CatchUp(ctx) {
		if err != nil {
			return err
		}
		got[rec.Key] = rec.Value
	}
	for key, want := range j.want {
		if got[key] != want {
			return fmt.Errorf("%s was counted %d times, not %d", key, got[key], want)
		}
	}
	return nil
}

// deleteTopics takes a run's changelog with its output, and waits until the broker rests.
func (j *countJob) deleteTopics(ctx context.Context, prefix string) error {
	topics := admin.New(j.conn)
	names, err := topics.ListTopics(ctx)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			err = errors.Join(err, topics.DeleteTopic(ctx, name))
		}
	}
	_, restErr := j.broker.cpuAtRest()
	return errors.Join(err, restErr)
}

func countWithRillog(ctx context.Context, conn rillog.Conn, input, output string, records uint64) (elapsed time.Duration, err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	counts, sink := stream.NewStore("counts", producer.Int64, consumer.Int64), stream.To(output, producer.String, producer.Int64)
	var began time.Time
	var seen uint64
	err = stream.Run(running, conn, stream.Config{Group: output, Topics: []string{input}, Stores: []stream.AnyStore{counts}}, consumer.String, consumer.Bytes,
		func(_ context.Context, in consumer.TypedRecord[string, []byte], out *stream.Output) error {
			if seen++; seen == 1 {
				began = time.Now()
			}
			count, _ := counts.Get(out, in.Key)
			counts.Put(out, in.Key, count+1)
			sink.Emit(out, in.Key, count+1)
			if seen == records {
				elapsed = time.Since(began)
				stop()
			}
			return nil
		})
	return elapsed, errors.Join(err, ctx.Err())
}

// startKafkaStreams starts the one JVM that makes all of Kafka's runs.
func (d *kafkaComparison) startKafkaStreams(ctx context.Context) (count counter, stop func() error, err error) {
	source := filepath.Join(d.dir, "Count.java")
	if err := os.WriteFile(source, countSource, 0o600); err != nil {
		return nil, nil, err
	}
	var said strings.Builder
	c := &child{cmd: d.kafka.command(ctx, source, d.brokers[kindKafka].addr, filepath.Join(d.dir, "streams"))}
	c.cmd.Stderr = &said
	if err := c.start(); err != nil {
		return nil, nil, err
	}
	count = func(_ context.Context, _ rillog.Conn, input, output string, records uint64) (elapsed time.Duration, err error) {
		if _, err = fmt.Fprintln(c.input, input, output, records); err == nil {
			err = c.reports.Decode(&elapsed)
		}
		return elapsed, err
	}
	return count, func() error {
		if err := c.kill(); err != nil {
			return fmt.Errorf("run Kafka Streams: %w\n%s", err, &said)
		}
		return nil
	}, nil
}
