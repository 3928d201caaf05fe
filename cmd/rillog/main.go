// Command rillog runs a broker, and works with topics, records, groups and
// settings: in a data directory, on a Rillog server or on Apache Kafka.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit statuses of a failure.
const (
	exitFailure = 1
	exitUsage   = 2
	// exitBrokenPipe is what a shell reports for any filter whose reader has gone.
	exitBrokenPipe = 128 + 13
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop. A second one kills.
	context.AfterFunc(ctx, stop)
	// A closed pipe must fail the write, not end the process, so that a consumer still leaves its group.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit status. Stderr must be safe for concurrent use.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	started := false
	root := &cobra.Command{
		Use:           "rillog",
		Short:         "A job queue and a Kafka-style log",
		SilenceErrors: true,
		SilenceUsage:  true,
		// Whatever fails before this hook is a mistake in the arguments.
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(reassignCommand(), electCommand(), transactionsCommand(), migrateCommand(), quorumCommand())
	root.AddCommand(serveCommand(), topicsCommand(), produceCommand(), consumeCommand(), groupsCommand(), configsCommand(), dumpCommand())
	root.AddCommand(queueCommand(), aclsCommand(), perfCommand())
	root.AddCommand(dataDirCommands()...)
	root.SetGlobalNormalizationFunc(otherSpellings)
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReaderGone):
		return exitBrokenPipe
	case misused || !started:
		notef(cmd, "%v\nRun '%s --help' for usage.", err, cmd.CommandPath())
		return exitUsage
	default:
		notef(cmd, "%v", err)
		return exitFailure
	}
}

// notef writes a line to standard error.
func notef(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrf("rillog: %s\n", fmt.Sprintf(format, args...))
}
