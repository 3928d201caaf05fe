package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/rillog/rillog/replica"
)

func logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(levelFilter{slog.NewTextHandler(cmd.ErrOrStderr(), nil)})
}

// levelFilter passes warnings, errors and what retention removed: that is routine, but an operator must be able to trace it.
type levelFilter struct{ slog.Handler }

func (q levelFilter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn && r.Message != replica.RemovalMessage {
		return nil
	}
	return q.Handler.Handle(ctx, r)
}

func (q levelFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return levelFilter{q.Handler.WithAttrs(attrs)}
}
func (q levelFilter) WithGroup(name string) slog.Handler {
	return levelFilter{q.Handler.WithGroup(name)}
}
