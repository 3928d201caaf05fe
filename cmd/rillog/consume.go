package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/controller/admin"
)

type consumeFlags struct {
	target
	client                        clientProperties
	cmd                           *cobra.Command
	topic, include, group, offset string
	isolation, key                string
	partition                     int32
	maxMessages                   int64
	timeoutMillis                 uint32
	properties                    []string
}

func consumeCommand() *cobra.Command {
	f := new(consumeFlags)
	f.cmd = &cobra.Command{
		Use:   "consume",
		Short: "Print records, one to a line",
		Example: "  rillog consume --data-dir data --topic orders --from-beginning --until-end\n" +
			"  rillog consume --bootstrap-server localhost:9092 --topic orders --group billing --property print.key=true",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	f.client.addFlags(f.cmd, "consumer")
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.StringVar(&f.topic, "topic", "", "read the topic `NAME`")
	flags.StringVar(&f.include, "include", "", "read every topic whose name matches `REGEX`")
	flags.StringVar(&f.group, "group", "", "read as a member of the group `NAME`, and commit what was printed")
	flags.StringVar(&f.key, "key", "", "print only the records whose key is `KEY`, which in a table needs no scan")
	flags.Bool("from-beginning", false, "start at the oldest record, not the newest, where the group has no offset")
	flags.Int32Var(&f.partition, "partition", 0, "read only partition `N`")
	flags.StringVar(&f.offset, "offset", "", "with --partition, start at `OFFSET`: a number, earliest or latest")
	flags.Int64Var(&f.maxMessages, "max-messages", 0, "stop after `N` records")
	flags.StringVar(&f.isolation, "isolation-level", "read_committed", "`read_committed`, or read_uncommitted to read open and aborted transactions too")
	flags.Bool("until-end", false, "stop at the end offsets seen at the start")
	flags.Uint32Var(&f.timeoutMillis, "timeout-ms", 0, "stop when no record has come for `MS` milliseconds")
	flags.StringArrayVar(&f.properties, "property", nil, "how to print a record, `KEY=VALUE`: print.timestamp, print.partition, print.offset,\n"+
		"print.headers, print.key, print.value, key.separator, line.separator, headers.separator,\n"+
		"null.literal, key.deserializer, value.deserializer")
	return f.cmd
}

func (f *consumeFlags) run() error {
	if _, err := atMostOne(f.cmd, "json", "property"); err != nil {
		return err
	}
	format, err := parseRecordFormat(f.properties)
	if err != nil {
		return err
	}
	if has(f.cmd, "json") {
		format = appendJSON
	}
	cfg, err := f.config()
	if err != nil {
		return err
	}
	return f.use(f.cmd, func(ctx context.Context, conn rillog.Conn) error {
		if err := f.checkTopic(ctx, admin.New(conn)); err != nil {
			return err
		}
		if f.exclusive && len(given(f.cmd, "until-end", "timeout-ms", "max-messages")) == 0 {
			notef(f.cmd, "warning: nobody can write to %s while it is open here; use --until-end to stop at the end", f.dataDir)
		}
		return f.consume(ctx, conn, cfg, format)
	})
}

func (f *consumeFlags) consume(ctx context.Context, conn rillog.Conn, cfg consumer.Config, format recordFormat) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	out := newPrinter(stdout(f.cmd), stop)
	if cfg.Group != "" {
		cfg.Flush = func(context.Context) error { return out.flush() }
	}
	indexed, err := f.findIndex(ctx, conn, cfg)
	if err != nil {
		return err
	}
	if indexed != nil {
		cfg.Topics, cfg.Partitions = nil, []consumer.TopicPartition{indexed.partition}
	}
	c, err := consumer.New(conn, cfg)
	if err != nil {
		return err
	}
	records := recordSource(c.Records)
	if has(f.cmd, "until-end") {
		records = c.CatchUp
	}
	if indexed != nil {
		records = indexed.before(c, records)
	}
	limited, err := f.read(reading, stop, records, out, format)
	if limited {
		err = commitLast(ctx, c, cfg)
	}
	outErr := out.flush()
	closeErr := shut(ctx, c)
	return cmp.Or(outErr, errors.Join(f.finalError(ctx, reading, err), closeErr))
}

func (f *consumeFlags) config() (consumer.Config, error) {
	cfg := consumer.Config{ClientID: "console-consumer", Start: consumer.Latest(), Logger: logger(f.cmd)}
	source, err := exactlyOne(f.cmd, "topic", "include")
	if err != nil {
		return cfg, err
	}
	_, startErr := atMostOne(f.cmd, "offset", "from-beginning")
	_, groupErr := atMostOne(f.cmd, "group", "partition")
	_, partitionErr := atMostOne(f.cmd, "include", "partition")
	switch err := cmp.Or(startErr, groupErr, partitionErr); {
	case err != nil:
		return cfg, err
	case has(f.cmd, "offset") && !has(f.cmd, "partition"):
		return cfg, usagef("--offset needs --partition")
	case has(f.cmd, "group") && f.group == "":
		return cfg, usagef("--group is empty")
	case f.maxMessages < -1: // Kafka's spelling of no limit
		return cfg, usagef("--max-messages is %d but must be 0 or more", f.maxMessages)
	}
	if err := f.client.apply(f.cmd, func(key, value string) error { return badValueAsUsage(cfg.Set(key, value)) }); err != nil {
		return cfg, err
	}
	if has(f.cmd, "isolation-level") {
		if err := badValueAsUsage(cfg.Set("isolation.level", f.isolation)); err != nil {
			return cfg, err
		}
	}
	cfg.Group = cmp.Or(f.group, cfg.Group)
	switch {
	case source == "include":
		pattern, err := topicPattern(f.include)
		if err != nil {
			return cfg, err
		}
		cfg.Match = pattern.MatchString
	case has(f.cmd, "partition"):
		// A group's committed offset would win over --offset.
		cfg.Partitions, cfg.Group = []consumer.TopicPartition{{Topic: f.topic, Partition: f.partition}}, ""
	default:
		cfg.Topics = []string{f.topic}
	}
	if has(f.cmd, "key") && cfg.Group != "" {
		return cfg, usagef("--key cannot be used with a group, which would commit past the records of other keys")
	}
	err = f.chooseStart(&cfg)
	return cfg, err
}

func (f *consumeFlags) chooseStart(cfg *consumer.Config) error {
	switch {
	case has(f.cmd, "from-beginning") || strings.EqualFold(f.offset, "earliest"):
		cfg.Start = consumer.Earliest()
	case strings.EqualFold(f.offset, "latest"):
		cfg.Start = consumer.Latest()
	case has(f.cmd, "offset"):
		offset, err := strconv.ParseInt(f.offset, 10, 64)
		if err != nil || offset < 0 {
			return usagef("--offset is %q but must be earliest, latest or a number, 0 or more", f.offset)
		}
		cfg.Start, cfg.OutOfRange = consumer.AtOffset(offset), consumer.ResetNever
	}
	return nil
}

// checkTopic keeps a mistyped name from looking like an empty topic.
func (f *consumeFlags) checkTopic(ctx context.Context, client *admin.Client) error {
	if !has(f.cmd, "topic") {
		return nil
	}
	info, err := client.DescribeTopic(ctx, f.topic)
	switch missing := errors.Is(err, rillog.ErrUnknownTopicOrPartition); {
	case missing && !f.exclusive && !has(f.cmd, "until-end"):
		notef(f.cmd, "warning: topic %q does not exist; waiting for it", f.topic)
		return nil
	case missing:
		return fmt.Errorf("topic %q does not exist", f.topic)
	case err == nil && (f.partition < 0 || int(f.partition) >= len(info.Partitions)):
		return fmt.Errorf("topic %q has no partition %d", f.topic, f.partition)
	}
	return err
}

// read prints records until the end, an error, or --max-messages, which it reports as limited.
func (f *consumeFlags) read(ctx context.Context, stop func(), records recordSource, out *printer, format recordFormat) (limited bool, err error) {
	if has(f.cmd, "max-messages") && f.maxMessages == 0 {
		return false, nil
	}
	idle := newIdleTimer(time.Duration(f.timeoutMillis)*time.Millisecond, stop)
	defer idle.pause()

	byKey := has(f.cmd, "key")
	var line []byte
	var printed int64
	for record, err := range records(ctx) {
		if err != nil {
			return false, err
		}
		if byKey && (record.Key == nil || string(record.Key) != f.key) {
			idle.restart()
			continue
		}
		idle.pause()
		if line, err = format(line[:0], &record); err != nil {
			return false, fmt.Errorf("%s-%d, offset %d: %w", record.Topic, record.Partition, record.Offset, err)
		}
		if err := out.write(line); err != nil {
			return false, err
		}
		if printed++; printed == f.maxMessages {
			return true, nil
		}
		idle.restart()
	}
	return false, nil
}

// commitLast includes the record at which the loop stops, which Close would not.
func commitLast(ctx context.Context, c *consumer.Consumer, cfg consumer.Config) error {
	if cfg.Group == "" || cfg.Commit != consumer.CommitAuto {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return c.Commit(ctx)
}

// finalError decides whether the error that ended the loop is a failure. A signal is
// the usual way to stop following a topic, but is a failure where a flag says when to stop.
func (f *consumeFlags) finalError(parent, ctx context.Context, err error) error {
	switch {
	case errors.Is(err, rillog.ErrOffsetOutOfRange) && !has(f.cmd, "offset"):
		return fmt.Errorf("%w; to go on from the oldest record, add --consumer-property auto.offset.reset=earliest", err)
	case err == nil || ctx.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(ctx)):
		return err
	case has(f.cmd, "until-end") && parent.Err() != nil:
		return fmt.Errorf("stopped before the end: %w", context.Cause(parent))
	case has(f.cmd, "until-end") && f.timeoutMillis > 0:
		return fmt.Errorf("stopped before the end: no record came for %d ms", f.timeoutMillis)
	}
	return nil
}

// idleTimer runs only while the consumer waits, not while a slow reader holds up the output.
type idleTimer struct {
	limit time.Duration
	timer *time.Timer // nil without a limit
}

func newIdleTimer(limit time.Duration, expire func()) idleTimer {
	if limit == 0 {
		return idleTimer{}
	}
	return idleTimer{limit, time.AfterFunc(limit, expire)}
}

func (t idleTimer) pause() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (t idleTimer) restart() {
	if t.timer != nil {
		t.timer.Reset(t.limit)
	}
}
