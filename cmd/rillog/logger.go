package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/replica"
)

func logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(quiet{slog.NewTextHandler(cmd.ErrOrStderr(), nil)})
}

// quiet passes warnings, errors and what retention removed: that is routine, but an operator must be able to trace it.
type quiet struct{ slog.Handler }

func (q quiet) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn && r.Message != replica.RemovalMessage {
		return nil
	}
	return q.Handler.Handle(ctx, r)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
func (q quiet) WithGroup(name string) slog.Handler       { return quiet{q.Handler.WithGroup(name)} }
