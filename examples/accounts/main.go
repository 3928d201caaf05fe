// Accounts is an event-sourced service. It keeps each account's events under its key in a table,
// and serves balances from a projection in memory, which it waits for so that callers read their own writes.
//
//	go run ./examples/accounts -dir data
//	curl -H 'Idempotency-Key: salary-1' -d amount=100 localhost:8080/accounts/ada/deposits
//	curl -d amount=30 localhost:8080/accounts/ada/withdrawals
//	curl localhost:8080/accounts/ada
//	curl localhost:8080/accounts/ada/events
//	curl localhost:8080/accounts
//
// It authenticates nobody: put it behind a gateway that does.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/consumer/table"
)

func main() {
	dir := flag.String("dir", "accounts-data", "the data directory")
	addr := flag.String("listen", "127.0.0.1:8080", "the address of the API")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	slog.Info("listening", "addr", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, *dir, listener); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, dir string, listener net.Listener) (err error) {
	closing := context.WithoutCancel(ctx)
	b, err := broker.Open(ctx, broker.Config{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close(closing)) }()
	events, err := table.Open[event](ctx, b, "accounts", table.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, events.Close(closing)) }()
	// The projection is never stored. Each start makes it again from the events.
	balances, err := table.Project(ctx, b, "accounts", table.ViewConfig{}, table.Projection[event, account]{Apply: apply})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, balances.Close(closing)) }()

	server := &http.Server{Handler: api{events, balances}.routes(), ReadTimeout: requestTime}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(closing)
	}
}
