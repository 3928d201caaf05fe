package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQueueRowsRun(t *testing.T) {
	args := strings.Fields("-time 30ms -pairs 1 -size 100 -jobs 500 -dir")
	var out strings.Builder
	require.NoError(t, run(t.Context(), append(args, t.TempDir(), "queue", "backlog"), &out, io.Discard))
	assert.Equal(t, 3, strings.Count(out.String(), "| 100 B |"), out.String())
}
