// Queueapp is a service with the queue "emails". It builds with the library of every release.
//
// It enqueues the jobs on its standard input, one a line, and prints the name of each once that is
// durable. At the end of that input it shuts down.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/remote"
	"github.com/rillog/rillog/consumer/queue"
	"github.com/rillog/rillog/coordinator/raft"
)

var (
	servers = flag.String("servers", "", "the brokers to connect to, if it embeds none")
	id      = flag.Int("id", 0, "the embedded broker's id")
	dir     = flag.String("dir", "", "its directory")
	listen  = flag.String("listen", "", "its address")
	peers   = flag.String("peers", "", "the addresses of the Raft nodes, from id 1 on")
	runs    = flag.String("runs", "", "work the queue, and append each run to this file")
	release = flag.String("release", "", "what it calls itself there")
)

// job and run have twins in the tests.
type job struct {
	Name, Key string
	Due       time.Time
	// RetryAfter fails the first attempt.
	RetryAfter time.Duration
	Dies       bool
}

type run struct {
	Job     job
	Release string
	Attempt int
	At      time.Time
}

type conn interface {
	rillog.Conn
	Close(context.Context) error
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	flag.Parse()
	ctx := context.Background()
	c, cfg := connect(ctx)
	q, err := queue.Open[job](ctx, c, "emails", cfg)
	// Ready waits for this broker alone, and cfg asks for a replica on every peer. In a new cluster the last may have yet to join.
	for errors.Is(err, rillog.ErrInvalidReplicationFactor) {
		time.Sleep(50 * time.Millisecond)
		q, err = queue.Open[job](ctx, c, "emails", cfg)
	}
	check(err)
	log.Print("the queue is open")
	var working sync.WaitGroup
	if *runs != "" {
		working.Go(func() { work(ctx, q) })
	}
	for input := json.NewDecoder(os.Stdin); ; {
		var j job
		err := input.Decode(&j)
		if errors.Is(err, io.EOF) {
			break
		}
		check(err)
		options := []queue.Option{queue.ID(j.Name), queue.Key(j.Key)}
		if !j.Due.IsZero() {
			options = append(options, queue.At(j.Due))
		}
		fmt.Println(must(q.Enqueue(ctx, j, options...)))
	}
	check(q.Close(ctx))
	working.Wait()
	check(c.Close(ctx))
}

func connect(ctx context.Context) (conn, queue.Config) {
	cfg := queue.Config{Logger: slog.Default()}
	if *servers != "" {
		return must(remote.Dial(ctx, remote.Config{Brokers: strings.Split(*servers, ",")})), cfg
	}
	node := raft.Config{ID: int32(*id), Dir: filepath.Join(*dir, "raft"), Peers: map[int32]string{}}
	for i, addr := range strings.Split(*peers, ",") {
		node.Peers[int32(i+1)] = addr
	}
	node.Listener = must(net.Listen("tcp", node.Peers[node.ID]))
	b := must(broker.Open(ctx, broker.Config{
		ID: node.ID, Dir: filepath.Join(*dir, "data"), Listener: must(net.Listen("tcp", *listen)),
		Coordinator: must(raft.Open(ctx, node)), Groups: broker.Groups{OffsetsPartitions: 1}, Logger: slog.Default(),
	}))
	check(b.Ready(ctx))
	cfg.ReplicationFactor = len(node.Peers)
	return b, cfg
}

func work(ctx context.Context, q *queue.Queue[job]) {
	// Processes share the file, and each line is one write: so it has their runs in order.
	file := must(os.OpenFile(*runs, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	err := q.Work(ctx, queue.WorkConfig{SessionTimeout: 6 * time.Second}, func(_ context.Context, j queue.Job[job]) error {
		must(file.Write(append(must(json.Marshal(run{j.Args, *release, j.Attempt, time.Now()})), '\n')))
		switch {
		case j.Args.Dies:
			return queue.Permanent(errors.New("no such address"))
		case j.Args.RetryAfter > 0 && j.Attempt == 1:
			return queue.RetryAfter(j.Args.RetryAfter, errors.New("busy"))
		}
		return nil
	})
	if !errors.Is(err, rillog.ErrClosed) { // the input ended at once
		check(err)
	}
}
