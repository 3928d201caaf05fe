package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/internal/clock"
	"github.com/rillog/rillog/internal/kafka"
)

// List returns the names of the queues behind conn, sorted.
func List(ctx context.Context, conn rillog.Conn) ([]string, error) {
	topics, err := admin.New(conn).ListTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list queues: %w", err)
	}
	var queues []string
	for _, topic := range topics {
		name := strings.TrimSuffix(strings.TrimPrefix(topic, namePrefix), jobsSuffix)
		// The state topic is created last.
		if _, complete := slices.BinarySearch(topics, namesOf(name).state); complete && topic == namesOf(name).jobs {
			queues = append(queues, name)
		}
	}
	slices.Sort(queues)
	return queues, nil
}

// Admin looks after one queue without knowing the type of its jobs. It is safe
// for concurrent use, holds nothing between calls and creates no queue: for a
// missing one, calls fail with [rillog.ErrUnknownTopicOrPartition].
type Admin struct {
	conn  rillog.Conn
	name  string
	names names
	wall  clock.Wall
}

// NewAdmin does no I/O. A [Queue] has the same methods.
func NewAdmin(conn rillog.Conn, name string) *Admin {
	return &Admin{conn: conn, name: name, names: namesOf(name), wall: clock.System}
}

func (a *Admin) check() error {
	if a.conn == nil {
		return invalid("the Conn is nil")
	}
	if err := kafka.CheckTopicName(a.name); err != nil {
		return err
	}
	return kafka.CheckTopicName(a.names.delayed) // the longest
}

// visit runs one call, and puts what was attempted in front of its error.
func (a *Admin) visit(what string, call func(*site) error) error {
	err := a.check()
	if err == nil {
		s := newSite(a.conn, a.names, a.wall)
		defer s.client.Close()
		err = call(s)
	}
	if err != nil {
		return fmt.Errorf("%s of queue %q: %w", what, a.name, err)
	}
	return nil
}

// Stats counts a queue's jobs, in all processes. The counts are not taken at
// one instant, so a job on its way between two of them may be in both or neither.
type Stats struct {
	// Waiting jobs are due, and need a worker or the end of an earlier job of their key.
	Waiting int64
	// Running includes the jobs of a process that died, until its session times out.
	Running int64
	// Delayed jobs wait for their time, or for a retry.
	Delayed int64
	Dead    int64
	// OldestAge is the longest that a job has been due without ending, or zero.
	OldestAge time.Duration
	// Processes is the number of Work calls that serve the queue.
	Processes int
}

// Stats only reads, and takes no longer for a long queue.
func (a *Admin) Stats(ctx context.Context) (Stats, error) {
	var stats Stats
	if err := a.visit("count the jobs", func(s *site) error { return stats.gather(ctx, s) }); err != nil {
		return Stats{}, err
	}
	return stats, nil
}

func (st *Stats) gather(ctx context.Context, s *site) error {
	jobs, err := s.describe(ctx, s.names.jobs)
	if err != nil {
		return err
	}
	group, err := admin.New(s.conn).DescribeGroup(ctx, s.names.group)
	if err != nil && !errors.Is(err, rillog.ErrGroupNotFound) {
		return err
	}
	st.Processes = len(group.Members)
	// The order is that in which a job travels, so one that comes due meanwhile is not missed.
	for tier := int32(tierCount - 1); tier >= 0; tier-- {
		l := s.tierLane(tier)
		state, err := l.load(ctx)
		if err != nil {
			return err
		}
		st.Delayed += l.held.to - state.next
	}
	for partition := range int32(len(jobs.Partitions)) {
		if err := st.addJobs(ctx, s.jobsLane(partition), s.wall); err != nil {
			return err
		}
	}
	dead := s.deadLane()
	removed, err := dead.removed(ctx)
	st.Dead = dead.held.to
	for _, gone := range removed {
		st.Dead -= gone.to - gone.from
	}
	return err
}

func (st *Stats) addJobs(ctx context.Context, l *lane, wall clock.Wall) error {
	state, err := l.load(ctx)
	if err != nil {
		return err
	}
	now := wall()
	st.Waiting += l.held.to - state.next
	for _, m := range state.marks {
		switch {
		case m.running && st.Processes > 0:
			st.Running++
		case m.retryAt > now:
			st.Delayed++
		default:
			st.Waiting++
		}
	}
	for rec, err := range l.scan(ctx, l.records, span{state.floor(), min(state.floor()+1, l.held.to)}) {
		if err != nil {
			return err
		}
		st.OldestAge = max(st.OldestAge, time.UnixMilli(now).Sub(time.UnixMilli(unwrap(&rec).written)))
	}
	return nil
}
