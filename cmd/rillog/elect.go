package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

type electFlags struct {
	target
	cmd               *cobra.Command
	kind, topic, path string
	partition, leader int32
}

type electionView struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Result    string `json:"result"`
	Error     string `json:"error,omitempty"`
}

func electCommand() *cobra.Command {
	f := new(electFlags)
	f.cmd = &cobra.Command{
		Use:   "elect",
		Short: "Elect the leaders of partitions",
		Example: "  rillog elect --bootstrap-server localhost:9092 --all-topic-partitions\n" +
			"  rillog elect --bootstrap-server localhost:9092 --election-type unclean --topic orders --partition 0",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.StringVar(&f.kind, "election-type", "preferred", "`preferred`: the first replica leads, if it is in sync;\n"+
		"unclean: any live replica leads a partition that has no leader, and the records that it lacks are lost")
	flags.StringVar(&f.topic, "topic", "", "elect in the topic `NAME`")
	flags.Int32Var(&f.partition, "partition", 0, "with --topic, elect only in partition `N`")
	flags.Int32Var(&f.leader, "leader", 0, "with --election-type unclean and --partition, elect the replica on broker `ID`")
	flags.Bool("all-topic-partitions", false, "elect in every partition that needs it")
	flags.StringVar(&f.path, "path-to-json-file", "", "elect in the partitions of this JSON `FILE`, which may be a reassignment's plan")
	return f.cmd
}

func (f *electFlags) run() error {
	scope, err := actions{"topic": {"partition"}, "all-topic-partitions": {}, "path-to-json-file": {}}.choose(f.cmd)
	if err != nil {
		return err
	}
	kind, ok := map[string]admin.Election{"preferred": admin.Preferred, "unclean": admin.Unclean}[strings.ToLower(f.kind)]
	if !ok {
		return usagef("--election-type is %q but must be preferred or unclean", f.kind)
	}
	if has(f.cmd, "leader") && (kind != admin.Unclean || !has(f.cmd, "partition")) {
		return usagef("--leader needs --election-type unclean, --topic and --partition")
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error {
		results, err := f.elect(ctx, client, scope, kind)
		if err != nil {
			return err
		}
		return f.report(results)
	})
}

func (f *electFlags) elect(ctx context.Context, client *admin.Client, scope string, kind admin.Election) ([]admin.ElectionResult, error) {
	if has(f.cmd, "leader") {
		result, err := client.ElectReplica(ctx, admin.TopicPartition{Topic: f.topic, Partition: f.partition}, f.leader)
		return []admin.ElectionResult{result}, err
	}
	var partitions []admin.TopicPartition
	var err error
	switch scope {
	case "all-topic-partitions":
		return client.ElectAllLeaders(ctx, kind)
	case "topic":
		partitions, err = chosenPartitions(ctx, f.cmd, client, f.topic, f.partition)
	default:
		var file *planFile
		if file, err = readPlanFile(f.cmd, f.path); err == nil {
			partitions, err = file.partitions()
		}
	}
	if err != nil {
		return nil, err
	}
	return client.ElectLeaders(ctx, kind, partitions...)
}

// chosenPartitions is the one that --partition names, or else all of the topic's.
func chosenPartitions(ctx context.Context, cmd *cobra.Command, client *admin.Client, topic string, partition int32) ([]admin.TopicPartition, error) {
	if has(cmd, "partition") {
		return []admin.TopicPartition{{Topic: topic, Partition: partition}}, nil
	}
	info, err := client.DescribeTopic(ctx, topic)
	var partitions []admin.TopicPartition
	for _, p := range info.Partitions {
		partitions = append(partitions, admin.TopicPartition{Topic: topic, Partition: p.ID})
	}
	return partitions, err
}

func (f *electFlags) report(results []admin.ElectionResult) error {
	if len(results) == 0 && !has(f.cmd, "json") {
		notef(f.cmd, "no partition needs an election")
		return nil
	}
	var views []electionView
	var failures []error
	for _, r := range results {
		view := electionView{Topic: r.Topic, Partition: r.Partition, Result: "not-needed"}
		if r.Elected {
			view.Result = "elected"
		} else if r.Err != nil {
			view.Result, view.Error = "failed", r.Err.Error()
			failures = append(failures, fmt.Errorf("%s-%d: %w", printable(r.Topic), r.Partition, r.Err))
		}
		views = append(views, view)
	}
	err := printRows(f.cmd, "TOPIC PARTITION RESULT", views, func(v electionView) []string { return []string{v.Topic, number(v.Partition), v.Result} })
	return errors.Join(append(failures, err)...)
}
