package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

const (
	usualRecordLimit   = 1<<20 + 12 // the default of max.message.bytes
	highestRecordLimit = 64 << 20   // the most that max.request.size can be
	usualBuffer        = 32 << 20
)

type produceFlags struct {
	target
	client     clientProperties
	cmd        *cobra.Command
	topic      string
	partition  int32
	properties []string
}

// settingFlag is a flag that stands for one producer setting.
type settingFlag struct{ flag, setting, help string }

func settingFlags() []settingFlag {
	return []settingFlag{
		{"compression-codec", "compression.type", "compress with `CODEC`: none, gzip, snappy, lz4 or zstd"},
		{"request-required-acks", "acks", "wait for `ACKS`: all (the default), 1 or 0"},
		{"batch-size", "batch.size", "put up to `BYTES` in a batch"},
		{"timeout", "linger.ms", "let a batch wait `MS` milliseconds for more records"},
		{"max-block-ms", "max.block.ms", "wait up to `MS` milliseconds for room or for the topic"},
		{"max-memory-bytes", "buffer.memory", "hold up to `BYTES` of unacknowledged records"},
		{"message-send-max-retries", "retries", "retry `N` times"},
		{"retry-backoff-ms", "retry.backoff.ms", "pause `MS` milliseconds before a retry"},
		{"request-timeout-ms", "request.timeout.ms", "give a request `MS` milliseconds"},
		{"metadata-expiry-ms", "metadata.max.age.ms", "look for new partitions every `MS` milliseconds"},
	}
}

func produceCommand() *cobra.Command {
	f := &produceFlags{target: target{creates: true}}
	f.cmd = &cobra.Command{
		Use:   "produce",
		Short: "Send a record for each line of standard input",
		Example: "  rillog produce --data-dir data --topic orders < orders.txt\n" +
			"  rillog produce --bootstrap-server localhost:9092 --topic orders --property parse.key=true --property key.separator=:",
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	f.client.addFlags(f.cmd, "producer")
	flags := f.cmd.Flags()
	flags.StringVar(&f.topic, "topic", "", "send to the topic `NAME`")
	flags.Int32Var(&f.partition, "partition", 0, "send to partition `N` (default: by key, or else in turn)")
	flags.Bool("sync", false, "wait for each record before reading the next")
	flags.StringArrayVar(&f.properties, "property", nil, "how to read a line, `KEY=VALUE`: parse.key, key.separator, parse.headers,\n"+
		"headers.delimiter, headers.separator, headers.key.separator, null.marker, ignore.error")
	for _, s := range settingFlags() {
		flags.String(s.flag, "", s.help+" ("+s.setting+")")
	}
	allowBare(f.cmd, "gzip", "compression-codec")
	return f.cmd
}

func (f *produceFlags) run() error {
	if _, err := exactlyOne(f.cmd, "topic"); err != nil {
		return err
	}
	if f.partition < 0 {
		return usagef("--partition is %d but must be 0 or more", f.partition)
	}
	format, err := parseLineFormat(f.properties)
	if err != nil {
		return err
	}
	cfg := producer.Config{ClientID: "console-producer"}
	if err := f.client.apply(f.cmd, cfg.Set); err != nil {
		return err
	}
	for _, s := range settingFlags() {
		if flag := f.cmd.Flag(s.flag); flag.Changed {
			if err := cfg.Set(s.setting, flag.Value.String()); err != nil {
				return usagef("--%s: %v", s.flag, err)
			}
		}
	}
	return f.use(f.cmd, func(ctx context.Context, conn rillog.Conn) error {
		if err := f.fitToTopic(ctx, admin.New(conn), &cfg); err != nil {
			return err
		}
		p, err := producer.New(conn, cfg)
		if err != nil {
			return err
		}
		return f.send(ctx, p, format, cfg.MaxRequestSize)
	})
}

// fitToTopic makes the topic's limit the producer's, unless a setting says
// otherwise. A line over it is then refused before any later one is sent.
func (f *produceFlags) fitToTopic(ctx context.Context, client *admin.Client, cfg *producer.Config) error {
	name := "max.message.bytes"
	settings, err := client.TopicSettings(ctx, f.topic)
	if errors.Is(err, rillog.ErrUnknownTopicOrPartition) {
		var brokers []admin.Broker
		if brokers, err = client.ListBrokers(ctx); len(brokers) > 0 {
			name = "message.max.bytes"
			settings, err = client.BrokerSettings(ctx, brokers[0].ID)
		}
	}
	if errors.Is(err, rillog.ErrInvalidTopic) {
		return errors.Unwrap(err)
	}
	// Other failures are left to the first send: a cluster may take our records and yet hide its settings.
	limit := usualRecordLimit
	for _, s := range settings {
		if n, err := strconv.Atoi(s.Value); s.Name == name && err == nil {
			limit = min(max(n, 1), highestRecordLimit)
		}
	}
	cfg.MaxRequestSize = cmp.Or(cfg.MaxRequestSize, limit)
	cfg.BufferMemory = cmp.Or(cfg.BufferMemory, usualBuffer+min(cfg.MaxRequestSize, highestRecordLimit))
	return nil
}

// send stops reading at the first failure, and then still waits for what it has sent.
func (f *produceFlags) send(ctx context.Context, p *producer.Producer, format *lineFormat, limit int) error {
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var route rillog.Route
	if has(f.cmd, "partition") {
		route = rillog.ToPartition(f.partition)
	}
	var result tally
	oneByOne := has(f.cmd, "sync")
	err := eachLine(interruptible(reading, f.cmd.InOrStdin()), limit, func(number int64, line []byte) error {
		if reading.Err() != nil {
			return context.Cause(reading)
		}
		record, err := format.parse(line)
		if err != nil {
			return err
		}
		record.Topic, record.Route = f.topic, route
		err = p.SendAsync(reading, record, func(_ rillog.Position, err error) {
			if result.add(number, err); err != nil {
				stop(err)
			}
		})
		if err == nil && oneByOne {
			err = p.Flush(reading)
		}
		return err
	})
	// Every record ends within delivery.timeout.ms, and a second signal ends the process.
	closeErr := p.Close(context.WithoutCancel(ctx))
	if err = cmp.Or(result.failure(), err, closeErr); err != nil {
		return fmt.Errorf("%w (%s acknowledged)", err, count(result.acknowledged, "record"))
	}
	return nil
}

// tally collects the outcomes of sends. Read it after the producer has closed.
type tally struct {
	mu           sync.Mutex
	acknowledged int64
	failedLine   int64 // the lowest
	err          error
}

func (t *tally) add(line int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.acknowledged++
	} else if t.err == nil || line < t.failedLine {
		t.failedLine, t.err = line, err
	}
}

func (t *tally) failure() error {
	if t.err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", t.failedLine, t.err)
}
