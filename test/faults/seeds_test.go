package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog/broker"
	"github.com/rillog/rillog/broker/brokertest"
	"github.com/rillog/rillog/test/exhaustive"
)

// defaultSeeds is the slice that runs unless RILLOG_FAULT_SEEDS gives another.
const defaultSeeds = "0-5"

func TestSeeds(t *testing.T) {
	debug.SetGCPercent(400) // a run makes much garbage, and keeps little
	seeds := os.Getenv("RILLOG_FAULT_SEEDS")
	if seeds == "" {
		seeds = defaultSeeds
	}
	needs := strings.FieldsFunc(os.Getenv("RILLOG_FAULT_NEEDS"), func(r rune) bool { return r == ',' })
	features := slices.Concat(allFeatures, queueFeatures, groupFeatures, []feature{totals, tables, latestOnly})
	for _, name := range needs {
		require.True(t, plan{features: features, faults: allFaults}.includes(name), "RILLOG_FAULT_NEEDS has %q, which is none of %v and %v", name, features, allFaults)
	}
	for span := range strings.SplitSeq(seeds, ",") {
		from, to, ranged := strings.Cut(span, "-")
		if !ranged {
			to = from
		}
		first, err := strconv.ParseUint(from, 10, 32)
		require.NoError(t, err, "RILLOG_FAULT_SEEDS is a list such as 7,100-199")
		last, err := strconv.ParseUint(to, 10, 32)
		require.NoError(t, err, "RILLOG_FAULT_SEEDS is a list such as 7,100-199")
		for seed := first; seed <= last; seed += exhaustive.Step[uint64](3) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				p := newPlan(seed)
				for _, name := range needs {
					if !p.includes(name) {
						t.Skip("it lacks", name)
					}
				}
				t.Parallel()
				synctest.Test(t, func(t *testing.T) { try(t, p) })
			})
		}
	}
}

// simRun is one run of one seed on a simulated cluster.
type simRun struct {
	*harness
	cluster *brokertest.Cluster
	// flips lists the damage that the victim's files still hold, and flipped says that they ever held any.
	flips   []flippedBit
	flipped bool
	clocks  *clocks
}

func try(t *testing.T, p plan) {
	log := &timeline{began: time.Now(), detailed: os.Getenv("RILLOG_FAULT_DETAIL") != ""}
	defer func() {
		if t.Failed() || log.detailed && testing.Verbose() {
			t.Logf("%v\nto run it again: RILLOG_FAULT_SEEDS=%d RILLOG_FAULT_DETAIL=1 go test ./test/faults -run Seeds -count 20\n%v", p, p.seed, log)
		}
	}()
	clocks := &clocks{offsets: map[int32]time.Duration{}}
	c := brokertest.New(t, brokertest.Config{
		Brokers: p.brokers, Backend: p.backend, SessionTimeout: p.session, DropSilent: p.dropSilent, Seed: p.seed, Latency: p.latency, Log: log,
		Configure: func(id int32, cfg *broker.Config) { p.configure(id, cfg); clocks.configure(id, cfg) },
	})
	tr := &simRun{harness: &harness{t: t, plan: p, log: log, monitor: newMonitor(log)}, cluster: c, clocks: clocks}
	tr.runAndCheck(tr, c.Conn())
}

func (t *simRun) sampleReplicas(at topicPartition) []replicaSample {
	return sampleReplicas(t.cluster, at)
}

func (t *simRun) crashAll() {
	t.cluster.Kill(t.cluster.IDs()...)
	t.cluster.Restart(t.cluster.IDs()...)
}

// inside finds a host in a broker's process, or else the one outside.
func (t *simRun) inside(r *rand.Rand) clientHost {
	id := pick(r, t.cluster.IDs()...)
	if b := t.cluster.Broker(id); b != nil {
		return clientHost{b, func() bool { return t.cluster.Broker(id) == b }}
	}
	return t.work.outside
}

func (t *simRun) watch(ctx context.Context) {
	go t.watchStalls(ctx, t.work.h)
	for usedPartitions, views := t.plan.usedPartitions(), map[int32]*view{}; sleep(ctx, 197*time.Millisecond); {
		t.watchViews(ctx, views)
		for _, at := range usedPartitions {
			t.observe(sampleReplicas(t.cluster, at))
		}
	}
}
