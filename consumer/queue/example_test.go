package queue_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/controller/admin"
	"github.com/rillog/rillog/producer"
)

func Example() {
	type Email struct{ To string }
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()

	emails, err := queue.Open[Email](ctx, b, "emails", queue.Config{})
	must(err)
	_, err = emails.Enqueue(ctx, Email{To: "ada@example.com"})
	must(err)

	// Work runs until its context ends, which in a service is at a signal.
	running, shutDown := context.WithCancel(ctx)
	defer shutDown()
	must(emails.Work(running, queue.WorkConfig{}, func(_ context.Context, job queue.Job[Email]) error {
		fmt.Println("mail to", job.Args.To, "at attempt", job.Attempt)
		shutDown()
		return nil
	}))
	must(emails.Close(running))
	// Output: mail to ada@example.com at attempt 1
}

func ExampleAfter() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.EnqueueMany(ctx, []queue.Item[string]{
		{Args: "soon", Options: []queue.Option{queue.After(20 * time.Millisecond)}},
		{Args: "now"},
	})
	must(err)
	workUntilEmpty(ctx, q, printArgs)
	// Output:
	// now
	// soon
}

func ExampleKey() {
	ctx, q, stop := example()
	defer stop()
	for _, step := range []string{"open", "deposit", "close"} {
		_, err := q.Enqueue(ctx, step, queue.Key("account-7"))
		must(err)
	}
	workUntilEmpty(ctx, q, printArgs)
	// Output:
	// open
	// deposit
	// close
}

func ExampleUnique() {
	ctx, q, stop := example()
	defer stop()
	first, err := q.Enqueue(ctx, "send invoice 42", queue.Unique("invoice-42", time.Hour))
	must(err)
	second, err := q.Enqueue(ctx, "send invoice 42", queue.Unique("invoice-42", time.Hour))
	fmt.Println(errors.Is(err, queue.ErrDuplicate), second == first)
	// Output: true true
}

func ExampleTenant() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.EnqueueMany(ctx, []queue.Item[string]{
		{Args: "acme 1", Options: []queue.Option{queue.Tenant("acme")}},
		{Args: "acme 2", Options: []queue.Option{queue.Tenant("acme")}},
		{Args: "globex 1", Options: []queue.Option{queue.Tenant("globex")}},
		{Args: "urgent", Options: []queue.Option{queue.Priority(1)}},
	})
	must(err)
	workUntilEmpty(ctx, q, printArgs)
	// Output:
	// urgent
	// acme 1
	// globex 1
	// acme 2
}

func ExampleSnooze() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.Enqueue(ctx, "poll the export", queue.Header("traceparent", "00-4bf9-01"))
	must(err)
	ready := false
	workUntilEmpty(ctx, q, func(_ context.Context, job queue.Job[string]) error {
		if fmt.Println("attempt", job.Attempt, "in trace", job.Header("traceparent")); !ready {
			ready = true
			return queue.Snooze(time.Millisecond)
		}
		return nil
	})
	// Output:
	// attempt 1 in trace 00-4bf9-01
	// attempt 1 in trace 00-4bf9-01
}

func ExampleQueue_Schedule() {
	ctx, q, stop := example()
	defer stop()
	must(q.Schedule(ctx, "nightly", "30 2 * * *", "send the report"))
	schedules, err := q.Schedules(ctx)
	must(err)
	fmt.Println(schedules[0].Name, "is next at", schedules[0].Next.UTC().Format("15:04"))
	must(q.Unschedule(ctx, "nightly"))
	// Output: nightly is next at 02:30
}

func ExampleSkipMissed() {
	ctx, q, stop := example()
	defer stop()
	must(q.Schedule(ctx, "stand-up", "CRON_TZ=Asia/Tokyo 0 9 * * MON-FRI", "remind the team", queue.SkipMissed()))
	schedules, err := q.Schedules(ctx)
	must(err)
	fmt.Println(schedules[0].Next.UTC().Format("15:04 MST"))
	// Output: 00:00 UTC
}

func ExampleQueue_Close() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.Enqueue(ctx, "a long upload")
	must(err)
	started := make(chan struct{})
	go func() {
		_ = q.Work(ctx, queue.WorkConfig{Grace: time.Minute}, func(ctx context.Context, job queue.Job[string]) error {
			close(started)
			time.Sleep(20 * time.Millisecond)
			fmt.Println(job.Args, "ends; interrupted:", ctx.Err() != nil)
			return nil
		})
	}()
	<-started
	must(q.Close(ctx))
	fmt.Println("closed")
	// Output:
	// a long upload ends; interrupted: false
	// closed
}

// Any Kafka client can enqueue, by producing to the queue's inbox.
func Example_inbox() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()
	q, err := queue.Open[string](ctx, b, "example", queue.Config{})
	must(err)
	p, err := producer.New(b, producer.Config{})
	must(err)
	_, err = p.Send(ctx, rillog.Record{
		Topic: "queue.example.jobs", Value: []byte(`"send the invoice"`), Headers: []rillog.Header{{Key: "job-id", Value: []byte("invoice-42")}},
	})
	must(errors.Join(err, p.Close(ctx)))

	running, shutDown := context.WithCancel(ctx)
	defer shutDown()
	must(q.Work(running, queue.WorkConfig{}, func(_ context.Context, job queue.Job[string]) error {
		fmt.Println(job.ID, job.Args)
		shutDown()
		return nil
	}))
	must(q.Close(ctx))
	// Output: invoice-42 send the invoice
}

func ExampleKind() {
	type Image struct{ Width int }
	const resize, notify = queue.Kind[Image]("resize"), queue.Kind[string]("notify")
	ctx, q, stop := example()
	defer stop()
	_, err := queue.Of(q, resize).Enqueue(ctx, Image{Width: 640})
	must(err)

	running, shutDown := context.WithCancel(ctx)
	defer shutDown()
	must(q.WorkKinds(running, queue.WorkConfig{},
		resize.Handle(queue.KindConfig{Timeout: 10 * time.Minute}, func(ctx context.Context, job queue.Job[Image]) error {
			return notify.FollowUp(ctx, "example", fmt.Sprint("resized to ", job.Args.Width))
		}),
		notify.Handle(queue.KindConfig{MaxAttempts: 3}, func(ctx context.Context, job queue.Job[string]) error {
			defer shutDown()
			return printArgs(ctx, job)
		})))
	// Output: resized to 640
}

func ExampleFollowUp() {
	ctx, q, stop := example()
	defer stop()
	_, err := q.Enqueue(ctx, "charge")
	must(err)
	workUntilEmpty(ctx, q, func(ctx context.Context, job queue.Job[string]) error {
		if fmt.Println(job.Args, job.Attempt); job.Args == "ship" {
			return nil
		}
		if err := queue.FollowUp(ctx, "example", "ship"); err != nil {
			return err
		}
		if job.Attempt == 1 {
			return queue.RetryAfter(0, errors.New("the bank is busy")) // so this run's follow-up is dropped
		}
		return nil
	})
	// Output:
	// charge 1
	// charge 2
	// ship 1
}

func ExampleEmit() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()
	must(b.Controller().CreateTopic(ctx, admin.Topic{Name: "events", Partitions: 1}))
	q, err := queue.Open[string](ctx, b, "example", queue.Config{})
	must(err)
	_, err = q.Enqueue(ctx, "order 7")
	must(err)
	workUntilEmpty(ctx, q, func(ctx context.Context, job queue.Job[string]) error {
		return queue.Emit(ctx, rillog.Record{Topic: "events", Value: []byte(job.Args + " is paid")})
	})
	must(q.Close(ctx))

	events, err := consumer.New(b, consumer.Config{Topics: []string{"events"}})
	must(err)
	records, err := events.Poll(ctx)
	must(errors.Join(err, events.Close(ctx)))
	fmt.Println(string(records[0].Value))
	// Output: order 7 is paid
}

// example opens a queue of strings on a broker of its own.
func example() (ctx context.Context, q *queue.Queue[string], stop func()) {
	ctx = context.Background()
	b, stopBroker := embedded(ctx)
	q, err := queue.Open[string](ctx, b, "example", queue.Config{})
	must(err)
	return ctx, q, func() {
		must(q.Close(ctx))
		stopBroker()
	}
}

func printArgs(_ context.Context, job queue.Job[string]) error {
	fmt.Println(job.Args)
	return nil
}

// workUntilEmpty runs one job at a time.
func workUntilEmpty(ctx context.Context, q *queue.Queue[string], handler queue.Handler[string]) {
	running, shutDown := context.WithCancel(ctx)
	go func() {
		defer shutDown()
		for s := (queue.Stats{Waiting: 1}); s.Waiting+s.Running+s.Delayed > 0; time.Sleep(time.Millisecond) {
			var err error
			s, err = q.Stats(ctx)
			must(err)
		}
	}()
	must(q.Work(running, queue.WorkConfig{Workers: 1}, handler))
}

// embedded opens a broker in a directory that stop removes.
func embedded(ctx context.Context) (b *broker.Broker, stop func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	b, err = broker.Open(ctx, broker.Config{Dir: dir})
	must(err)
	return b, func() { must(errors.Join(b.Close(ctx), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
