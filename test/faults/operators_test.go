package faults

import (
	"context"
	"errors"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
)

// administer makes a change every so often, until the faults end.
func (a *actor) administer(every time.Duration, change func(context.Context, *admin.Client) error) (finished bool) {
	for a.stillRunning() && sleep(a.faultPhase, between(a.Rand, every/10, every)) {
		ctx, cancel := context.WithTimeout(a.readPhase, callTime)
		a.failed("admin", change(ctx, admin.New(a.conn)))
		cancel()
	}
	return a.faultsOver()
}

// reassign moves partitions of any topic, cancels moves, elects preferred leaders and changes settings.
func (a *actor) reassign() (finished bool) {
	return a.administer(2*time.Second, func(ctx context.Context, client *admin.Client) error {
		switch a.IntN(8) {
		case 2:
			return a.reconfigure(ctx, client, pick(a.Rand, plainTopic, ledgerTopic, keyedTopic, lazyTopic), "min.insync.replicas", pick(a.Rand, "2", "3"))
		case 3:
			return a.reconfigure(ctx, client, lazyTopic, "flush.messages", pick(a.Rand, "1", "1000"))
		case 0:
			_, err := client.ElectAllLeaders(ctx, admin.Preferred)
			return err
		case 1:
			moving, err := client.ListReassignments(ctx)
			if len(moving) == 0 {
				return err
			}
			move := pick(a.Rand, moving...)
			a.log.printf("-- Cancel the move of %s-%d", move.Topic, move.Partition)
			return client.CancelReassignments(ctx, admin.TopicPartition{Topic: move.Topic, Partition: move.Partition})
		}
		p := pick(a.Rand, a.plan.usedPartitions()...)
		move := admin.Assignment{Topic: p.topic, Partition: p.partition}
		// Two replicas are the fewest that survive the loss of a disk.
		for _, i := range a.Perm(a.plan.brokers)[:min(a.plan.brokers, pick(a.Rand, 2, 3, 3, 3, 4))] {
			move.Replicas = append(move.Replicas, int32(i+1))
		}
		a.log.printf("-- Reassign %v to %v", p, move.Replicas)
		return client.Reassign(ctx, []admin.Assignment{move})
	})
}

func (a *actor) reconfigure(ctx context.Context, client *admin.Client, topic, name, value string) error {
	a.log.printf("-- Set %s=%s on %s", name, value, topic)
	return client.ReconfigureTopic(ctx, topic, map[string]string{name: value})
}

// trim deletes records from the start of a partition.
func (a *actor) trim() (finished bool) {
	return a.administer(4*time.Second, func(ctx context.Context, client *admin.Client) error {
		ends, err := client.EndOffsets(ctx, trimmedTopic)
		if err != nil {
			return err
		}
		end := pick(a.Rand, ends...)
		p, before := topicPartition{end.Topic, end.Partition}, max(0, end.Offset-a.Int64N(6))
		a.h.record(func(tick) { a.h.trims[p] = max(a.h.trims[p], before) })
		a.log.printf("-- Delete the records of %v below %d", p, before)
		_, err = client.DeleteRecords(ctx, p.topic, p.partition, before)
		return err
	})
}

// churn deletes a topic and makes it again. It stays outside the brokers, to see each change through.
func (a *actor) churn() (finished bool) {
	client, retentionRule := admin.New(a.outside.conn), a.h.retentionRules[churnTopic]
	// A request whose answer was lost may arrive at any time, so it is the last.
	for sure := true; sure && sleep(a.faultPhase, between(a.Rand, 2*time.Second, 10*time.Second)); {
		var began tick
		a.h.record(func(now tick) { began, a.h.churnDeleted = now, true })
		a.log.printf("-- Delete %s", churnTopic)
		err := client.DeleteTopic(a.readPhase, churnTopic)
		if a.failed("delete", err) && outcomeOf(err) == notDone {
			a.h.record(func(tick) { a.h.churnDeleted = false })
			continue
		}
		sure = err == nil
		for made := false; !made && a.readPhase.Err() == nil; sleep(a.readPhase, time.Second) {
			if !sure {
				a.restore(client, began)
				<-a.faultPhase.Done()
				sleep(a.readPhase, callTime)
			}
			err := client.CreateTopic(a.readPhase, a.plan.topic(churnTopic))
			if made = !a.failed("create", err); errors.Is(err, rillog.ErrTopicExists) && !sure {
				_, err := client.DescribeTopic(a.readPhase, churnTopic)
				made = err == nil
			}
			a.h.record(func(now tick) {
				if retentionRule.created = now; err == nil {
					retentionRule.deleted = began
				}
			})
			sure = sure && outcomeOf(err) != unknown
		}
		a.h.record(func(tick) { a.h.churnDeleted = false })
		a.log.printf("-- Made %s again", churnTopic)
	}
	return true
}

// restore makes the churned topic after a deletion that may have happened, or writers would wait for it through the rest of the faults.
func (a *actor) restore(client *admin.Client, deletion tick) {
	for ; !a.faultsOver(); sleep(a.faultPhase, time.Second) {
		switch err := client.CreateTopic(a.faultPhase, a.plan.topic(churnTopic)); {
		case err == nil:
			a.h.record(func(tick) { a.h.retentionRules[churnTopic].deleted, a.h.churnDeleted = deletion, false })
			return
		case errors.Is(err, rillog.ErrTopicExists):
			return
		}
	}
}
