package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

// anyState is the value of --state or --type when it stands alone.
const anyState = "any"

type groupsFlags struct {
	target
	reset          resetFlags
	cmd            *cobra.Command
	groups, topics []string
	state, kind    string
	timeoutMillis  uint32
}

func groupsCommand() *cobra.Command {
	f := new(groupsFlags)
	f.cmd = &cobra.Command{
		Use:   "groups",
		Short: "List, describe and delete consumer groups, and reset their offsets",
		Example: "  rillog groups --bootstrap-server localhost:9092 --describe --group billing\n" +
			"  rillog groups --data-dir data --reset-offsets --group billing --topic orders --to-earliest --execute",
		RunE: func(*cobra.Command, []string) error { return f.run() },
	}
	f.addFlags(f.cmd)
	f.reset.addFlags(f.cmd)
	addJSONFlag(f.cmd)
	flags := f.cmd.Flags()
	flags.Bool("list", false, "list groups")
	flags.Bool("describe", false, "show offsets and lag, members or state")
	flags.Bool("delete", false, "delete groups that have no members")
	flags.Bool("reset-offsets", false, "move the offsets of groups that have no members")
	flags.Bool("delete-offsets", false, "make a group forget its offsets for --topic")
	flags.StringArrayVar(&f.groups, "group", nil, "a group's `NAME`; may be repeated")
	flags.Bool("all-groups", false, "every group")
	flags.StringArrayVar(&f.topics, "topic", nil, "a `TOPIC`, or TOPIC:0,1,2 for some of its partitions; may be repeated")
	flags.Bool("all-topics", false, "every topic that the group has offsets for")
	flags.Bool("offsets", false, "describe offsets and lag (the default)")
	flags.Bool("members", false, "describe the members")
	flags.Bool("verbose", false, "with --members, show their partitions")
	flags.StringVar(&f.state, "state", "", "describe the state; with --list, show it, and list only groups in `STATE`,...")
	flags.Uint32Var(&f.timeoutMillis, "timeout", 0, "give up after `MS` milliseconds")
	flags.StringVar(&f.kind, "type", "", "with --list, show the protocol, and list only groups of `TYPE`: classic or consumer")
	allowBare(f.cmd, anyState, "state", "type")
	return f.cmd
}

func (f *groupsFlags) run() error {
	action, err := actions{
		"list":           {"state", "type"},
		"describe":       {"group", "all-groups", "offsets", "members", "state", "verbose"},
		"delete":         {"group", "all-groups"},
		"delete-offsets": {"group", "all-groups", "topic"},
		"reset-offsets":  append(resetScenarios(), "group", "all-groups", "topic", "all-topics", "dry-run", "execute", "export"),
	}.choose(f.cmd)
	if err == nil && action != "list" {
		_, err = exactlyOne(f.cmd, "group", "all-groups")
	}
	if err != nil {
		return err
	}
	work, err := f.prepare(action)
	if err != nil {
		return err
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error {
		if f.timeoutMillis > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(f.timeoutMillis)*time.Millisecond)
			defer cancel()
		}
		if has(f.cmd, "all-groups") {
			all, err := client.ListGroups(ctx)
			if err != nil {
				return err
			}
			for _, g := range all {
				f.groups = append(f.groups, g.Name)
			}
		}
		return work(ctx, client)
	})
}

// prepare checks the action's flags before anything is opened.
func (f *groupsFlags) prepare(action string) (func(context.Context, *admin.Client) error, error) {
	scopes, err := parseScopes(f.topics)
	if err != nil {
		return nil, err
	}
	switch action {
	case "list":
		return f.list, cmp.Or(checkListed("state", f.state, groupStates), checkListed("type", f.kind, groupTypes))
	case "describe":
		if has(f.cmd, "state") && f.state != anyState {
			return nil, usagef("--state takes no value with --describe")
		}
		_, err := atMostOne(f.cmd, "offsets", "members", "state")
		return f.describe, err
	case "reset-offsets":
		return func(ctx context.Context, client *admin.Client) error {
			return f.reset.run(ctx, client, f.groups, scopes)
		}, f.reset.check()
	case "delete":
		return func(ctx context.Context, client *admin.Client) error {
			return each(f.cmd, f.groups, "deleted group", func(group string) error { return client.DeleteGroup(ctx, group) })
		}, nil
	}
	_, err = exactlyOne(f.cmd, "topic")
	return func(ctx context.Context, client *admin.Client) error {
		return each(f.cmd, f.groups, "deleted offsets of group", func(group string) error {
			for _, s := range scopes {
				if err := client.DeleteOffsets(ctx, group, s.topic, s.partitions...); err != nil {
					return err
				}
			}
			return nil
		})
	}, err
}

const (
	groupStates = "Empty,PreparingRebalance,CompletingRebalance,Stable,Dead,Assigning,Reconciling"
	groupTypes  = "classic,consumer"
)

func checkListed(flag, list, known string) error {
	if list == "" || list == anyState {
		return nil
	}
	for name := range strings.SplitSeq(list, ",") {
		if !listed(known, name) {
			return usagef("unknown --%s %q; the %[1]ss are %[3]s", flag, name, strings.ReplaceAll(known, ",", ", "))
		}
	}
	return nil
}

func listed(list, state string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(s string) bool {
		return strings.EqualFold(strings.TrimSpace(s), strings.TrimSpace(state))
	})
}

func (f *groupsFlags) list(ctx context.Context, client *admin.Client) error {
	groups, err := client.ListGroups(ctx)
	if err != nil {
		return err
	}
	type row struct {
		Group string `json:"group"`
		State string `json:"state"`
		Type  string `json:"type"`
	}
	passes := func(filter, name string) bool { return filter == "" || filter == anyState || listed(filter, name) }
	var names []string
	var rows []row
	for _, g := range groups {
		names = append(names, g.Name)
		if passes(f.state, g.State) && passes(f.kind, g.Type) {
			rows = append(rows, row{g.Name, g.State, g.Type})
		}
	}
	switch {
	case f.state == "" && f.kind == "":
		return printNames(f.cmd, names)
	case f.kind == "":
		return printRows(f.cmd, "GROUP STATE", rows, func(r row) []string { return []string{r.Group, r.State} })
	case f.state == "":
		return printRows(f.cmd, "GROUP TYPE", rows, func(r row) []string { return []string{r.Group, r.Type} })
	}
	return printRows(f.cmd, "GROUP TYPE STATE", rows, func(r row) []string { return []string{r.Group, r.Type, r.State} })
}

// scope is a topic and some of its partitions. None means all.
type scope struct {
	topic      string
	partitions []int32
}

func parseScopes(values []string) ([]scope, error) {
	scopes := make([]scope, len(values))
	for i, value := range values {
		topic, list, chosen := strings.Cut(value, ":")
		if scopes[i].topic = topic; !chosen {
			continue
		}
		for word := range strings.SplitSeq(list, ",") {
			partition, err := parsePartition(word)
			if err != nil {
				return nil, usagef("--topic %s: %v", value, err)
			}
			scopes[i].partitions = append(scopes[i].partitions, partition)
		}
	}
	return scopes, nil
}

func parsePartition(word string) (int32, error) {
	partition, err := strconv.ParseUint(strings.TrimSpace(word), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not the number of a partition", word)
	}
	return int32(partition), nil
}
