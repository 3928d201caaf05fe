// Package unread warns of groups that had not read what retention removed.
//
// It asks the groups' coordinators afterwards, with Kafka's own requests, so
// retention never waits for them and they may be any brokers of the cluster.
package unread

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/partition"
)

const (
	// timeout is how long a check goes on asking coordinators that fail.
	timeout = 2 * time.Minute
	// requestTimeout keeps a silent coordinator from using all of that.
	requestTimeout = 10 * time.Second
	// maxWarnings bounds the lines of one check. The rest are counted.
	maxWarnings = 100
)

// Host is what a Reporter needs of its broker.
type Host struct {
	BrokerID int32
	Logger   *slog.Logger
	View     *metadata.View
	// Dialer reaches every broker, this one too.
	Dialer rillog.Dialer
}

// removals holds one entry for a partition, however often retention runs during a check.
type removals map[rillog.TopicPartition]partition.Removal

// Reporter is safe for concurrent use. It has a goroutine only while there is something to check.
type Reporter struct {
	host     Host
	lifetime context.Context
	end      context.CancelFunc
	work     sync.WaitGroup

	mu      sync.Mutex
	waiting removals
	running bool
}

// NewReporter starts nothing.
func NewReporter(ctx context.Context, host Host) *Reporter {
	r := &Reporter{host: host, waiting: removals{}}
	r.lifetime, r.end = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// Note has a removal checked in the background.
func (r *Reporter) Note(removal partition.Removal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lifetime.Err() != nil || r.host.View.Image().Topic(kafka.OffsetsTopic) == nil {
		return // there has never been a group, or nobody can be asked any more
	}
	if earlier, ok := r.waiting[removal.TopicPartition]; ok {
		removal.From = min(removal.From, earlier.From)
	}
	r.waiting[removal.TopicPartition] = removal
	if !r.running {
		r.running = true
		r.work.Go(func() {
			for due := r.take(); due != nil; due = r.take() {
				r.report(due)
			}
		})
	}
}

// take returns nil, and so ends the goroutine, if nothing waits.
func (r *Reporter) take() (due removals) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running = len(r.waiting) > 0; r.running {
		due, r.waiting = r.waiting, removals{}
	}
	return due
}

// Close gives up any check that is under way.
func (r *Reporter) Close(context.Context) error {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.work.Wait()
	return nil
}

func (r *Reporter) report(due removals) {
	links := client.New(r.host.Dialer, client.Options{
		ClientID: fmt.Sprintf("broker-%d-retention", r.host.BrokerID), RequestTimeout: requestTimeout, RetryTimeout: timeout,
	})
	defer links.Close()
	c := &check{Host: r.host, links: links, due: due, judged: map[string]bool{}}
	if err := links.Retry(r.lifetime, func() error { return c.askAll(r.lifetime) }); err != nil {
		r.host.Logger.Warn("cannot tell whether every group had read what retention removed", "partitions", len(due), "error", err)
	}
	if c.found > maxWarnings {
		r.host.Logger.Warn("retention removed records that further groups had not read", "warnings_left_out", c.found-maxWarnings)
	}
}

// check compares some removals with the offsets of every group.
type check struct {
	Host
	links *client.Client
	due   removals
	// judged holds the groups that a later attempt need not ask about.
	judged map[string]bool
	found  int
}

// askAll goes on after a coordinator fails, so that the groups of the others are reported at once.
func (c *check) askAll(ctx context.Context) error {
	topic := c.View.Image().Topic(kafka.OffsetsTopic)
	if topic == nil {
		return nil
	}
	coordinators := map[int32]bool{}
	for _, p := range topic.Partitions {
		coordinators[p.Leader] = true
	}
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(coordinators)) {
		if _, alive := c.View.Image().Broker(id); !alive {
			errs = append(errs, fmt.Errorf("%w: a partition of %s has no leader", rillog.ErrCoordinatorNotAvailable, kafka.OffsetsTopic))
		} else if err := c.ask(ctx, client.Broker(id)); err != nil {
			errs = append(errs, fmt.Errorf("ask broker %d: %w", id, err))
		}
	}
	// Groups that moved meanwhile may have been in no broker's list.
	if now := c.View.Image().Topic(kafka.OffsetsTopic); now != nil {
		for i, p := range topic.Partitions {
			if i < len(now.Partitions) && now.Partitions[i].Leader != p.Leader {
				return errors.Join(append(errs, rillog.ErrNotCoordinator)...)
			}
		}
	}
	return errors.Join(errs...)
}

func (c *check) ask(ctx context.Context, coordinator client.Target) error {
	listed, err := client.Do(ctx, c.links, coordinator, kmsg.NewPtrListGroupsRequest(), func(resp *kmsg.ListGroupsResponse) error {
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		return err
	}
	for _, g := range listed.Groups {
		if c.judged[g.Group] {
			continue
		}
		// Without topics it asks for all of the group's offsets.
		offsets, err := client.Do(ctx, c.links, coordinator, &kmsg.OffsetFetchRequest{Group: g.Group}, func(resp *kmsg.OffsetFetchResponse) error {
			return errcode.Decode(resp.ErrorCode, nil)
		})
		if err != nil {
			return err
		}
		c.judged[g.Group] = true
		for _, t := range offsets.Topics {
			for _, p := range t.Partitions {
				c.judge(g.Group, rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}, p.Offset)
			}
		}
	}
	return nil
}

func (c *check) judge(group string, tp rillog.TopicPartition, committed int64) {
	removal, ok := c.due[tp]
	if !ok || committed < 0 || committed >= removal.To {
		return
	}
	if c.found++; c.found <= maxWarnings {
		c.Logger.Warn("retention removed records that a group had not read; raise the setting, or delete the group if it is not used",
			"group", group, "partition", tp.String(), "committed", committed,
			"first_offset", max(committed, removal.From), "last_offset", removal.To-1, "setting", removal.Setting)
	}
}
