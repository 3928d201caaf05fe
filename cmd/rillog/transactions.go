package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

type transactionsFlags struct {
	target
	cmd                *cobra.Command
	id, topic, pattern string
	partition, broker  int32
	start              int64
	minMillis          uint32
	idleMinutes        uint16
}

func transactionsCommand() *cobra.Command {
	f := new(transactionsFlags)
	f.cmd = &cobra.Command{
		Use:   "transactions list|describe|describe-producers|find-hanging|abort",
		Short: "List, describe and abort transactions",
		Example: "  rillog transactions --bootstrap-server localhost:9092 list\n" +
			"  rillog transactions --bootstrap-server localhost:9092 find-hanging --topic orders\n" +
			"  rillog transactions --bootstrap-server localhost:9092 abort --topic orders --partition 0 --start-offset 550",
		// Kafka's tool takes its action as a word, and our other commands take theirs as a flag. Both work.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && args[0] == "forceTerminateTransaction" {
				args[0] = "abort"
			}
			if len(args) > 0 && transactionActions()[args[0]] != nil {
				if err := cmd.Flags().Set(args[0], "true"); err != nil {
					return err
				}
				args = args[1:]
			}
			return noArguments(cmd, args)
		},
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.Bool("list", false, "list transactional ids")
	flags.Bool("describe", false, "show a transactional id's latest transaction")
	flags.Bool("describe-producers", false, "show the producers of a topic or partition")
	flags.Bool("find-hanging", false, "show open transactions that no coordinator will end")
	flags.Bool("abort", false, "abort a transaction, by its id or by where it starts")
	flags.StringVar(&f.id, "transactional-id", "", "the producer's transactional `ID`")
	flags.StringVar(&f.pattern, "transactional-id-pattern", "", "list only the ids that match `REGEX`")
	flags.Uint32Var(&f.minMillis, "duration-filter", 0, "list only transactions that began over `MS` milliseconds ago")
	flags.StringVar(&f.topic, "topic", "", "a topic's `NAME`")
	flags.Int32Var(&f.partition, "partition", 0, "with --topic, only partition `N`")
	flags.Int32Var(&f.broker, "broker-id", 0, "search only the partitions that broker `ID` has a replica of")
	flags.Uint16Var(&f.idleMinutes, "max-transaction-timeout", 0, "find only transactions whose last record is `MINUTES` old")
	flags.Int64Var(&f.start, "start-offset", 0, "the first `OFFSET` of the transaction to abort")
	return f.cmd
}

func transactionActions() actions {
	return actions{
		"list":               {"duration-filter", "transactional-id-pattern"},
		"describe":           {"transactional-id"},
		"describe-producers": {"topic", "partition"},
		"find-hanging":       {"topic", "partition", "broker-id", "max-transaction-timeout"},
		"abort":              {"transactional-id", "topic", "partition", "start-offset"},
	}
}

func (f *transactionsFlags) run() error {
	action, err := transactionActions().choose(f.cmd)
	byPlace := len(given(f.cmd, "topic", "partition", "start-offset"))
	switch {
	case err != nil:
		return err
	case action == "describe" && f.id == "":
		return usagef("describe needs --transactional-id")
	case action == "abort" && (f.id != "" && byPlace > 0 || f.id == "" && byPlace < 3):
		return usagef("abort needs either --transactional-id, or --topic, --partition and --start-offset")
	case action == "describe-producers" && !has(f.cmd, "topic"):
		return usagef("describe-producers needs --topic")
	case has(f.cmd, "partition") && !has(f.cmd, "topic"):
		return usagef("--partition needs --topic")
	}
	return f.administer(f.cmd, map[string]func(context.Context, *admin.Client) error{
		"list": f.list, "describe": f.describe, "describe-producers": f.describeProducers, "find-hanging": f.findHanging, "abort": f.abort,
	}[action])
}

func (f *transactionsFlags) abort(ctx context.Context, client *admin.Client) error {
	if f.id != "" {
		return each(f.cmd, []string{f.id}, "fenced the producer, and ended any open transaction, of", func(id string) error { return client.AbortTransaction(ctx, id) })
	}
	err := client.AbortTransactionAt(ctx, f.topic, f.partition, f.start)
	if err == nil {
		notef(f.cmd, "aborted the transaction at offset %d of %s-%d", f.start, f.topic, f.partition)
	}
	return err
}

type transactionView struct {
	ID          string `json:"transactional_id"`
	State       string `json:"state"`
	ProducerID  int64  `json:"producer_id"`
	Coordinator int32  `json:"coordinator"`
}

const transactionHeader = "TRANSACTIONAL-ID STATE PRODUCER-ID COORDINATOR"

func (t transactionView) cells() []string {
	return []string{t.ID, t.State, number(t.ProducerID), number(t.Coordinator)}
}

func (f *transactionsFlags) list(ctx context.Context, client *admin.Client) error {
	pattern, err := regexp.Compile("^(?:" + f.pattern + ")$")
	if err != nil {
		return usagef("--transactional-id-pattern %q is not a regular expression: %v", f.pattern, err)
	}
	listed, err := client.ListTransactions(ctx, time.Duration(f.minMillis)*time.Millisecond)
	if err != nil {
		return err
	}
	var views []transactionView
	for _, t := range listed {
		if f.pattern == "" || pattern.MatchString(t.ID) {
			views = append(views, transactionView(t))
		}
	}
	return printRows(f.cmd, transactionHeader, views, transactionView.cells)
}

type transactionDetail struct {
	transactionView
	ProducerEpoch int16    `json:"producer_epoch"`
	TimeoutMillis int64    `json:"timeout_ms"`
	Started       string   `json:"started,omitempty"`
	Partitions    []string `json:"partitions"`
}

func (f *transactionsFlags) describe(ctx context.Context, client *admin.Client) error {
	t, err := client.DescribeTransaction(ctx, f.id)
	if err != nil {
		return err
	}
	view := transactionDetail{transactionView(t.TransactionSummary), t.ProducerEpoch, t.Timeout.Milliseconds(), formatTime(t.Started), []string{}}
	for _, tp := range t.Partitions {
		view.Partitions = append(view.Partitions, tp.String())
	}
	return printRows(f.cmd, transactionHeader+" EPOCH TIMEOUT-MS STARTED PARTITIONS", []transactionDetail{view}, func(t transactionDetail) []string {
		return append(t.cells(), number(int32(t.ProducerEpoch)), number(t.TimeoutMillis), t.Started, strings.Join(t.Partitions, ","))
	})
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func (f *transactionsFlags) describeProducers(ctx context.Context, client *admin.Client) error {
	partitions, err := chosenPartitions(ctx, f.cmd, client, f.topic, f.partition)
	if err != nil {
		return err
	}
	producers, err := client.DescribeProducers(ctx, partitions...)
	if err != nil {
		return err
	}
	return f.printProducers(producers)
}

func (f *transactionsFlags) findHanging(ctx context.Context, client *admin.Client) error {
	topics := []string{f.topic}
	if !has(f.cmd, "topic") {
		var err error
		if topics, err = client.ListTopics(ctx); err != nil {
			return err
		}
	}
	var partitions []admin.TopicPartition
	for _, topic := range topics {
		info, err := client.DescribeTopic(ctx, topic)
		if err != nil {
			return err
		}
		for _, p := range info.Partitions {
			switch tp := (admin.TopicPartition{Topic: topic, Partition: p.ID}); {
			case has(f.cmd, "partition") && p.ID != f.partition, has(f.cmd, "broker-id") && !slices.Contains(p.Replicas, f.broker):
			case p.Leader < 0:
				notef(f.cmd, "warning: %s has no leader, and was not searched", tp)
			default:
				partitions = append(partitions, tp)
			}
		}
	}
	if len(partitions) == 0 && len(given(f.cmd, "partition", "broker-id")) > 0 {
		return fmt.Errorf("no partition with a leader matches --%s", strings.Join(given(f.cmd, "topic", "partition", "broker-id"), " and --"))
	}
	hanging, err := client.HangingTransactions(ctx, time.Duration(f.idleMinutes)*time.Minute, partitions...)
	if err != nil {
		return err
	}
	return f.printProducers(hanging)
}

type producerView struct {
	Topic            string `json:"topic"`
	Partition        int32  `json:"partition"`
	ID               int64  `json:"producer_id"`
	Epoch            int16  `json:"producer_epoch"`
	CoordinatorEpoch *int32 `json:"coordinator_epoch"`
	LastSequence     *int32 `json:"last_sequence"`
	LastTimestamp    string `json:"last_timestamp,omitempty"`
	StartOffset      *int64 `json:"start_offset"`
}

func (f *transactionsFlags) printProducers(producers []admin.ProducerInfo) error {
	var views []producerView
	for _, p := range producers {
		views = append(views, producerView{p.Topic, p.Partition, p.ID, p.Epoch, known(p.CoordinatorEpoch), known(p.LastSequence), formatTime(p.LastTimestamp), known(p.TransactionStart)})
	}
	return printRows(f.cmd, "TOPIC PARTITION PRODUCER-ID EPOCH COORDINATOR-EPOCH LAST-SEQUENCE LAST-TIMESTAMP START-OFFSET", views, func(p producerView) []string {
		return []string{p.Topic, number(p.Partition), number(p.ID), number(int32(p.Epoch)), optional(p.CoordinatorEpoch), optional(p.LastSequence), p.LastTimestamp, optional(p.StartOffset)}
	})
}
