package remote_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/producer"
)

func ExampleDial() {
	ctx := context.Background()
	dir, remove := scratch()
	defer remove()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	b, err := broker.Open(ctx, broker.Config{Dir: dir, Listener: listener})
	must(err)

	conn, err := remote.Dial(ctx, remote.Config{Brokers: []string{b.Addr()}})
	must(err)
	p, err := producer.New(conn, producer.Config{})
	must(err)
	pos, err := p.Send(ctx, rillog.Record{Topic: "orders", Value: []byte("tea")})
	must(err)
	fmt.Println("offset", pos.Offset)
	must(errors.Join(p.Close(ctx), conn.Close(ctx), b.Close(ctx)))
	// Output: offset 0
}

func scratch() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "rillog-example")
	must(err)
	return dir, func() { must(os.RemoveAll(dir)) }
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
