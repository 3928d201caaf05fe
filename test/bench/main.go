// Bench measures Rillog beside its peers, and prints a Markdown table. It can
// keep the figures, and draw a chart of them.
// See docs/performance.md for the method. It runs on Linux.
//
//	go -C test/bench run . [flags] [row]...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// bench is one invocation.
type bench struct {
	duration   time.Duration
	pairs      int
	sizes      []int
	partitions []int
	streams    int
	storedMB   int64
	unreadMB   int64
	idle       int
	jobs       uint64
	keys       uint64
	shapes     []jobShape
	soak       time.Duration
	outputs    outputs
	alone      bool
	tuning     kafkaTuning
	profiles   profiles
	// dir holds every store, and is removed at the end.
	dir string
	// progress hears of each run as it ends.
	progress io.Writer
	chosen   []string
}

// group is one or more rows that share their runs or their stores.
type group struct {
	names []string
	// optional groups have no floor or take long, and run only when asked for.
	optional bool
	// river groups need the build tag of that name.
	river bool
	run   func(*bench, context.Context) ([]row, error)
}

func (g group) String() string { return strings.Join(g.names, ", ") }

func groups() []group {
	return []group{
		{names: []string{"one"}, run: (*bench).oneSender},
		{names: []string{"senders"}, run: (*bench).senders},
		{names: []string{"crowd"}, run: (*bench).manySenders, optional: true},
		{names: []string{"few"}, run: (*bench).fewSenders, optional: true},
		{names: []string{"producers"}, run: (*bench).producerEach, optional: true},
		{names: []string{"topics"}, run: (*bench).manyTopics, optional: true},
		{names: []string{"followed"}, run: (*bench).followed, optional: true},
		{names: []string{"append"}, run: (*bench).appenders, optional: true},
		{names: []string{"txn"}, run: (*bench).transactions, optional: true},
		{names: []string{"codecs"}, run: (*bench).codecs, optional: true},
		{names: []string{"lookup"}, run: (*bench).lookups, optional: true},
		{names: []string{"delivery"}, run: (*bench).delivery, optional: true},
		{names: []string{"commit"}, run: (*bench).commits, optional: true},
		{names: []string{"tail"}, run: (*bench).tail, optional: true},
		{names: []string{"bulk"}, run: (*bench).bulk},
		{names: []string{"nosync"}, run: (*bench).bulkWithoutSync},
		{names: []string{"read", "open"}, run: (*bench).stored},
		{names: []string{"idle"}, run: (*bench).idleMemory},
		{names: []string{"idle-consumer"}, run: (*bench).idleConsumers, optional: true},
		{names: []string{"heap"}, run: (*bench).unreadHeap},
		{names: []string{"replicas"}, run: (*bench).replicated},
		{names: []string{"failover"}, run: (*bench).failover},
		{names: []string{"failover-many"}, run: (*bench).manyFailover, optional: true},
		{names: []string{"frozen"}, run: (*bench).frozen},
		{names: []string{"elections"}, run: (*bench).elections, optional: true},
		{names: []string{"queue"}, run: (*bench).queueRate},
		{names: []string{"queue-sqlite"}, run: (*bench).queueAgainstSQLite, optional: true, river: true},
		{names: []string{"queue-postgres"}, run: (*bench).queueAgainstPostgres, optional: true, river: true},
		{names: []string{"queue-unique"}, run: (*bench).uniqueRate, optional: true},
		{names: []string{"queue-delayed"}, run: (*bench).delayedRate, optional: true},
		{names: []string{"queue-replicas"}, run: (*bench).replicatedQueue, optional: true},
		{names: []string{"queue-latency"}, run: (*bench).queueLatency, optional: true},
		{names: []string{"queue-idle"}, run: (*bench).idleQueues, optional: true},
		{names: []string{"backlog"}, run: (*bench).queueHeap},
		{names: []string{"backlog-open", "backlog-failover"}, run: (*bench).firstOfBacklog, optional: true},
		{names: []string{"table-get", "table-append"}, run: (*bench).tables, optional: true},
		{names: []string{"table-history"}, run: (*bench).tableHistory, optional: true},
		{names: []string{"table-heap"}, run: (*bench).tableHeap, optional: true},
		{names: []string{"stream"}, run: (*bench).exactlyOnce},
		{names: []string{"stream-state"}, run: (*bench).statefulStream, optional: true},
		{names: []string{"shared"}, run: (*bench).sharedClient, optional: true},
		{names: []string{"tcp-senders", "tcp-bulk", "tcp-launch"}, run: (*bench).overTCP, optional: true},
	}
}

func main() {
	runIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &bench{sizes: []int{100, 1024}, shapes: backlogShapes, progress: stderr}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.DurationVar(&b.duration, "time", 3*time.Second, "length of each run")
	flags.IntVar(&b.pairs, "pairs", 5, "runs of each side")
	flags.Func("size", "value sizes in bytes, with commas (default 100,1024)", numbers(&b.sizes, stampBytes))
	flags.Func("partitions", "partition counts for the rows that take them, with commas (default: the row's own)", numbers(&b.partitions, 1))
	flags.IntVar(&b.streams, "streams", 1, "JetStream streams for senders")
	flags.Int64Var(&b.storedMB, "stored", 1000, "MB of values for read and open")
	flags.Int64Var(&b.unreadMB, "unread", 10000, "MB of values for heap")
	flags.IntVar(&b.idle, "idle", 1000, "partitions for idle, and a tenth of those for idle-consumer")
	flags.Uint64Var(&b.jobs, "jobs", 1_000_000, "jobs for the backlog rows")
	flags.Uint64Var(&b.keys, "keys", 1_000_000, "keys for the table rows, and a tenth of those for table-heap")
	flags.Func("shape", "shapes of job for the backlog rows, with commas (default plain,delayed,unique,keyed)", b.setShapes)
	flags.DurationVar(&b.soak, "soak", 10*time.Minute, "length of elections")
	flags.BoolVar(&b.alone, "alone", false, "run Rillog without its peers")
	all := flags.Bool("all", false, "also run elections, and the rows that have no floor")
	draw := flags.Bool("draw", false, "run nothing, and draw from -results")
	b.outputs.addFlags(flags)
	b.tuning.addFlags(flags)
	parent := flags.String("dir", os.TempDir(), "directory on the disk to measure")
	b.profiles.addFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if min(b.duration, b.soak) <= 0 || min(b.pairs, b.streams, b.idle) < 1 || min(b.storedMB, b.unreadMB) < 1 || b.jobs == 0 {
		return errors.New("-time, -soak, -pairs, -streams, -stored, -unread, -idle and -jobs must be positive")
	}
	if b.keys < 100 {
		return errors.New("-keys must be at least 100")
	}
	if b.chosen, err = choose(flags.Args(), *all); err != nil {
		return err
	}
	switch {
	case b.alone && b.outputs != outputs{}:
		return errors.New("-alone gives no ratios for -results, -chart or -page")
	case *draw && (*all || flags.NArg() > 0):
		return errors.New("-draw runs no rows")
	}
	if err := b.outputs.check(); err != nil {
		return err
	}
	if *draw {
		return b.outputs.redraw(stdout)
	}
	if b.dir, err = os.MkdirTemp(*parent, "rillog-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	b.profiles.Dir = b.dir
	stop, err := b.profiles.start(map[string]string{"process": "main"})
	if err != nil {
		return err
	}
	return errors.Join(b.runGroups(ctx, stdout), stop(), b.profiles.merge())
}

// runGroups prints the table last, so that progress does not break it up. A
// group that fails or is interrupted costs only its own rows.
func (b *bench) runGroups(ctx context.Context, out io.Writer) (failed error) {
	setup := fmt.Sprintf("%s on %s/%s with %d CPUs, %s of %v",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), plural(b.pairs, "pair"), b.duration)
	var table []row
	for _, g := range groups() {
		if ctx.Err() != nil || !slices.ContainsFunc(g.names, b.wants) {
			continue
		}
		start := time.Now()
		rows, err := g.run(b, ctx)
		for i := range rows {
			r := &rows[i]
			r.group, r.setup = g.String(), strings.TrimSuffix(setup+", "+r.setup, ", ")
			r.ours, r.theirs = rounded(r.ours), rounded(r.theirs)
		}
		if err = errors.Join(err, b.outputs.keep(rows)); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%v: %w", g, err))
		}
		table = append(table, rows...)
		_, _ = fmt.Fprintf(b.progress, "%v took %v\n", g, time.Since(start).Round(time.Second))
	}
	_, err := io.WriteString(out, heading(table)+render(table))
	return errors.Join(failed, err, b.outputs.draw(table))
}

func (b *bench) wants(name string) bool { return slices.Contains(b.chosen, name) }

func (b *bench) partitionsOr(usual ...int) []int {
	if b.partitions != nil {
		return b.partitions
	}
	return usual
}

func choose(named []string, all bool) ([]string, error) {
	var known, chosen []string
	for _, g := range groups() {
		known = append(known, g.names...)
		if g.river && openRiver == nil {
			if slices.Contains(named, g.String()) {
				return nil, fmt.Errorf("the row %v needs River: go run -tags river", g)
			}
		} else if all || len(named) == 0 && !g.optional {
			chosen = append(chosen, g.names...)
		}
	}
	for _, name := range named {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown row %q: flags come first, and the rows are %s", name, strings.Join(known, ", "))
		}
	}
	return append(chosen, named...), nil
}

func numbers(into *[]int, least int) func(string) error {
	return func(list string) error {
		*into = nil
		for text := range strings.SplitSeq(list, ",") {
			n, err := strconv.Atoi(text)
			if err != nil || n < least {
				return fmt.Errorf("%q is not a number of at least %d", text, least)
			}
			*into = append(*into, n)
		}
		return nil
	}
}
