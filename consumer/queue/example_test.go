package queue_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/queue"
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
