//go:build unix

package faults

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker/remote"
)

// shownLines is how much of the timeline's end a failure prints.
const shownLines = 400

func TestRealProcesses(t *testing.T) {
	given := os.Getenv("RILLOG_FAULT_PROCESSES")
	if given == "" {
		t.Skip("set RILLOG_FAULT_PROCESSES to the length of the faults, such as 15s or 10m")
	}
	length, err := time.ParseDuration(given)
	require.NoError(t, err, "RILLOG_FAULT_PROCESSES is a length such as 15s or 10m")
	require.Positive(t, length, "RILLOG_FAULT_PROCESSES")
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RILLOG_FAULT_PROCESS_SEED"), "0"), 10, 32)
	require.NoError(t, err, "RILLOG_FAULT_PROCESS_SEED is one number")

	rillog := filepath.Join(t.TempDir(), "rillog")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", rillog, "../../cmd/rillog").CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, backend := range []string{onRaft, onZooKeeper} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			log := &timeline{began: time.Now(), detailed: os.Getenv("RILLOG_FAULT_DETAIL") != ""}
			r := &processRun{processCluster: newProcessCluster(&harness{t: t, plan: realPlan(seed), log: log, monitor: newMonitor(log)}, rillog, backend), length: length}
			r.clusterUnderTest = r
			defer r.finishAndReport()
			r.startAll()
			conn, err := remote.Dial(t.Context(), remote.Config{Brokers: r.addrs})
			require.NoError(t, err)
			defer r.closeConns(conn)
			defer r.closeClientConns()
			r.runAndCheck(r, conn)
		})
	}
}

// realPlan has every kind of client, since a run is too slow to leave half of them to another seed.
func realPlan(seed uint64) plan {
	var p plan
	lacks := func(f feature) bool { return !p.has(f) }
	for draw := seed << 32; slices.ContainsFunc([]feature{groups, transactions, totals, tables, jobs, moves, trims, unclean, churn}, lacks); draw++ {
		p = newPlan(draw)
	}
	p.seed = seed
	p.planLongQueueRun()
	p.features = slices.DeleteFunc(p.features, func(f feature) bool { return f == powerCutsAnywhere })
	// The topics that are compacted or trimmed keep their own, smaller, segments.
	p.segmentBytes, p.latency = "16384", time.Millisecond
	return p
}

// processRun is one run of one seed on processes.
type processRun struct {
	*processCluster
	length time.Duration
	// injected counts the faults.
	injected int

	clientConnsMu sync.Mutex
	clientConns   []*remote.Conn
}

func (r *processRun) closeConns(conn *remote.Conn) {
	ctx, cancel := context.WithTimeout(r.t.Context(), recoveryTimeout)
	defer cancel()
	assert.NoError(r.t, conn.Close(ctx))
}

// finishAndReport ends the processes and sums the run up. It stores the timeline beside their data.
func (r *processRun) finishAndReport() {
	r.all().kill()
	p, story := r.plan, r.log.String()
	if err := os.WriteFile(filepath.Join(r.dir, "timeline"), []byte(story), 0o600); err != nil {
		r.t.Error(err)
	}
	r.t.Logf("seed %d: %d brokers, session %v, lag %v, %s, %v", p.seed, p.brokers, p.session, p.maxLag, p.assignor, p.features)
	if r.work != nil {
		r.t.Logf("%d faults in %v; %s; processor time: brokers %v, ZooKeeper %v", r.injected, r.length, r.work.h.summary(), r.brokers.cpu(), r.zookeepers.cpu())
	}
	if r.t.Failed() {
		lines := strings.Split(story, "\n")
		r.t.Logf("to run it again, and keep the data and the whole timeline:\n"+
			"RILLOG_FAULT_PROCESSES=%v RILLOG_FAULT_PROCESS_SEED=%d RILLOG_FAULT_DETAIL=1 go test ./test/faults -run %s -timeout 0 -artifacts -outputdir /tmp\n%s",
			r.length, p.seed, r.t.Name(), strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
	}
}

func (h *history) summary() (s string) {
	h.record(func(tick) {
		writes, txns, reads := map[outcome]int{}, map[*call]bool{}, 0
		for _, w := range h.writes {
			if writes[w.outcome]++; w.txn != nil {
				txns[w.txn] = true
			}
		}
		for _, r := range h.readings {
			reads += len(r.entries)
		}
		s = fmt.Sprintf("records: %d acknowledged, %d refused, %d unknown; %d reads, %d transactions, %d commits of offsets, %d jobs",
			writes[done], writes[notDone], writes[unknown], reads, len(txns), len(h.commits), len(h.jobs))
	})
	return s
}
