package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

type resetFlags struct {
	cmd                      *cobra.Command
	offset, shift            int64
	datetime, duration, file string

	// check fills in the rest.
	scenario string
	at       time.Time
	fromFile []move
}

// move is one line of a plan.
type move struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	NewOffset int64  `json:"new_offset"`
}

func resetScenarios() []string {
	return []string{"to-earliest", "to-latest", "to-current", "to-offset", "shift-by", "to-datetime", "by-duration", "from-file"}
}

func (f *resetFlags) addFlags(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.Bool("to-earliest", false, "reset to the oldest record")
	flags.Bool("to-latest", false, "reset to the end")
	flags.Bool("to-current", false, "reset to the committed offset, or to the end if there is none")
	flags.Int64Var(&f.offset, "to-offset", 0, "reset to offset `N`")
	flags.Int64Var(&f.shift, "shift-by", 0, "move the committed offset by `N`, which may be negative")
	flags.StringVar(&f.datetime, "to-datetime", "", "reset to `TIME`, such as 2026-01-31T08:00:00.000; UTC unless it has a zone")
	flags.StringVar(&f.duration, "by-duration", "", "reset to `DURATION` ago, such as P1DT2H or 90m")
	flags.StringVar(&f.file, "from-file", "", "reset to the offsets in the CSV `FILE` that --export wrote")
	flags.Bool("dry-run", false, "only show the new offsets (the default)")
	flags.Bool("execute", false, "commit the new offsets")
	flags.Bool("export", false, "print the new offsets as CSV")
}

func (f *resetFlags) check() (err error) {
	if f.scenario, err = exactlyOne(f.cmd, resetScenarios()...); err != nil {
		return err
	}
	_, modeErr := atMostOne(f.cmd, "dry-run", "execute")
	_, formatErr := atMostOne(f.cmd, "export", "json")
	_, scopeErr := exactlyOne(f.cmd, "topic", "all-topics", "from-file")
	if err := errors.Join(modeErr, formatErr, scopeErr); err != nil {
		return err
	}
	switch f.scenario {
	case "to-datetime":
		f.at, err = parseDatetime(f.datetime)
	case "by-duration":
		var ago time.Duration
		ago, err = parseDuration(f.duration)
		f.at = time.Now().Add(-ago)
	case "from-file":
		f.fromFile, err = readPlan(f.file)
	}
	return err
}

// run plans for all groups before it changes any.
func (f *resetFlags) run(ctx context.Context, client *admin.Client, groups []string, scopes []scope) error {
	plans := make([][]admin.Offset, len(groups))
	var moves []move
	for i, group := range groups {
		var err error
		if plans[i], err = f.plan(ctx, client, group, scopes); err != nil {
			return err
		}
		for _, o := range plans[i] {
			moves = append(moves, move{group, o.Topic, o.Partition, o.Offset})
		}
	}
	if has(f.cmd, "execute") {
		for i, group := range groups {
			if err := client.ResetOffsets(ctx, group, plans[i]); err != nil {
				return err
			}
			notef(f.cmd, "reset the offsets of group %s", printable(group))
		}
	} else if !has(f.cmd, "dry-run") {
		notef(f.cmd, "nothing was changed: add --execute to commit these offsets")
	}
	if has(f.cmd, "export") {
		return writePlan(stdout(f.cmd), moves, len(groups) > 1)
	}
	return printRows(f.cmd, "GROUP TOPIC PARTITION NEW-OFFSET", moves, func(m move) []string {
		return []string{m.Group, m.Topic, number(m.Partition), number(m.NewOffset)}
	})
}

func (f *resetFlags) plan(ctx context.Context, client *admin.Client, name string, scopes []scope) ([]admin.Offset, error) {
	// A group that does not exist yet may be given its first offsets.
	group, err := client.DescribeGroup(ctx, name)
	if err != nil && (!errors.Is(err, rillog.ErrGroupNotFound) || has(f.cmd, "all-topics")) {
		return nil, err
	}
	if len(group.Members) > 0 {
		return nil, fmt.Errorf("group %q has %s: stop its consumers first", name, count(int64(len(group.Members)), "member"))
	}
	// from is what the scenario starts from: the file's offsets, or else the group's.
	var from []admin.Offset
	for _, p := range group.Partitions {
		from = append(from, admin.Offset{Topic: p.Topic, Partition: p.Partition, Offset: p.Committed})
	}
	if f.scenario == "from-file" {
		if from = offsetsFor(name, f.fromFile); len(from) == 0 {
			return nil, fmt.Errorf("%s has no offsets for group %q", f.file, name)
		}
	}
	if len(scopes) == 0 {
		scopes = scopesOf(from)
	}
	var plan []admin.Offset
	for _, s := range scopes {
		offsets, err := f.planTopic(ctx, client, s, from)
		if err != nil {
			return nil, err
		}
		plan = append(plan, offsets...)
	}
	return plan, nil
}

func scopesOf(offsets []admin.Offset) []scope {
	var scopes []scope
	for _, o := range offsets {
		i := slices.IndexFunc(scopes, func(s scope) bool { return s.topic == o.Topic })
		if i < 0 {
			i, scopes = len(scopes), append(scopes, scope{topic: o.Topic})
		}
		scopes[i].partitions = append(scopes[i].partitions, o.Partition)
	}
	return scopes
}

func (f *resetFlags) planTopic(ctx context.Context, client *admin.Client, s scope, from []admin.Offset) ([]admin.Offset, error) {
	// Partitions are only added, and ends only rise, so later lists cover earlier ones.
	marks, err := client.StartOffsets(ctx, s.topic)
	starts := marks
	if err == nil && (f.scenario == "to-datetime" || f.scenario == "by-duration") {
		marks, err = client.OffsetsAt(ctx, s.topic, f.at)
	}
	if err != nil {
		return nil, err
	}
	ends, err := client.EndOffsets(ctx, s.topic)
	if err != nil {
		return nil, err
	}
	partitions := min(len(starts), len(marks), len(ends))
	if i := slices.IndexFunc(s.partitions, func(p int32) bool { return int(p) >= partitions }); i >= 0 {
		return nil, fmt.Errorf("topic %q has no partition %d", s.topic, s.partitions[i])
	}
	current := map[int32]int64{}
	for _, o := range from {
		if o.Topic == s.topic {
			current[o.Partition] = o.Offset
		}
	}
	var plan []admin.Offset
	for p, start := range starts[:partitions] {
		if len(s.partitions) > 0 && !slices.Contains(s.partitions, start.Partition) {
			continue
		}
		offset, ok := current[start.Partition]
		wanted, err := f.wanted(marks[p].Offset, ends[p].Offset, offset, ok)
		if err != nil {
			return nil, fmt.Errorf("%s-%d: %w", s.topic, p, err)
		}
		possible := min(max(wanted, start.Offset), ends[p].Offset)
		if possible != wanted {
			notef(f.cmd, "warning: %s-%d has offsets %d to %d, so %d becomes %d", s.topic, p, start.Offset, ends[p].Offset, wanted, possible)
		}
		plan = append(plan, admin.Offset{Topic: s.topic, Partition: start.Partition, Offset: possible})
	}
	return plan, nil
}

// wanted applies the scenario to one partition. AtTime is the offset at the
// scenario's time, or else the start offset.
func (f *resetFlags) wanted(atTime, end, current int64, hasCurrent bool) (int64, error) {
	switch f.scenario {
	case "to-latest":
		return end, nil
	case "to-offset":
		return f.offset, nil
	case "shift-by":
		if !hasCurrent {
			return 0, errors.New("the group has no offset to shift")
		}
		return current + min(f.shift, math.MaxInt64-max(current, 0)), nil
	case "to-current", "from-file":
		if !hasCurrent {
			return end, nil
		}
		return current, nil
	default:
		return atTime, nil
	}
}
