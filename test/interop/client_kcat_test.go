package interop

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func writeWithKcat(t *testing.T, s *server, w writing) {
	runKcat(t, s, w.input(), "-P", "-t", w.topic, "-K", "\t", "-H", "from="+w.topic,
		"-X", "compression.codec="+w.codec, "-X", "enable.idempotence=true", "-X", "partitioner=murmur2_random")
}

func readWithKcat(t *testing.T, s *server, r reading) []record {
	args := []string{"-G", r.group, "-c", strconv.Itoa(r.count), "-f", `record\t%t\t%p\t%o\t%T\t%k\t%s\t%h\n`,
		"-X", "auto.offset.reset=earliest", "-X", "check.crcs=true"}
	if r.oneBatch {
		args = append(args, "-X", "max.partition.fetch.bytes=1")
	}
	return parseRecords(t, strings.Split(runKcat(t, s, "", append(args, r.topics...)...), "\n"))
}

func runKcat(t *testing.T, s *server, input string, args ...string) string {
	t.Helper()
	// -Z makes an empty value null.
	cmd := exec.Command("kcat", append([]string{"-b", s.addr, "-q", "-Z"}, args...)...)
	cmd.Env = []string{"HOME=" + t.TempDir()} // keeps out the user's own kcat settings
	cmd.Stdin = strings.NewReader(input)
	p := start(t, "kcat", cmd)
	out := p.succeed(t)
	require.Empty(t, p.stderr.String(), "kcat complained")
	return out
}
