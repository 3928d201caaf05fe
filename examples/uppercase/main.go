// Uppercase reads one topic and writes it in upper case to another, exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
)

func main() {
	dir, err := os.MkdirTemp("", "rillog-uppercase")
	if err != nil {
		log.Fatal(err)
	}
	lines := os.Args[1:]
	if len(lines) == 0 {
		lines = []string{"each line", "takes effect", "exactly once"}
	}
	if err := errors.Join(run(context.Background(), dir, lines, os.Stdout), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

// uppercase runs until ctx ends. Any number of processes can run it, and share the work.
func uppercase(ctx context.Context, conn rillog.Conn) error {
	shouts := stream.To("shouts", producer.Bytes, producer.String)
	return stream.Run(ctx, conn, stream.Config{Group: "uppercase", Topics: []string{"lines"}}, consumer.Bytes, consumer.String,
		func(_ context.Context, in consumer.TypedRecord[[]byte, string], out *stream.Output) error {
			shouts.Emit(out, in.Key, strings.ToUpper(in.Value))
			return nil
		})
}

func run(ctx context.Context, dir string, lines []string, out io.Writer) (err error) {
	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()
	if err := send(ctx, b, lines); err != nil {
		return err
	}

	// Whichever of the stream and its reader ends first stops the other.
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		err := uppercase(running, b)
		stop()
		stopped <- err
	}()
	err = show(running, b, len(lines), out)
	stop()
	return errors.Join(<-stopped, err)
}

func send(ctx context.Context, conn rillog.Conn, lines []string) (err error) {
	p, err := producer.New(conn, producer.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }() // flushes
	for _, line := range lines {
		if err := p.SendAsync(ctx, rillog.Record{Topic: "lines", Value: []byte(line)}, nil); err != nil {
			return err
		}
	}
	return nil
}

// show prints the next count outputs.
func show(ctx context.Context, conn rillog.Conn, count int, out io.Writer) (err error) {
	c, err := consumer.New(conn, consumer.Config{Topics: []string{"shouts"}, Group: "show"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	for rec, err := range c.Records(ctx) {
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(out, "%s\n", rec.Value)
		if count--; count == 0 {
			break
		}
	}
	return c.Commit(ctx)
}
