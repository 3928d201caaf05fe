package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/consumer/queue"
)

const formBytes = 4 << 10

// action is a form that was posted. The query names its queue and job, as it does for the page that had the form.
type action struct{ name, time string }

// admit answers a request that it refuses. The action is nil for one that only reads.
func (c *Console) admit(w http.ResponseWriter, r *http.Request) (_ *action, admitted bool) {
	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return nil, true
	case !c.actions:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the console is read-only: its host has not turned actions on", http.StatusMethodNotAllowed)
		return nil, false
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "an action is a POST", http.StatusMethodNotAllowed)
		return nil, false
	}
	if err := http.NewCrossOriginProtection().Check(r); err != nil {
		http.Error(w, "an action must come from the console's own pages: "+err.Error(), http.StatusForbidden)
		return nil, false
	}
	r.Body = http.MaxBytesReader(w, r.Body, formBytes)
	if err := r.ParseForm(); err != nil {
		http.Error(w, "read the form: "+err.Error(), http.StatusBadRequest)
		return nil, false
	}
	return &action{r.PostForm.Get("action"), r.PostForm.Get("time")}, true
}

// notice is for the page after an action. Its words are fixed, since a link can ask for one.
func notice(action string) string {
	return map[string]string{
		"pause": "The queue was paused. Running jobs go on.", "resume": "The queue was resumed.",
		"retry": "The job was enqueued again, with a full set of attempts.", "run": "The job was made due now.",
		"reschedule": "The job was rescheduled.", "cancel": "The job was cancelled.",
	}[action]
}

// act returns a link to the page that shows the outcome. It alone uses a connection that can write.
func (c *Console) act(ctx context.Context, p *page, a *action) (next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	admin := queue.NewAdmin(c.b, p.Param("name"))
	query := url.Values{"view": {"queue"}, "name": {p.Param("name")}, "live": {p.Param("live")}, "done": {a.name}}
	switch a.name {
	case "pause":
		err = admin.Pause(ctx)
	case "resume":
		err = admin.Resume(ctx)
	case "retry", "run", "reschedule", "cancel":
		var job queue.Info
		if job, _, err = c.findJob(ctx, p); err == nil {
			err = actOnJob(ctx, p, admin, a, job)
		}
		query.Set("view", "job")
		query.Set("id", job.ID)
	default:
		err = fmt.Errorf("%w: there is no action %q", errBadQuery, a.name)
	}
	return linkTo(query), err
}

func actOnJob(ctx context.Context, p *page, admin *queue.Admin, a *action, job queue.Info) (err error) {
	tooLate := fmt.Errorf("%w: the job has moved on since the page was made", errTooLate)
	switch row := (jobRow{Info: job}); {
	case a.name == "retry" && job.State == queue.Dead:
		n, err := admin.Resend(ctx, func(l queue.DeadLetter) bool { return l.ID == job.ID && l.EnqueuedAt.Equal(job.EnqueuedAt) })
		if n > 0 {
			return nil // whatever became of the search through the other dead letters
		}
		if errors.Is(err, queue.ErrDuplicate) {
			return fmt.Errorf("%w: %w", errTooLate, err)
		}
		return cmp.Or(err, tooLate)
	case a.name == "cancel" && row.Unfinished():
		return admin.Cancel(ctx, job.ID)
	case (a.name == "run" || a.name == "reschedule") && row.Movable():
		at := p.Now
		if a.name == "reschedule" {
			if at, err = parseTime(a.time, p.Now, future); err != nil {
				return err
			}
		}
		if err = admin.Reschedule(ctx, job.ID, at); !errors.Is(err, rillog.ErrInvalidRequest) {
			return err
		}
		return fmt.Errorf("%w: %w", errTooLate, err)
	}
	return tooLate
}
