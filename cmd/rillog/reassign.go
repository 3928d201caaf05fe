package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

const planFlag = "reassignment-json-file"

type reassignFlags struct {
	target
	cmd                                  *cobra.Command
	planPath, topicsPath, topic, brokers string
	replication                          int
	throttle                             int64
}

func reassignCommand() *cobra.Command {
	f := new(reassignFlags)
	f.cmd = &cobra.Command{
		Use:   "reassign",
		Short: "Plan, start, follow and cancel moves of partitions between brokers",
		Example: "  rillog reassign --bootstrap-server localhost:9092 --generate --broker-list 1,2,3,4 > plan.json\n" +
			"  rillog reassign --bootstrap-server localhost:9092 --execute --reassignment-json-file plan.json --throttle 50000000 > undo.json\n" +
			"  rillog reassign --bootstrap-server localhost:9092 --verify --reassignment-json-file plan.json",
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	f.cmd.Flag("bootstrap-server").Usage = "connect to `HOST:PORT`,..."
	flags := f.cmd.Flags()
	flags.Bool("generate", false, "print a balanced plan, and change nothing")
	flags.Bool("execute", false, "start a plan, and print the plan that undoes it")
	flags.Bool("verify", false, "show how far a plan has come, and remove the throttle once nothing moves")
	flags.Bool("list", false, "show the partitions that are moving")
	flags.Bool("cancel", false, "return moving partitions to the replicas that they had")
	flags.StringVar(&f.planPath, planFlag, "", "the plan, as a JSON `FILE`; - is standard input")
	flags.StringVar(&f.topicsPath, "topics-to-move-json-file", "", "plan for the topics in this JSON `FILE` (default: all topics)")
	flags.StringVar(&f.topic, "topic", "", "plan for the topics that `NAME` or a regular expression selects")
	flags.StringVar(&f.brokers, "broker-list", "", "plan for the brokers with these `IDS`, such as 1,2,3 (default: all live brokers)")
	flags.IntVar(&f.replication, "replication-factor", 0, "plan for `N` replicas (default: as many as now)")
	flags.Bool("disable-rack-aware", false, "plan without regard to racks")
	flags.Int64Var(&f.throttle, "throttle", 0, "limit each broker's copying to `BYTES` a second")
	flags.Bool("additional", false, "start although partitions are moving, or change their throttle")
	flags.Bool("disallow-replication-factor-change", false, "refuse a plan that changes the number of replicas")
	flags.Bool("preserve-throttles", false, "leave the throttle in place")
	flags.Bool("all", false, "cancel every move, in place of those of a plan")
	return f.cmd
}

func (f *reassignFlags) run() error {
	action, err := actions{
		"generate": {"topics-to-move-json-file", "topic", "broker-list", "replication-factor", "disable-rack-aware"},
		"execute":  {planFlag, "throttle", "additional", "disallow-replication-factor-change"},
		"verify":   {planFlag, "preserve-throttles"},
		"list":     {},
		"cancel":   {planFlag, "all", "preserve-throttles"},
	}.choose(f.cmd)
	switch {
	case err != nil:
		return err
	case action == "generate":
		return f.generate()
	case action == "list":
		return f.administer(f.cmd, f.list)
	case has(f.cmd, "throttle") && f.throttle < 1 && f.throttle != -1: // Kafka's spelling of no limit
		return usagef("--throttle is %d but must be 1 or more", f.throttle)
	case action == "cancel":
		_, err = exactlyOne(f.cmd, planFlag, "all")
	default:
		_, err = exactlyOne(f.cmd, planFlag)
	}
	if err != nil {
		return err
	}
	var plan []admin.Assignment
	if has(f.cmd, planFlag) {
		file, err := readPlanFile(f.cmd, f.planPath)
		if err != nil {
			return err
		}
		if plan, err = file.assignments(); err != nil {
			return err
		}
	}
	step := map[string]func(context.Context, *admin.Client, []admin.Assignment) error{"execute": f.execute, "verify": f.verify, "cancel": f.cancel}[action]
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error { return step(ctx, client, plan) })
}

func partitionOf(a admin.Assignment) admin.TopicPartition {
	return admin.TopicPartition{Topic: a.Topic, Partition: a.Partition}
}

func topicsOf(plan []admin.Assignment) []string {
	var topics []string
	for _, a := range plan {
		topics = append(topics, a.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// placements says where partitions are. One that is not moving has nothing to add or remove.
type placements struct {
	of     map[admin.TopicPartition]admin.Reassignment
	moving []admin.Reassignment // in any topic
}

func isMoving(r admin.Reassignment) bool { return len(r.Adding)+len(r.Removing) > 0 }

// locate lists the moves first, so that one that ends meanwhile is not taken for one that never moved.
func locate(ctx context.Context, client *admin.Client, topics []string) (placements, error) {
	moving, err := client.ListReassignments(ctx)
	if err != nil {
		return placements{}, err
	}
	found := placements{map[admin.TopicPartition]admin.Reassignment{}, moving}
	for _, topic := range topics {
		info, err := client.DescribeTopic(ctx, topic)
		if err != nil {
			return placements{}, err
		}
		for _, p := range info.Partitions {
			found.of[admin.TopicPartition{Topic: topic, Partition: p.ID}] = admin.Reassignment{Topic: topic, Partition: p.ID, Replicas: p.Replicas}
		}
	}
	for _, r := range moving {
		if _, asked := slices.BinarySearch(topics, r.Topic); asked {
			found.of[admin.TopicPartition{Topic: r.Topic, Partition: r.Partition}] = r
		}
	}
	return found, nil
}

// execute checks the whole plan before it starts any of it.
func (f *reassignFlags) execute(ctx context.Context, client *admin.Client, plan []admin.Assignment) error {
	now, err := locate(ctx, client, topicsOf(plan))
	if err != nil {
		return err
	}
	if len(now.moving) > 0 && !has(f.cmd, "additional") {
		return fmt.Errorf("a reassignment of %s is under way; wait for it, or use --additional", count(int64(len(now.moving)), "partition"))
	}
	brokers, err := client.ListBrokers(ctx)
	if err != nil {
		return err
	}
	var undo []admin.Assignment
	for _, a := range plan {
		r, ok := now.of[partitionOf(a)]
		if !ok {
			return fmt.Errorf("%w: %s", rillog.ErrUnknownTopicOrPartition, partitionOf(a))
		}
		for _, id := range a.Replicas {
			if !slices.Contains(r.Replicas, id) && !slices.ContainsFunc(brokers, func(b admin.Broker) bool { return b.ID == id }) {
				return fmt.Errorf("the plan puts %s on broker %d, and no live broker has that id", partitionOf(a), id)
			}
		}
		if has(f.cmd, "disallow-replication-factor-change") && len(a.Replicas) != len(r.Target()) {
			return fmt.Errorf("the plan changes the replication factor of %s from %d to %d", partitionOf(a), len(r.Target()), len(a.Replicas))
		}
		undo = append(undo, admin.Assignment{Topic: a.Topic, Partition: a.Partition, Replicas: r.Origin()})
	}
	if err := printPlan(f.cmd, undo); err != nil {
		return err
	}
	if f.throttle > 0 {
		if err := client.Throttle(ctx, plan, f.throttle); err != nil {
			return err
		}
		notef(f.cmd, "throttled to %d bytes a second; --verify removes the throttle once the moves are done", f.throttle)
	}
	if err := client.Reassign(ctx, plan); err != nil {
		return err
	}
	notef(f.cmd, "started the reassignment of %s; the plan on standard output undoes it", count(int64(len(plan)), "partition"))
	return nil
}

func (f *reassignFlags) cancel(ctx context.Context, client *admin.Client, plan []admin.Assignment) error {
	moving, err := client.ListReassignments(ctx)
	if err != nil {
		return err
	}
	planned := map[admin.TopicPartition]bool{}
	for _, a := range plan {
		planned[partitionOf(a)] = true
	}
	var cancelled []admin.TopicPartition
	topics := topicsOf(plan)
	for _, r := range moving {
		if tp := (admin.TopicPartition{Topic: r.Topic, Partition: r.Partition}); planned[tp] || has(f.cmd, "all") {
			cancelled, topics = append(cancelled, tp), append(topics, r.Topic)
		}
	}
	if err := client.CancelReassignments(ctx, cancelled...); err != nil {
		return err
	}
	notef(f.cmd, "cancelled the reassignment of %s", count(int64(len(cancelled)), "partition"))
	return f.unthrottle(ctx, client, topics, len(moving)-len(cancelled))
}

// unthrottle waits for every move, since they all share the brokers' rates.
func (f *reassignFlags) unthrottle(ctx context.Context, client *admin.Client, topics []string, moving int) error {
	if moving > 0 {
		notef(f.cmd, "%s still moving; any throttle stays", count(int64(moving), "partition"))
		return nil
	}
	if has(f.cmd, "preserve-throttles") {
		return nil
	}
	err := client.Unthrottle(ctx, topics...)
	if err == nil {
		notef(f.cmd, "nothing is moving; removed any throttle")
	}
	return err
}
