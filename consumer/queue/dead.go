package queue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// DeadLetter is a job that failed for good, or a follow-up that could not be delivered. It is kept until it is sent again or discarded.
type DeadLetter struct {
	ID, Key, Tenant, Kind string
	// Args is the job as it is stored.
	Args []byte
	// Error is the text of the last failure, cut to 4 KiB.
	Error                string
	Attempts             int
	EnqueuedAt, FailedAt time.Time
	// Destination is empty, but for a follow-up: the topic or the inbox that it was for.
	Destination string
}

func letterOf(j *protocol.Job) DeadLetter {
	return DeadLetter{
		ID: j.ID(), Key: cmp.Or(j.Key, string(j.RecordKey)), Tenant: j.Tenant, Kind: j.Kind, Args: bytes.Clone(j.Args), Error: j.Error,
		Attempts: j.Attempts, EnqueuedAt: time.UnixMilli(j.Enqueued), FailedAt: time.UnixMilli(j.Finished), Destination: j.Destination(),
	}
}

func deadFrom(seq int64) *protocol.Request {
	return &protocol.Request{Op: protocol.OpList, Filter: protocol.Filter{State: protocol.Dead, From: seq, Limit: protocol.MaxPage}}
}

// eachDeadPage goes on from a first response, until visit returns false or an error.
func (c *caller) eachDeadPage(ctx context.Context, resp *protocol.Response, visit func([]protocol.Job) (bool, error)) error {
	for {
		jobs, err := decodeJobs(resp.Jobs)
		if err != nil {
			return err
		}
		if more, err := visit(jobs); !more || err != nil || resp.Next == 0 {
			return err
		}
		if resp, err = c.call(ctx, deadFrom(resp.Next)); err != nil {
			return err
		}
	}
}

// DeadLetters yields the dead letters, oldest job first. It only reads, and ends after an error.
func (a *Admin) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		if err := a.visit("list the dead letters", func(c *caller) error {
			resp, unmoved, err := c.peek(ctx, deadFrom(0))
			if err != nil {
				return err
			}
			if unmoved != nil {
				for j, err := range c.unmovedJobs(ctx, *unmoved) {
					if err != nil || j.State == protocol.Dead && !yield(letterOf(&j), nil) {
						return err
					}
				}
				return nil
			}
			return c.eachDeadPage(ctx, resp, func(jobs []protocol.Job) (bool, error) {
				for i := range jobs {
					if !yield(letterOf(&jobs[i]), nil) {
						return false, nil
					}
				}
				return true, nil
			})
		}); err != nil {
			yield(DeadLetter{}, err)
		}
	}
}

// All picks every dead letter, for [Admin.Resend] and [Admin.Discard].
func All(DeadLetter) bool { return true }

// Resend enqueues the dead letters that pick chooses, with their ids and keys and a full set of
// attempts, and returns how many. Each is enqueued and removed in one step.
//
// A letter whose [Unique] key another job has taken stays dead, and the error then matches [ErrDuplicate]. The others are resent.
func (a *Admin) Resend(ctx context.Context, pick func(DeadLetter) bool) (int, error) {
	return a.removeLetters(ctx, "resend the dead letters", protocol.OpResend, pick)
}

// Discard removes the dead letters that pick chooses, and returns how many.
func (a *Admin) Discard(ctx context.Context, pick func(DeadLetter) bool) (int, error) {
	return a.removeLetters(ctx, "discard the dead letters", protocol.OpDiscard, pick)
}

var errNoRoom = fmt.Errorf("%w: the queue has follow-ups under way for its limit of topics and queues", rillog.ErrPolicyViolation)

// stayDead is nil for no letters.
func stayDead(letters int, cause error) error {
	if letters == 0 {
		return nil
	}
	return fmt.Errorf("%d not resent: %w", letters, cause)
}

func (a *Admin) removeLetters(ctx context.Context, what string, op protocol.Op, pick func(DeadLetter) bool) (n int, err error) {
	err = a.visit(what, func(c *caller) error {
		if pick == nil {
			return invalid("pick is nil: use queue.All for every dead letter")
		}
		first, err := c.call(ctx, deadFrom(0))
		if err != nil {
			return err
		}
		var duplicates, noRoom int
		err = c.eachDeadPage(ctx, first, func(jobs []protocol.Job) (bool, error) {
			req := &protocol.Request{Op: op}
			for i := range jobs {
				if j := &jobs[i]; pick(letterOf(j)) {
					req.Seqs, req.FinishedAt = append(req.Seqs, j.Seq), append(req.FinishedAt, j.Finished)
				}
			}
			if len(req.Seqs) == 0 {
				return true, nil
			}
			resp, err := c.call(ctx, req)
			n, duplicates, noRoom = n+resp.Count, duplicates+resp.Duplicates, noRoom+resp.NoRoom
			return true, err
		})
		if err != nil {
			return err
		}
		return errors.Join(stayDead(duplicates, ErrDuplicate), stayDead(noRoom, errNoRoom))
	})
	return n, err
}
