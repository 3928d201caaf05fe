package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue/protocol"
)

// onFound is ask for a request that names something, and fails with ErrNotFound if the queue has none.
func (a *Admin) onFound(ctx context.Context, what string, req *protocol.Request) error {
	return a.visit(fmt.Sprintf("%s %.255q", what, req.Name), func(c *caller) error {
		if len(req.Name) > protocol.MaxNameSize {
			return ErrNotFound
		}
		_, err := c.callAndCheck(ctx, req, func(resp *protocol.Response) error {
			if resp.Count == 0 {
				return ErrNotFound
			}
			return nil
		})
		return err
	})
}

// Cancel cancels every unfinished job with an id. A running handler's context ends, and what it returns is ignored.
// It fails with [ErrNotFound] if there is no such job, and does nothing to one that has finished.
func (a *Admin) Cancel(ctx context.Context, id string) error {
	return a.onFound(ctx, "cancel job", &protocol.Request{Op: protocol.OpCancel, Name: id})
}

// Reschedule makes every waiting or delayed job with an id due at a time, which may have passed. It fails with
// [ErrNotFound] if there is no such job, and with [rillog.ErrInvalidRequest] if each is running or has finished.
func (a *Admin) Reschedule(ctx context.Context, id string, at time.Time) error {
	return a.onFound(ctx, "reschedule job", &protocol.Request{Op: protocol.OpReschedule, Name: id, At: millisAt(at)})
}

// Pause starts no more jobs, in any process, until Resume. Running jobs go on, and new ones are taken.
func (a *Admin) Pause(ctx context.Context) error {
	_, err := a.ask(ctx, "pause", &protocol.Request{Op: protocol.OpPause})
	return err
}

// Resume undoes Pause. Keys and tenants that are paused stay so.
func (a *Admin) Resume(ctx context.Context) error {
	_, err := a.ask(ctx, "resume", &protocol.Request{Op: protocol.OpResume})
	return err
}

// onAll is ask for the jobs of a key or a tenant. An empty one would stand for the whole queue.
func (a *Admin) onAll(ctx context.Context, what string, op protocol.Op, f protocol.Filter) (int, error) {
	if f.Key == "" && f.Tenant == "" || len(f.Key) > protocol.MaxJobSize {
		return 0, fmt.Errorf("queue %q: %s: %w: it is empty, or longer than any", a.name, what, rillog.ErrInvalidRequest)
	}
	return a.ask(ctx, what, &protocol.Request{Op: op, Filter: f})
}

// PauseKey is Pause for the jobs of one key, present and future.
func (a *Admin) PauseKey(ctx context.Context, key string) error {
	_, err := a.onAll(ctx, "pause a key", protocol.OpPause, protocol.Filter{Key: key})
	return err
}

// ResumeKey undoes PauseKey.
func (a *Admin) ResumeKey(ctx context.Context, key string) error {
	_, err := a.onAll(ctx, "resume a key", protocol.OpResume, protocol.Filter{Key: key})
	return err
}

// CancelKey cancels the unfinished jobs of one key, and counts them.
func (a *Admin) CancelKey(ctx context.Context, key string) (int, error) {
	return a.onAll(ctx, "cancel a key", protocol.OpCancelAll, protocol.Filter{Key: key})
}

// PauseTenant is Pause for the jobs of one tenant, present and future.
func (a *Admin) PauseTenant(ctx context.Context, tenant string) error {
	_, err := a.onAll(ctx, "pause a tenant", protocol.OpPause, protocol.Filter{Tenant: tenant})
	return err
}

// ResumeTenant undoes PauseTenant.
func (a *Admin) ResumeTenant(ctx context.Context, tenant string) error {
	_, err := a.onAll(ctx, "resume a tenant", protocol.OpResume, protocol.Filter{Tenant: tenant})
	return err
}

// CancelTenant cancels the unfinished jobs of one tenant, and counts them.
func (a *Admin) CancelTenant(ctx context.Context, tenant string) (int, error) {
	return a.onAll(ctx, "cancel a tenant", protocol.OpCancelAll, protocol.Filter{Tenant: tenant})
}

// Limits hold over all processes together. Zero is no limit.
type Limits struct {
	// Running bounds the jobs that run at once.
	Running int
	// PerSecond bounds the jobs that start in any second. They are spread evenly.
	PerSecond int
	// RunningPerTenant bounds the running jobs of each [Tenant]. Jobs without one are exempt.
	RunningPerTenant int
}

// SetLimits replaces the queue's limits, which are stored with it. It interrupts no job.
func (a *Admin) SetLimits(ctx context.Context, limits Limits) error {
	_, err := a.ask(ctx, "set the limits", &protocol.Request{Op: protocol.OpSetLimits, Limits: protocol.Limits(limits)})
	return err
}

// History says how long jobs that are done or cancelled stay readable. Whichever bound comes first applies.
type History struct {
	// Age counts from when a job finished, or from the end of its [Unique] window if that is later. The default is 24 hours.
	Age time.Duration
	// Jobs is how many of the latest are kept, up to a million. The default is 10,000.
	Jobs int
}

// SetHistory replaces the queue's history, which is stored with it.
func (a *Admin) SetHistory(ctx context.Context, history History) error {
	millis := protocol.Millis(history.Age)
	if history.Age < 0 {
		millis = -1
	}
	_, err := a.ask(ctx, "set the history", &protocol.Request{Op: protocol.OpSetHistory, History: protocol.History{Millis: millis, Jobs: history.Jobs}})
	return err
}
