package stream_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer"
	"github.com/rillog/rillog/consumer/stream"
	"github.com/rillog/rillog/producer"
)

func Example() {
	ctx := context.Background()
	b, stop := embedded(ctx)
	defer stop()
	p, err := producer.New(b, producer.Config{})
	must(err)
	_, err = p.Send(ctx, rillog.Record{Topic: "words", Value: []byte("tea")})
	must(errors.Join(err, p.Close(ctx)))

	running, shutDown := context.WithCancel(ctx)
	defer shutDown()
	loud := stream.To("loud", producer.Bytes, producer.String)
	must(stream.Run(running, b, stream.Config{Group: "shout", Topics: []string{"words"}}, consumer.Bytes, consumer.String,
		func(_ context.Context, in consumer.TypedRecord[[]byte, string], out *stream.Output) error {
			loud.Emit(out, in.Key, strings.ToUpper(in.Value))
			shutDown() // Run commits what is finished, and returns
			return nil
		}))

	c, err := consumer.New(b, consumer.Config{Topics: []string{"loud"}})
	must(err)
	records, err := c.Poll(ctx)
	must(errors.Join(err, c.Close(ctx)))
	fmt.Println(string(records[0].Value))
	// Output: TEA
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
