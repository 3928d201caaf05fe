package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franzTests are those of franz-go's tests that produce, consume and use groups and
// transactions through the given seed alone. Others there dial fixed ports.
var franzTests = []string{
	"Test848RegexBrokerResolves", "TestAddRemovePartitions", "TestClient_Produce", "TestClient_ProduceLargeMessages",
	"TestConsumeRegex", "TestConsumeTopicRetrieval", "TestConsumeTopicRetrieval_Many",
	"TestDirectPartitionPurge", "TestGroupETL", "TestGroupSimple",
	"TestIssue325", "TestIssue337", "TestIssue434", "TestIssue523", "TestIssue648",
	"TestIssue769", "TestIssue810", "TestIssue831", "TestIssue865",
	"TestPauseIssue489", "TestPauseIssueOct2023", "TestPing", "TestPooling", "TestTxnEtl",
}

// franzConsumerProtocolTests are the parts of those that skip themselves where the consumer protocol is not served.
var franzConsumerProtocolTests = []string{
	"TestGroupSimple/848", "TestGroupETL/range/848", "TestGroupETL/sticky/848", "TestGroupETL/sticky/848/static",
	"TestTxnEtl/range/848", "TestTxnEtl/sticky/848", "TestTxnEtl/sticky/848/static",
}

func TestFranzGoPassesItsOwnTests(t *testing.T) {
	t.Parallel()
	passFranzTests(t, startBroker(t, quickHeartbeats).addr, 1)
}

func TestFranzGoPassesItsOwnTestsWithThreeReplicas(t *testing.T) {
	t.Parallel()
	c := startBrokers(t, func(int32) []string { return []string{quickHeartbeats} })
	passFranzTests(t, c.seeds(), 3)
}

func passFranzTests(t *testing.T, seeds string, replicas int) {
	// The transactional producer commits after every 10,000 records, so fewer would leave it one transaction.
	passed := goTest(t, ".", "github.com/twmb/franz-go/pkg/kgo", "-run=^("+strings.Join(franzTests, "|")+")$",
		"KGO_SEEDS="+seeds, fmt.Sprint("KGO_TEST_RF=", replicas), "KGO_TEST_RECORDS=20000", "KGO_LOG_LEVEL=none")
	for _, test := range slices.Concat(franzTests, franzConsumerProtocolTests) {
		printed, ok := passed[test]
		assert.True(t, ok, "%s did not pass", test)
		assert.NotContains(t, printed, "skipping validation", "%s had a commit refused as stale", test)
	}
}

func TestOurClientsBehaveTheSameOnApacheKafka(t *testing.T) {
	t.Parallel()
	s := startKafka(t, quickHeartbeats)
	for _, pkg := range []string{"producer", "consumer", "consumer/stream", "consumer/table", "controller/admin"} {
		t.Run(pkg, func(t *testing.T) {
			passed := goTest(t, repository, "./"+pkg, "-run=^TestBehaviour", "RILLOG_TEST_KAFKA="+s.addr)
			assert.NotEmpty(t, passed)
		})
	}
	t.Run("the newest versions", func(t *testing.T) {
		theirs := map[int16]int16{}
		for _, k := range s.advertised(t) {
			theirs[k.ApiKey] = k.MaxVersion
		}
		for _, k := range startRillog(t).advertised(t) {
			if k.ApiKey <= kmsg.MaxKey {
				assert.Equal(t, theirs[k.ApiKey], k.MaxVersion, kmsg.NameForKey(k.ApiKey))
			}
		}
	})
	t.Run("a table does not open", func(t *testing.T) { requireNoTables(t, s) })
	t.Run("rillog perf", func(t *testing.T) {
		buildRillog(t)
		perf := exec.Command(filepath.Join(built, "rillog"), "perf", "--bootstrap-server", s.addr, "--topic", "perf", "--num-records", "20", "--duration", "1m")
		p := start(t, "rillog perf", perf)
		assert.Regexp(t, `(?m)^consume +84 `, p.succeed(t))
		p.awaitLog(t, "acknowledged before syncing")
		s.awaitDeletion(t, "perf")
	})
}

// goTest runs the tests of another package that a -run or -skip flag selects, and
// returns those that passed, subtests too, with all that their top-level test printed.
func goTest(t *testing.T, dir, pkg, filter string, env ...string) map[string]string {
	t.Helper()
	// Most of their time is spent waiting, so more run at once than there are cores.
	cmd := exec.Command("go", "test", "-C", dir, "-json", "-count=1", "-vet=off", "-parallel=8", "-timeout=10m", filter, pkg)
	cmd.Env = slices.Concat(os.Environ(), env)
	p := start(t, "go test "+pkg, cmd)
	err := p.wait(t, suitePatience)

	passed := map[string]string{}
	printed := map[string]string{} // by top-level test; "" for the package
	for _, line := range p.stdout.lines() {
		var event struct {
			Action, Test, Output string
			Elapsed              float64
		}
		require.NoError(t, json.Unmarshal([]byte(line), &event), line)
		test, _, _ := strings.Cut(event.Test, "/")
		printed[test] += event.Output
		if event.Action != "pass" || test == "" {
			continue
		}
		if passed[event.Test] = printed[test]; test == event.Test {
			delete(printed, test)
			if event.Elapsed > 5 {
				t.Logf("%s took %.0f s", test, event.Elapsed)
			}
		}
	}
	for test, text := range printed {
		if test != "" || err != nil {
			t.Errorf("%s %s did not pass:\n%s", pkg, test, text)
		}
	}
	t.Logf("%d tests and subtests of %s passed", len(passed), pkg)
	return passed
}
