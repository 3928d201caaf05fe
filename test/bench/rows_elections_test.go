package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachKindOfElectionIsCounted(t *testing.T) {
	for _, role := range []string{"Raft leader", "controller"} {
		s := spec{Kind: kindRillog, Dir: t.TempDir(), Partitions: clusterSize, Cluster: true}
		require.NoError(t, s.with(t.Context(), func(st store) error {
			c := st.(*clusterStore)
			held, err := c.electionsDuring(t.Context(), func() error {
				r, err := c.nodes[1].ask()
				require.NoError(t, err)
				if c.leader = r.RaftLeader; role == "controller" {
					c.leader = r.Controller
				}
				return c.killLeader()
			})
			assert.Positive(t, map[string]int64{"Raft leader": held.raft, "controller": held.controller}[role], role)
			assert.Positive(t, held.partitions, role)
			return err
		}))
	}
}
