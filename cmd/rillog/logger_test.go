package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/replica"
)

func TestRemovalsAreTheOnlyRoutineEventsThatArePrinted(t *testing.T) {
	var printed strings.Builder
	cmd := new(cobra.Command)
	cmd.SetErr(&printed)
	log := logger(cmd).With("broker", 1).WithGroup("part")
	log.Info("topic created")
	require.Empty(t, printed.String())
	log.Info(replica.RemovalMessage)
	log.Warn("trouble")
	require.Contains(t, printed.String(), replica.RemovalMessage)
	require.Contains(t, printed.String(), "trouble")
}
