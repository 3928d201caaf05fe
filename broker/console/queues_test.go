package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/metadata"
)

type mail struct {
	site
	*queue.Queue[string]
}

func withQueue(t *testing.T, test func(m mail)) {
	onCluster(t, 1, func(s site) {
		q, err := queue.Open[string](s.Context(), s.b, "mail", queue.Config{Partitions: 1})
		require.NoError(s, err)
		defer func() { require.NoError(s, q.Close(s.Context())) }()
		test(mail{s, q})
	})
}

func (m mail) add(args string, options ...queue.Option) {
	_, err := m.Enqueue(m.Context(), args, options...)
	require.NoError(m, err)
}

// work does the jobs that are due, as their arguments say.
func (m mail) work() {
	ctx, cancel := context.WithTimeout(m.Context(), 20*time.Second)
	defer cancel()
	require.NoError(m, m.Work(ctx, queue.WorkConfig{MaxAttempts: 1}, func(ctx context.Context, job queue.Job[string]) error {
		switch job.Args {
		case "succeed":
			return queue.SetResult(ctx, "sent")
		case "panic":
			panic(markup)
		}
		return errors.New(markup)
	}))
}

func (m mail) info(id string) queue.Info {
	info, err := m.Get(m.Context(), id)
	require.NoError(m, err)
	return info
}

// post sends a form, with headers in pairs.
func (m mail) post(query, form string, status int, headers ...string) *httptest.ResponseRecorder {
	m.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/any/prefix?"+query, strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	m.ServeHTTP(w, r)
	require.Equal(m, status, w.Code, "%s %s: %.2000s", query, form, w.Body)
	return w
}

func TestJobsAreListedByStateAndShownWhole(t *testing.T) {
	withQueue(t, func(m mail) {
		for i := range 30 {
			m.add(fmt.Sprintf("[%d]", i), queue.Tenant(fmt.Sprint("t", i%10)))
		}
		m.add("panic", queue.ID(markup))
		m.add("succeed", queue.ID("fine"))
		m.add("[99]", queue.After(time.Hour))
		m.work()
		require.NoError(m, m.Schedule(m.Context(), "digest", "@daily", markup))
		require.NoError(m, m.SetLimits(m.Context(), queue.Limits{PerSecond: 1500}))

		const page = "view=queue&name=mail"
		assert.Contains(m, m.text("view=queues&q=MA"), "mail 0 0 1 0s 0 31")
		assert.Equal(m, [][]int{count(0, 25, 1), count(25, 30, 1)}, m.walk(page, "Next"))
		assert.Equal(m, [][]int{{3, 13, 23}}, m.walk(page+"&tenant=+t3", "Next"))
		assert.Equal(m, [][]int{{99}}, m.walk(page+"&state=delayed", "Next"))
		assert.Regexp(m, `digest @daily 2000-01-02 00:00:00 .* at once no limit Starts a second 1,500`, m.text(page))
		assert.Contains(m, m.text(m.link(page+"&state=done", "fine")), `Result Download 6 B "sent"`)
		stack := m.info(markup).Error
		require.Contains(m, stack, "queues_test.go")
		assert.Contains(m, m.text("view=job&name=mail&id=+"+strings.ReplaceAll(markup, " ", "+")), strings.Join(strings.Fields(stack), " "))
	})
}

func TestActionsAreOffByDefaultAndRefusedFromOtherSites(t *testing.T) {
	withQueue(t, func(m mail) {
		const page = "view=queue&name=mail"
		m.post(page, "action=pause", http.StatusMethodNotAllowed)
		assert.NotContains(m, m.get(page, http.StatusOK), `method="post"`)
		m.actions = true
		m.post(page, "action=pause", http.StatusForbidden, "Sec-Fetch-Site", "cross-site")
		m.post(page, "action=pause", http.StatusForbidden, "Sec-Fetch-Site", "same-site")
		m.post(page, "action=pause", http.StatusForbidden, "Origin", "http://other.example")
		m.post(page+"&action=pause", "", http.StatusBadRequest)
		m.post(page, "action=pause&time="+strings.Repeat("x", formBytes), http.StatusBadRequest)
		m.post("view=queue&name=missing", "action=pause", http.StatusNotFound)
		assert.NotContains(m, m.text(page+"&action=pause"), "paused")

		next := m.post(page, "action=pause", http.StatusSeeOther, "Sec-Fetch-Site", "same-origin").Header().Get("Location")
		assert.Contains(m, m.text(strings.TrimPrefix(next, "?")), "Queue mail paused Resume")
		m.post(page, "action=resume", http.StatusSeeOther, "Origin", "http://example.com")
		assert.NotContains(m, m.text(page), "paused")
	})
}

func TestJobsAreRetriedRescheduledAndCancelled(t *testing.T) {
	withQueue(t, func(m mail) {
		m.actions = true
		m.add("fail", queue.ID("a"))
		m.add("fail", queue.ID("other"))
		m.work()
		const job = "view=job&name=mail&id=a"
		m.post(job, "action=cancel", http.StatusConflict)
		m.post(job, "action=retry", http.StatusSeeOther)
		m.post(job, "action=retry", http.StatusConflict)
		assert.Equal(m, []queue.State{queue.Waiting, queue.Dead}, []queue.State{m.info("a").State, m.info("other").State})
		m.post(job, "action=reschedule&time=soon", http.StatusBadRequest)
		m.post(job, "action=reschedule&time=+1d", http.StatusSeeOther)
		assert.WithinDuration(m, time.Now().Add(24*time.Hour), m.info("a").DueAt, time.Second)
		m.post(job, "action=run", http.StatusSeeOther)
		assert.WithinDuration(m, time.Now(), m.info("a").DueAt, time.Second)
		m.post(job, "action=cancel", http.StatusSeeOther)
		assert.Equal(m, queue.Cancelled, m.info("a").State)
		m.post(job+"x", "action=cancel", http.StatusNotFound)
	})
}

func TestADeadLetterWhoseUniqueKeyIsTakenIsNotRetried(t *testing.T) {
	withQueue(t, func(m mail) {
		m.actions = true
		m.add("fail", queue.ID("a"), queue.Unique("u", 0))
		m.work()
		m.add("succeed", queue.Unique("u", 0))
		m.post("view=job&name=mail&id=a", "action=retry", http.StatusConflict)
		assert.Equal(m, queue.Dead, m.info("a").State)
	})
}

func TestADeadLetterIsToldFromANewerJobWithItsID(t *testing.T) {
	withQueue(t, func(m mail) {
		m.actions = true
		m.add("fail", queue.ID("twice"))
		m.work()
		m.add("succeed", queue.ID("twice"))
		m.work()
		dead := m.link("view=queue&name=mail", "twice")
		assert.Regexp(m, "A newer job has the same id.* State dead", m.text(dead))
		m.post(dead, "action=retry", http.StatusSeeOther)
		assert.Contains(m, m.text("view=queues"), "mail 1 0 0")
	})
}

func TestAQueueWithoutItsLogStillShowsItsDeadLetters(t *testing.T) {
	withQueue(t, func(m mail) {
		for i := range 30 {
			m.add(fmt.Sprintf("[%d]", i))
		}
		m.work()
		require.NoError(m, m.Console.Close(m.Context()))
		m.image, m.actions = metadata.NewView().Image, true
		assert.Equal(m, [][]int{count(0, 25, 1), count(25, 30, 1)}, m.walk("view=queue&name=mail", "Next"))
		assert.NotRegexp(m, `view=job|method="post"`, m.get("view=queue&name=mail", http.StatusOK))
	})
}
