package main

import (
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func onScratch(t *testing.T) shell { return shell{t, []string{"--data-dir", t.TempDir()}} }

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestPerfRunsEveryTestReadsAllBackAndLeavesNothing(t *testing.T) {
	t.Parallel()
	embedded, server := onScratch(t), onServer(t)
	for _, sh := range []shell{embedded, server} {
		results := decode[[]perfResult](t, sh.run("perf --json --num-records 10 --duration 1m --partitions 2 --senders 3 --record-size 1000"))
		var names []string
		for _, r := range results {
			names = append(names, r.Test)
			assert.InEpsilon(t, float64(r.Records)/r.Seconds/1000, r.MBPerSecond, 1e-9)
			if r.Test == "consume" {
				assert.EqualValues(t, 4*10+2, r.Records, "with one to warm each partition")
				continue
			}
			assert.EqualValues(t, 10, r.Records)
			assert.Positive(t, r.Latency.P50)
			assert.True(t, slices.IsSorted([]float64{r.Latency.P50, r.Latency.P95, r.Latency.P99, r.Latency.P999, r.Latency.Max}))
		}
		assert.Equal(t, []string{"end-to-end", "single", "senders", "bulk", "consume"}, names)
	}
	requireEmpty(t, embedded.target[1])
	assert.Empty(t, server.run("topics --list"))
}

func TestPerfKeepsToItsPace(t *testing.T) {
	t.Parallel()
	for _, r := range decode[[]perfResult](t, onScratch(t).run("perf --json --tests senders,bulk --partitions 1 --throughput 200 --duration 50ms"))[:2] {
		assert.LessOrEqual(t, r.Records, int64(10))
		assert.LessOrEqual(t, r.RecordsPerSecond, 200.001)
	}
}

func TestPerfLeavesWhatExistsAlone(t *testing.T) {
	t.Parallel()
	server := onServer(t)
	server.feed("precious\n", "produce --topic orders")
	server.fails("perf --topic orders", "only to a topic of its own")
	assert.Equal(t, "precious\n", server.all("orders"))

	file := writeFile(t, "group.id=billing\ntransactional.id=billing\nacks=0\nfetch.max.bytes=1000\n")
	j := server.start(nil, "perf --tests bulk --num-records 5 --partitions 1 --config flush.messages=100 --command-config "+file)
	require.Zero(t, j.wait(), &j.stderr)
	assert.Regexp(t, `(?s)group.id is ignored.*transactional.id is ignored.*1 replica, acknowledged before syncing`, j.stderr.String())
	assert.Regexp(t, `^TEST +RECORDS .*\nbulk +5 .*\nconsume +6 .* -\n$`, j.stdout.String())
	assert.Equal(t, "orders\n", server.run("topics --list"), "no topic of offsets or transactions")

	dir := onDirectory(t)
	dir.run("topics --create --topic t")
	dir.fails("perf", "holds a broker's data")
}

func TestPerfCleansUpAfterAFailureOrASignal(t *testing.T) {
	t.Parallel()
	embedded, server := onScratch(t), onServer(t)
	for _, sh := range []shell{embedded, server} {
		sh.fails("perf --partitions 1 --record-size 2000 --config max.message.bytes=1000", "too large")
		j := sh.start(nil, "perf --partitions 1 --duration 1m --throughput 10")
		j.stderr.await(t, "each write synced")
		j.interrupt()
		assert.Equal(t, exitFailure, j.wait())
		assert.Contains(t, j.stderr.String(), "interrupted")
		assert.Empty(t, j.stdout.String())
	}
	requireEmpty(t, embedded.target[1])
	assert.Empty(t, server.run("topics --list"))
}

func TestPerfNamesMistakesInItsArguments(t *testing.T) {
	sh := onScratch(t)
	for line, cause := range map[string]string{
		"perf --record-size 7":                      "--record-size is 7 but must be from 8",
		"perf --senders 0":                          "--senders is 0",
		"perf --num-records 0":                      "--num-records is 0",
		"perf --partitions 0":                       "--partitions is 0",
		"perf --duration 0s":                        "--duration is 0s",
		"perf --throughput 0":                       "--throughput is 0",
		"perf --tests fast":                         `unknown test "fast"`,
		"perf --tests=":                             "--tests is empty",
		"perf --bootstrap-server 127.0.0.1:0":       "cannot be combined",
		"perf --command-property fetch.max.bytes=x": `fetch.max.bytes is "x"`,
	} {
		sh.feedFails("", line, exitUsage, cause)
	}
	sh.fails("perf --command-property lingr.ms=1", "lingr.ms")
	requireEmpty(t, sh.target[1])
	onDirectory(t).fails("perf", "make a temporary directory in")
}

func TestTheReaderTellsRepeatsFromDamage(t *testing.T) {
	values := newPerfValues(20)
	r := receivedSet{values: values}
	for _, sequence := range []int64{70, 0, 70} {
		require.True(t, r.accept(values.fill(nil, sequence), 71))
	}
	damaged := values.fill(nil, 1)
	damaged[19]++
	for _, value := range [][]byte{nil, damaged, values.fill(nil, 1)[:19], values.fill(nil, 71), values.fill(nil, -1)} {
		assert.False(t, r.accept(value, 71))
	}
	assert.Equal(t, [2]int64{3, 2}, [2]int64{r.read, r.distinct})
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	var h histogram
	for ms := range time.Duration(1000) {
		h.add((ms + 1) * time.Millisecond)
	}
	p := h.percentiles()
	assert.InEpsilonSlice(t, []float64{500, 950, 990, 999, 1000}, []float64{p.P50, p.P95, p.P99, p.P999, p.Max}, 0.01)
	for _, d := range []time.Duration{1, 255, 256, 257, time.Hour, math.MaxInt64} {
		var one histogram
		one.add(d)
		assert.InEpsilon(t, float64(d)/1e6, one.percentiles().P50, 0.01)
	}
}
