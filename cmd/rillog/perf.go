package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/conf"
	"github.com/rillog/rillog/producer"
)

// perfBytes bounds the values of one test, unless --num-records does.
const perfBytes = 1_000_000_000

type perfFlags struct {
	target
	perfLimits
	client   clientProperties
	cmd      *cobra.Command
	topic    admin.Topic
	settings []string
	tests    []string
	producer producer.Config
	consumer consumer.Config
}

func perfCommand() *cobra.Command {
	f := &perfFlags{}
	f.cmd = &cobra.Command{
		Use:   "perf",
		Short: "Measure throughput and latency, on a new topic that is deleted afterwards",
		Example: "  rillog perf --data-dir /mnt/disk\n" +
			"  rillog perf --bootstrap-server localhost:9092 --tests senders --throughput 5000 --duration 30s",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	f.client.addFlags(f.cmd, "producer")
	f.cmd.Flag("data-dir").Usage = "run an embedded broker in a temporary directory inside `DIR` (default: the current one)"
	flags := f.cmd.Flags()
	flags.StringSliceVar(&f.tests, "tests", perfTestNames(), "the `NAMES` of the tests to run; what they send is always consumed")
	flags.DurationVar(&f.duration, "duration", 3*time.Second, "end each test after `TIME`")
	flags.Int64Var(&f.records, "num-records", 0, "end each test after `N` records, if that is sooner (default: 1 GB of them)")
	flags.IntVar(&f.size, "record-size", 100, "send values of `BYTES`")
	flags.IntVar(&f.senders, "senders", 64, "run the senders test with `N` goroutines")
	flags.Int64Var(&f.throughput, "throughput", -1, "send `N` records a second, or with -1 as many as possible")
	flags.StringVar(&f.topic.Name, "topic", "", "call the topic `NAME`, which must not exist (default: rillog-perf- and a random ending)")
	flags.IntVar(&f.topic.Partitions, "partitions", 4, "give the topic `N` partitions")
	flags.IntVar(&f.topic.ReplicationFactor, "replication-factor", 0, "keep `N` replicas (default: the broker's)")
	flags.StringArrayVar(&f.settings, "config", nil, "a topic setting, `KEY=VALUE`")
	addJSONFlag(f.cmd)
	return f.cmd
}

func (f *perfFlags) run() error {
	if err := f.check(); err != nil {
		return err
	}
	if err := f.client.apply(f.cmd, f.set); err != nil {
		return err
	}
	var results []perfResult
	err := f.connect(func(ctx context.Context, conn rillog.Conn) error {
		return f.withTopic(ctx, admin.New(conn), func() (err error) {
			results, err = f.measure(ctx, conn)
			return err
		})
	})
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: %w", err)
	}
	if results == nil {
		return err
	}
	// The figures hold even if cleaning up has failed.
	return errors.Join(err, printRows(f.cmd, "TEST RECORDS RECORDS/S MB/S P50-MS P95-MS P99-MS P99.9-MS MAX-MS", results, perfResult.cells))
}

func (f *perfFlags) check() (err error) {
	for _, n := range []struct {
		flag               string
		value, least, most int64
	}{
		{"record-size", int64(f.size), sequenceBytes, highestRecordLimit / 2},
		{"senders", int64(f.senders), 1, 100_000},
		{"num-records", f.records, 1, 1 << 40},
		{"partitions", int64(f.topic.Partitions), 1, 1_000_000},
		{"replication-factor", int64(f.topic.ReplicationFactor), 1, 1<<15 - 1},
	} {
		if has(f.cmd, n.flag) && (n.value < n.least || n.value > n.most) {
			return usagef("--%s is %d but must be from %d to %d", n.flag, n.value, n.least, n.most)
		}
	}
	switch {
	case f.duration <= 0:
		return usagef("--duration is %v but must be more than 0", f.duration)
	case f.throughput < 1 && f.throughput != -1:
		return usagef("--throughput is %d but must be 1 or more, or -1", f.throughput)
	case len(f.tests) == 0:
		return usagef("--tests is empty")
	}
	for _, name := range f.tests {
		if !slices.Contains(perfTestNames(), name) {
			return usagef("unknown test %q; the choices are %s", name, strings.Join(perfTestNames(), ", "))
		}
	}
	f.records = cmp.Or(f.records, int64(perfBytes/f.size))
	f.topic.Name = cmp.Or(f.topic.Name, "rillog-perf-"+strings.ToLower(rand.Text()[:12]))
	f.topic.Settings, err = pairs("config", f.settings)
	return err
}

// set takes the settings of both clients, so that an application's file can be used.
func (f *perfFlags) set(key, value string) error {
	switch key {
	case "group.id", "group.instance.id", "transactional.id", "enable.auto.commit", "auto.offset.reset":
		// The ids would move that application's offsets, or fence its producer.
		notef(f.cmd, "warning: %s is ignored", key)
		return nil
	}
	producerErr := f.producer.Set(key, value)
	consumerErr := f.consumer.Set(key, value)
	if consumerErr == nil || producerErr == nil {
		return nil
	}
	if !errors.Is(consumerErr, conf.ErrUnknown) {
		return badValueAsUsage(consumerErr)
	}
	return producerErr
}

func (f *perfFlags) connect(work func(context.Context, rillog.Conn) error) (err error) {
	kind, err := atMostOne(f.cmd, "data-dir", "bootstrap-server", "zookeeper")
	if err != nil {
		return err
	}
	if kind == "bootstrap-server" || kind == "zookeeper" {
		return f.use(f.cmd, work)
	}
	parent := cmp.Or(f.dataDir, ".")
	if checkDataDir(parent) == nil {
		return fmt.Errorf("%s holds a broker's data; give --data-dir another directory on the same disk", parent)
	}
	dir, err := os.MkdirTemp(parent, "rillog-perf-")
	if err != nil {
		return fmt.Errorf("make a temporary directory in %s: %w", parent, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	notef(f.cmd, "embedded broker in %s", dir)
	ctx := f.cmd.Context()
	b, err := broker.Open(ctx, broker.Config{Dir: dir, Logger: logger(f.cmd)})
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, b), shut(ctx, b))
}

// withTopic deletes the topic only if it knows that it has created it. A signal
// interrupts neither step, since that would leave the topic behind.
func (f *perfFlags) withTopic(ctx context.Context, client *admin.Client, work func() error) error {
	name := f.topic.Name
	regardless := func(step func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		return step(ctx)
	}
	err := regardless(func(ctx context.Context) error { return client.CreateTopic(ctx, f.topic) })
	switch {
	case errors.Is(err, rillog.ErrTopicExists):
		return fmt.Errorf("perf writes only to a topic of its own: %w", err)
	case err != nil:
		return err
	}
	f.describe(ctx, client)
	err = work()
	if deleteErr := regardless(func(ctx context.Context) error { return client.DeleteTopic(ctx, name) }); deleteErr != nil {
		err = errors.Join(err, fmt.Errorf("topic %s is left behind: %w", name, deleteErr))
	}
	return err
}

// describe says what an acknowledgement will mean, as far as the cluster tells.
func (f *perfFlags) describe(ctx context.Context, client *admin.Client) {
	facts := []string{count(int64(f.topic.Partitions), "partition")}
	if info, err := client.DescribeTopic(ctx, f.topic.Name); err == nil && len(info.Partitions) > 0 {
		facts = append(facts, count(int64(len(info.Partitions[0].Replicas)), "replica"))
	}
	settings, _ := client.TopicSettings(ctx, f.topic.Name) // a cluster may hide them
	for _, s := range settings {
		if s.Name == "flush.messages" && s.Value == "1" {
			facts = append(facts, "each write synced")
		} else if s.Name == "flush.messages" {
			facts = append(facts, "acknowledged before syncing")
		}
	}
	notef(f.cmd, "topic %s: %s; values of %s", f.topic.Name, strings.Join(facts, ", "), count(int64(f.size), "byte"))
}

// measure returns no results unless all that was sent came back.
func (f *perfFlags) measure(ctx context.Context, conn rillog.Conn) (results []perfResult, err error) {
	f.consumer.Topics, f.consumer.Logger = []string{f.topic.Name}, logger(f.cmd)
	r := &perfRun{perfLimits: f.perfLimits, conn: conn, topic: f.topic.Name, reading: f.consumer, values: newPerfValues(f.size)}
	if r.producer, err = producer.New(conn, f.producer); err != nil {
		return nil, err
	}
	// The producer is closed before the topic is deleted, or it could create it again.
	defer func() { err = errors.Join(err, shut(ctx, r.producer)) }()
	if err := r.warmUp(ctx, f.topic.Partitions); err != nil {
		return nil, err
	}
	for _, test := range perfTests() {
		if slices.Contains(f.tests, test.name) {
			result, err := test.run(r, ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", test.name, err)
			}
			result.Test = test.name
			results = append(results, result)
		}
	}
	result, err := r.consume(ctx)
	if err != nil {
		return nil, fmt.Errorf("consume: %w", err)
	}
	if result.Test = "consume"; result.Records > r.sent {
		notef(f.cmd, "warning: %s came back twice", count(result.Records-r.sent, "record"))
	}
	return append(results, result), nil
}

// perfResult is one line of the output.
type perfResult struct {
	Test             string       `json:"test"`
	Records          int64        `json:"records"`
	Seconds          float64      `json:"seconds"`
	RecordsPerSecond float64      `json:"records_per_second"`
	MBPerSecond      float64      `json:"mb_per_second"`
	Latency          *percentiles `json:"latency_ms"`
}

func (r perfResult) cells() []string {
	cells := []string{r.Test, number(r.Records), fmt.Sprintf("%.0f", r.RecordsPerSecond), fmt.Sprintf("%.2f", r.MBPerSecond)}
	if r.Latency == nil {
		return append(cells, "", "", "", "", "")
	}
	for _, ms := range []float64{r.Latency.P50, r.Latency.P95, r.Latency.P99, r.Latency.P999, r.Latency.Max} {
		cells = append(cells, strconv.FormatFloat(ms, 'f', 3, 64))
	}
	return cells
}
