package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/controller/admin"
)

// describe prints the groups that it can, and then fails for the others.
func (f *groupsFlags) describe(ctx context.Context, client *admin.Client) error {
	var groups []admin.GroupInfo
	var failures []error
	for _, name := range f.groups {
		if group, err := client.DescribeGroup(ctx, name); err != nil {
			failures = append(failures, err)
		} else {
			groups = append(groups, group)
		}
	}
	if len(groups) == 0 && len(failures) > 0 {
		return errors.Join(failures...)
	}
	show := printGroupOffsets
	if has(f.cmd, "members") {
		show = printGroupMembers
	} else if has(f.cmd, "state") {
		show = printGroupStates
	}
	return errors.Join(append(failures, show(f.cmd, groups))...)
}

type groupOffsetView struct {
	Group         string `json:"group"`
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	CurrentOffset *int64 `json:"current_offset"`
	LogEndOffset  *int64 `json:"log_end_offset"`
	Lag           *int64 `json:"lag"`
	ConsumerID    string `json:"consumer_id"`
	Host          string `json:"host"`
	ClientID      string `json:"client_id"`
}

func printGroupOffsets(cmd *cobra.Command, groups []admin.GroupInfo) error {
	var rows []groupOffsetView
	for _, g := range groups {
		members := map[string]admin.Member{}
		for _, m := range g.Members {
			members[m.ID] = m
		}
		for _, p := range g.Partitions {
			m := members[p.Member]
			rows = append(rows, groupOffsetView{g.Name, p.Topic, p.Partition, known(p.Committed), known(p.End), known(p.Lag), m.ID, m.Host, m.ClientID})
		}
	}
	const header = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
	return printRows(cmd, header, rows, func(r groupOffsetView) []string {
		return []string{r.Group, r.Topic, number(r.Partition), optional(r.CurrentOffset), optional(r.LogEndOffset), optional(r.Lag), r.ConsumerID, r.Host, r.ClientID}
	})
}

type memberView struct {
	Group      string             `json:"group"`
	ConsumerID string             `json:"consumer_id"`
	InstanceID string             `json:"instance_id"`
	Host       string             `json:"host"`
	ClientID   string             `json:"client_id"`
	Partitions int                `json:"partitions"`
	Assignment map[string][]int32 `json:"assignment"`
	Type       string             `json:"type"`
}

func printGroupMembers(cmd *cobra.Command, groups []admin.GroupInfo) error {
	var rows []memberView
	for _, g := range groups {
		for _, m := range g.Members {
			row := memberView{g.Name, m.ID, m.InstanceID, m.Host, m.ClientID, 0, map[string][]int32{}, m.Type}
			for _, p := range g.Partitions {
				if p.Member == m.ID {
					row.Partitions++
					row.Assignment[p.Topic] = append(row.Assignment[p.Topic], p.Partition)
				}
			}
			rows = append(rows, row)
		}
	}
	header := "GROUP CONSUMER-ID GROUP-INSTANCE-ID HOST CLIENT-ID #PARTITIONS"
	verbose := has(cmd, "verbose")
	if verbose {
		header += " ASSIGNMENT"
	}
	return printRows(cmd, header, rows, func(r memberView) []string {
		cells := []string{r.Group, r.ConsumerID, r.InstanceID, r.Host, r.ClientID, number(r.Partitions)}
		if !verbose {
			return cells
		}
		var assignment []string
		for _, topic := range slices.Sorted(maps.Keys(r.Assignment)) {
			assignment = append(assignment, topic+":"+numbers(r.Assignment[topic]))
		}
		return append(cells, strings.Join(assignment, ";"))
	})
}

type groupStateView struct {
	Group       string `json:"group"`
	Coordinator int32  `json:"coordinator"`
	Assignor    string `json:"assignment_strategy"`
	State       string `json:"state"`
	Members     int    `json:"members"`
	Type        string `json:"type"`
}

func printGroupStates(cmd *cobra.Command, groups []admin.GroupInfo) error {
	var rows []groupStateView
	for _, g := range groups {
		rows = append(rows, groupStateView{g.Name, g.Coordinator.ID, g.Assignor, g.State, len(g.Members), g.Type})
	}
	return printRows(cmd, "GROUP COORDINATOR ASSIGNMENT-STRATEGY STATE #MEMBERS", rows, func(r groupStateView) []string {
		return []string{r.Group, number(r.Coordinator), r.Assignor, r.State, number(r.Members)}
	})
}
