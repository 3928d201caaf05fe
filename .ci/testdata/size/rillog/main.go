// The least program that embeds a broker, a producer and a consumer.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/producer"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) (err error) {
	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(ctx)) }()

	p, err := producer.New(b, producer.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	if _, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("placed")}); err != nil {
		return err
	}

	c, err := consumer.New(b, consumer.Config{Topics: []string{"orders"}, Group: "billing"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	for rec, err := range c.CatchUp(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(string(rec.Value))
	}
	return c.Commit(ctx)
}
