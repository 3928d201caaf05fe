package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rillog/rillog/controller/admin"
)

func (f *reassignFlags) generate() error {
	source, err := atMostOne(f.cmd, "topics-to-move-json-file", "topic")
	if err != nil {
		return err
	}
	if has(f.cmd, "replication-factor") && f.replication < 1 {
		return usagef("--replication-factor is %d but must be 1 or more", f.replication)
	}
	var ids []int32
	if has(f.cmd, "broker-list") {
		if ids, err = parseBrokerIDs(f.brokers, ","); err != nil {
			return usagef("--broker-list takes the ids of brokers, such as 1,2,3: %v", err)
		}
	}
	return f.administer(f.cmd, func(ctx context.Context, client *admin.Client) error {
		topics, err := f.topicsToMove(ctx, client, source)
		if err != nil {
			return err
		}
		brokers, err := f.destinations(ctx, client, ids)
		if err != nil {
			return err
		}
		now, err := locate(ctx, client, topics)
		if err != nil {
			return err
		}
		var current []admin.Assignment
		for _, r := range now.of {
			current = append(current, admin.Assignment{Topic: r.Topic, Partition: r.Partition, Replicas: r.Target()})
		}
		plan, err := admin.Plan(current, brokers, f.replication)
		if err != nil {
			return err
		}
		var copies int64
		for _, a := range plan {
			for _, id := range a.Replicas {
				if !slices.Contains(now.of[partitionOf(a)].Target(), id) {
					copies++
				}
			}
		}
		notef(f.cmd, "the plan changes %d of %s, and copies %s", len(plan), count(int64(len(current)), "partition"), count(copies, "replica"))
		return printPlan(f.cmd, plan)
	})
}

// topicsToMove sorts them.
func (f *reassignFlags) topicsToMove(ctx context.Context, client *admin.Client, source string) ([]string, error) {
	switch source {
	case "":
		return client.ListTopics(ctx)
	case "topic":
		topics, err := topicsMatching(ctx, client, f.topic)
		if err == nil && len(topics) == 0 {
			err = fmt.Errorf("no topic matches %q", f.topic)
		}
		return topics, err
	}
	file, err := readPlanFile(f.cmd, f.topicsPath)
	if err != nil {
		return nil, err
	}
	return file.topics()
}

// destinations looks up the racks of the brokers, or lists all without ids.
func (f *reassignFlags) destinations(ctx context.Context, client *admin.Client, ids []int32) ([]admin.Broker, error) {
	brokers, err := client.ListBrokers(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(brokers, func(b admin.Broker) bool { return b.ID == id }) {
			return nil, fmt.Errorf("--broker-list has %d, and no live broker has that id", id)
		}
	}
	brokers = slices.DeleteFunc(brokers, func(b admin.Broker) bool { return ids != nil && !slices.Contains(ids, b.ID) })
	for i, b := range brokers {
		if has(f.cmd, "disable-rack-aware") {
			brokers[i].Rack = ""
		} else if (b.Rack == "") != (brokers[0].Rack == "") {
			return nil, fmt.Errorf("of brokers %d and %d, only one has a rack; set broker.rack on all, or use --disable-rack-aware", brokers[0].ID, b.ID)
		}
	}
	return brokers, nil
}

func parseBrokerIDs(list, separator string) ([]int32, error) {
	var ids []int32
	for word := range strings.SplitSeq(list, separator) {
		id, err := strconv.ParseUint(strings.TrimSpace(word), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%q is not a broker's id", word)
		}
		if slices.Contains(ids, int32(id)) {
			return nil, fmt.Errorf("broker %d is listed twice", id)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}
