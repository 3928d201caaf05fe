package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWiredBrokersServeAndGoOnAfterARestart(t *testing.T) {
	dir := t.TempDir()
	for _, records := range []string{
		"  0: from the producer\n  1: from the partition\n",
		"  2: from the producer\n  3: from the partition\n",
	} {
		out := new(strings.Builder)
		require.NoError(t, run(t.Context(), dir, out))
		require.Equal(t, "on watch, the controller is active: true\n"+records+"on raft, the controller is active: true\n"+records, out.String())
	}
}
