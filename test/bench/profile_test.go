package main

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProfileCoversTheChildren(t *testing.T) {
	file := filepath.Join(t.TempDir(), "mem.out")
	args := append(strings.Fields("-alone -time 30ms -pairs 1 -size 100 -partitions 1 -memprofile"), file, "replicas")
	require.NoError(t, run(t.Context(), args, io.Discard, io.Discard))
	p, err := readProfile(file)
	require.NoError(t, err)
	var processes []string
	for _, sample := range p.Sample {
		processes = append(processes, sample.Label["process"]...)
	}
	slices.Sort(processes)
	assert.Equal(t, []string{"main", "node1", "node2", "node3"}, slices.Compact(processes))
}
