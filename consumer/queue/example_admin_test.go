package queue_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rillog/rillog/consumer/queue"
)

func ExampleAdmin_Wait() {
	ctx, q, stop := example()
	defer stop()
	go func() {
		_ = q.Work(ctx, queue.WorkConfig{}, func(ctx context.Context, job queue.Job[string]) error {
			return queue.SetResult(ctx, len(job.Args))
		})
	}()
	id, err := q.Enqueue(ctx, "count my letters")
	must(err)
	info, err := q.Wait(ctx, id)
	must(err)
	fmt.Println(info.State, string(info.Result))
	// Output: done 16
}

func ExampleAdmin_Cancel() {
	ctx, q, stop := example()
	defer stop()
	for _, id := range []string{"reminder", "report"} {
		_, err := q.Enqueue(ctx, id, queue.ID(id), queue.After(24*time.Hour))
		must(err)
	}
	must(q.Cancel(ctx, "reminder"))
	must(q.Reschedule(ctx, "report", time.Time{}))
	page, err := q.Jobs(ctx, queue.Filter{})
	must(err)
	for _, job := range page.Jobs {
		fmt.Println(job.ID, job.State)
	}
	// Output:
	// reminder cancelled
	// report waiting
}

func ExampleAdmin_SetLimits() {
	ctx, q, stop := example()
	defer stop()
	must(q.SetLimits(ctx, queue.Limits{Running: 10, PerSecond: 100, RunningPerTenant: 2}))
	must(q.PauseTenant(ctx, "acme"))
	_, err := q.Enqueue(ctx, "held back", queue.Tenant("acme"))
	must(err)
	cancelled, err := q.CancelTenant(ctx, "acme")
	must(err)
	stats, err := q.Stats(ctx)
	must(err)
	fmt.Printf("%d cancelled, %+v\n", cancelled, stats.Limits)
	// Output: 1 cancelled, {Running:10 PerSecond:100 RunningPerTenant:2}
}

func ExampleAdmin_Resend() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.Enqueue(ctx, "charge the card")
	must(err)
	workUntilEmpty(ctx, q, func(context.Context, queue.Job[string]) error { return queue.Permanent(errors.New("declined")) })
	_, err = q.Resend(ctx, func(letter queue.DeadLetter) bool { return letter.Error == "declined" })
	must(err)
	workUntilEmpty(ctx, q, printArgs)
	// Output: charge the card
}

func ExampleAdmin_Get() {
	ctx, q, stop := example()
	defer stop()
	id, err := q.Enqueue(ctx, "charge the card")
	must(err)
	workUntilEmpty(ctx, q, func(context.Context, queue.Job[string]) error { return queue.Permanent(errors.New("declined")) })
	info, err := q.Get(ctx, id)
	must(err)
	fmt.Println(info.State, "after attempt", info.Attempts, "with", info.Error)
	// Output: dead after attempt 1 with declined
}

func ExampleAdmin_Jobs() {
	ctx, q, stop := example()
	defer stop()
	for _, id := range []string{"a", "b", "c"} {
		_, err := q.Enqueue(ctx, "report", queue.ID(id), queue.Tenant("acme"))
		must(err)
	}
	filter := queue.Filter{State: queue.Waiting, Tenant: "acme", Limit: 2}
	for number := 1; ; number++ {
		page, err := q.Jobs(ctx, filter)
		must(err)
		for _, job := range page.Jobs {
			fmt.Println("page", number, "has", job.ID)
		}
		if filter.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	// Output:
	// page 1 has a
	// page 1 has b
	// page 2 has c
}

func ExampleAdmin_Pause() {
	ctx, q, stop := example()
	defer stop()
	must(q.Pause(ctx))
	_, err := q.Enqueue(ctx, "after the maintenance")
	must(err)
	stats, err := q.Stats(ctx)
	must(err)
	fmt.Println("paused:", stats.Paused, "waiting:", stats.Waiting)
	must(q.Resume(ctx))
	workUntilEmpty(ctx, q, printArgs)
	// Output:
	// paused: true waiting: 1
	// after the maintenance
}

func ExampleAdmin_PauseKey() {
	ctx, q, stop := example()
	defer stop()
	must(q.PauseKey(ctx, "account-7"))
	for _, account := range []string{"account-7", "account-8"} {
		_, err := q.Enqueue(ctx, "audit "+account, queue.Key(account))
		must(err)
	}
	workUntilEmpty(ctx, q, func(ctx context.Context, job queue.Job[string]) error {
		fmt.Println(job.Args)
		return q.ResumeKey(ctx, "account-7")
	})
	// Output:
	// audit account-8
	// audit account-7
}

func ExampleAdmin_SetHistory() {
	ctx, q, stop := example()
	defer stop()
	must(q.SetHistory(ctx, queue.History{Age: time.Hour, Jobs: 1}))
	for _, id := range []string{"first", "second"} {
		_, err := q.Enqueue(ctx, id, queue.ID(id))
		must(err)
	}
	workUntilEmpty(ctx, q, printArgs)
	_, err := q.Get(ctx, "first")
	fmt.Println("the first is forgotten:", errors.Is(err, queue.ErrNotFound))
	// Output:
	// first
	// second
	// the first is forgotten: true
}

func ExampleAdmin_DeadLetters() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.Enqueue(ctx, "charge the card", queue.ID("order-7"))
	must(err)
	workUntilEmpty(ctx, q, func(context.Context, queue.Job[string]) error { return queue.Permanent(errors.New("declined")) })
	for letter, err := range q.DeadLetters(ctx) {
		must(err)
		fmt.Println(letter.ID, letter.Error)
	}
	discarded, err := q.Discard(ctx, queue.All)
	must(err)
	fmt.Println(discarded, "discarded")
	// Output:
	// order-7 declined
	// 1 discarded
}

func ExampleAdmin_Delete() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()
	for _, name := range []string{"emails", "faxes"} {
		q, err := queue.Open[string](ctx, b, name, queue.Config{})
		must(err)
		must(q.Close(ctx))
	}
	must(queue.NewAdmin(b, "faxes").Delete(ctx))
	names, err := queue.List(ctx, b)
	must(err)
	fmt.Println(names)
	// Output: [emails]
}
