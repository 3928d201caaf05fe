//go:build linux

package zookeeper

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model lives beside the embedded tree, where this module may not import it.
func TestTheModelOfTheEmbeddedTreeHoldsForZooKeeper(t *testing.T) {
	t.Parallel()
	const name = "TestZooKeeperBehavesAsTheSameMapOfPaths"
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-v", "-run", "^"+name+"$", "./coordinator/internal/tree",
		"-rapid.checks", cmp.Or(os.Getenv("RAPID_CHECKS"), "10"))
	cmd.Dir, cmd.Env = "../../..", append(os.Environ(), "RILLOG_TEST_ZOOKEEPER="+shared.Address())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+name)
	t.Logf("%s", output)
}
