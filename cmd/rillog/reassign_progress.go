package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/rillog/rillog/controller/admin"
)

// The states of a partition, against a plan.
const (
	moveRunning  = "moving"
	moveComplete = "complete"
	moveDiffers  = "differs"
)

type moveView struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	State     string  `json:"state"`
	Target    []int32 `json:"target"`
	Replicas  []int32 `json:"replicas"`
	Adding    []int32 `json:"adding"`
	Removing  []int32 `json:"removing"`
	// Behind is how many offsets the slowest new replica is below the high watermark.
	Behind *int64 `json:"behind"`
}

func viewOfMove(r admin.Reassignment, target []int32) moveView {
	state := moveDiffers
	// The final order shows only once a move has ended.
	if isMoving(r) && slices.Equal(slices.Sorted(slices.Values(r.Target())), slices.Sorted(slices.Values(target))) {
		state = moveRunning
	} else if !isMoving(r) && slices.Equal(r.Replicas, target) {
		state = moveComplete
	}
	return moveView{r.Topic, r.Partition, state, target, r.Replicas, orEmpty(r.Adding), orEmpty(r.Removing), nil}
}

func (f *reassignFlags) list(ctx context.Context, client *admin.Client) error {
	moving, err := client.ListReassignments(ctx)
	if err != nil {
		return err
	}
	if len(moving) == 0 && !has(f.cmd, "json") {
		notef(f.cmd, "no partition is moving")
		return nil
	}
	var views []moveView
	for _, r := range moving {
		views = append(views, viewOfMove(r, r.Target()))
	}
	return f.printMoves(ctx, client, views)
}

func (f *reassignFlags) verify(ctx context.Context, client *admin.Client, plan []admin.Assignment) error {
	now, err := locate(ctx, client, topicsOf(plan))
	if err != nil {
		return err
	}
	var views []moveView
	var differing int64
	for _, a := range plan {
		r, ok := now.of[partitionOf(a)]
		if !ok {
			return fmt.Errorf("there is no partition %s", partitionOf(a))
		}
		view := viewOfMove(r, a.Replicas)
		if views = append(views, view); view.State == moveDiffers {
			differing++
		}
	}
	if err := f.printMoves(ctx, client, views); err != nil {
		return err
	}
	if err := f.unthrottle(ctx, client, topicsOf(plan), len(now.moving)); err != nil {
		return err
	}
	if differing > 0 {
		return fmt.Errorf("the plan is neither done nor under way for %s", count(differing, "partition"))
	}
	return nil
}

func (f *reassignFlags) printMoves(ctx context.Context, client *admin.Client, views []moveView) error {
	var topics []string
	for _, v := range views {
		if len(v.Adding) > 0 && !slices.Contains(topics, v.Topic) {
			topics = append(topics, v.Topic)
		}
	}
	progress, err := replicaProgress(ctx, client, topics)
	if err != nil {
		return err
	}
	for i, v := range views {
		views[i].Behind = known(behind(progress[admin.TopicPartition{Topic: v.Topic, Partition: v.Partition}], v.Adding))
	}
	return printRows(f.cmd, "TOPIC PARTITION STATE TARGET REPLICAS ADDING REMOVING BEHIND", views, func(v moveView) []string {
		return []string{v.Topic, number(v.Partition), v.State, numbers(v.Target), numbers(v.Replicas), numbers(v.Adding), numbers(v.Removing), optional(v.Behind)}
	})
}

// behind is -1 if it is not known, or there is no such replica.
func behind(p admin.Progress, replicas []int32) int64 {
	most := int64(-1)
	for _, id := range replicas {
		end, ok := p.Ends[id]
		if !ok || p.HighWatermark < 0 {
			return -1
		}
		most = max(most, p.HighWatermark-end, 0)
	}
	return most
}

func replicaProgress(ctx context.Context, client *admin.Client, topics []string) (map[admin.TopicPartition]admin.Progress, error) {
	listed, err := client.ReplicaProgress(ctx, topics...)
	progress := map[admin.TopicPartition]admin.Progress{}
	for _, p := range listed {
		progress[admin.TopicPartition{Topic: p.Topic, Partition: p.Partition}] = p
	}
	return progress, err
}
