package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker/internal/readonly"
	"github.com/rillog/rillog/controller/metadata"
	"github.com/rillog/rillog/internal/client"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/origin"
)

// lag is the sum, over partitions with a commit, of the offsets from there to the end.
type lag struct {
	Offsets int64
	// Measured says that some partition counts in Offsets, and Partial that some that should does not.
	Measured, Partial bool
}

func (l *lag) add(other lag) {
	*l = lag{l.Offsets + other.Offsets, l.Measured || other.Measured, l.Partial || other.Partial}
}

// lagBetween takes an end of -1 as unknown.
func lagBetween(image *metadata.Image, tp rillog.TopicPartition, committed, end int64) lag {
	if _, exists := image.Partition(tp); !exists || committed < 0 {
		return lag{}
	}
	if end < 0 {
		return lag{Partial: true}
	}
	return lag{Offsets: max(end-committed, 0), Measured: true}
}

func (l lag) exact() bool { return l.Measured && !l.Partial }

func (l lag) String() string {
	switch {
	case l.exact():
		return grouped(l.Offsets)
	case l.Offsets > 0:
		return "≥ " + grouped(l.Offsets)
	case l.Partial:
		return "unknown"
	}
	return "no commits"
}

// worstFirst puts what is unknown before all that is known, since it may be the largest.
func worstFirst(a, b lag) int {
	switch {
	case a.Partial == b.Partial:
		return cmp.Compare(b.Offsets, a.Offsets)
	case a.Partial:
		return -1
	}
	return 1
}

// groupSummary is a group as a survey finds it.
type groupSummary struct {
	Name, State, Type string
	Coordinator       int32
	// Partitions counts those with a commit, or is -1 if the coordinator did not say.
	Partitions int
	Lag        lag
	commits    []commit
}

type commit struct {
	rillog.TopicPartition
	offset int64
}

// groupSurvey is the lag of every group in the cluster.
type groupSurvey struct {
	groups []groupSummary
	total  lag
	// unlisted says why groups may be missing.
	unlisted error
}

// surveyGroups takes one request for each group, and asks for each partition's end only once.
// The ends are read after the commits, so that it never finds less lag than there is.
func (c *Console) surveyGroups(ctx context.Context, image *metadata.Image) groupSurvey {
	var survey groupSurvey
	survey.groups, survey.unlisted = c.allCommits(ctx, image)
	committed := map[rillog.TopicPartition]bool{}
	for _, g := range survey.groups {
		for _, commit := range g.commits {
			committed[commit.TopicPartition] = true
		}
	}
	ctx, cancel := halfTheTime(ctx)
	defer cancel()
	ends, _ := c.offsets(ctx, image, slices.SortedFunc(maps.Keys(committed), kafka.ComparePartitions), kafka.LookupEnd) // what is missing makes a lag partial
	survey.total = lag{Measured: true, Partial: survey.unlisted != nil}
	for i := range survey.groups {
		g := &survey.groups[i]
		for _, commit := range g.commits {
			g.Lag.add(lagBetween(image, commit.TopicPartition, commit.offset, offsetIn(ends, commit.TopicPartition)))
		}
		g.commits = nil
		survey.total.add(g.Lag)
	}
	return survey
}

// halfTheTime leaves time for the next lookup, even if a broker does not answer this one.
func halfTheTime(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// allCommits gives the groups by name, and beside an error those that it found.
func (c *Console) allCommits(ctx context.Context, image *metadata.Image) ([]groupSummary, error) {
	ctx, cancel := halfTheTime(ctx)
	defer cancel()
	cluster := c.dial()
	defer cluster.Close()
	found, errs := make([][]groupSummary, len(image.Brokers)), make([]error, len(image.Brokers))
	var asking sync.WaitGroup
	for i, b := range image.Brokers {
		asking.Go(func() { found[i], errs[i] = commitsOn(ctx, cluster, b.ID) })
	}
	asking.Wait()
	if !c.ready() {
		errs = append(errs, errors.New("the list of brokers may be out of date"))
	}
	// No broker lists the groups of a partition without a leader.
	if t := image.Topic(kafka.OffsetsTopic); t != nil && summarise([]*metadata.Topic{t})[0].Offline > 0 {
		errs = append(errs, fmt.Errorf("a partition of %s has no leader", kafka.OffsetsTopic))
	}
	groups := slices.Concat(found...)
	slices.SortFunc(groups, func(a, b groupSummary) int { return cmp.Compare(a.Name, b.Name) })
	// Two brokers list a group that is moving between them.
	return slices.CompactFunc(groups, func(a, b groupSummary) bool { return a.Name == b.Name }), errors.Join(errs...)
}

func commitsOn(ctx context.Context, cluster *client.Client, coordinator int32) (groups []groupSummary, err error) {
	_, err = client.Do(ctx, cluster, client.Broker(coordinator), kmsg.NewPtrListGroupsRequest(), func(resp *kmsg.ListGroupsResponse) error {
		for _, g := range resp.Groups {
			groups = append(groups, groupSummary{Name: g.Group, State: g.GroupState, Type: g.GroupType, Coordinator: coordinator})
		}
		return errcode.Decode(resp.ErrorCode, nil)
	})
	if err != nil {
		err = fmt.Errorf("list the groups of broker %d: %w", coordinator, err)
	}
	readonly.Each(len(groups), func(i int) {
		g := &groups[i]
		if g.fetchCommits(ctx, cluster) != nil {
			g.Partitions, g.Lag.Partial = -1, true
		}
	})
	return groups, err
}

func (g *groupSummary) fetchCommits(ctx context.Context, cluster *client.Client) error {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = g.Name
	_, err := client.Do(ctx, cluster, client.Broker(g.Coordinator), req, func(resp *kmsg.OffsetFetchResponse) error {
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := errcode.Decode(p.ErrorCode, nil); err != nil {
					return err
				}
				// A placeholder only says when its group began.
				placeholder := t.Topic == kafka.OffsetsTopic && p.Metadata != nil && origin.Decode([]byte(*p.Metadata)).Placeholder
				if p.Offset >= 0 && !placeholder {
					g.commits = append(g.commits, commit{rillog.TopicPartition{Topic: t.Topic, Partition: p.Partition}, p.Offset})
				}
			}
		}
		g.Partitions = len(g.commits)
		return errcode.Decode(resp.ErrorCode, nil)
	})
	return err
}
